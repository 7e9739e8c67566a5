// SPDX-License-Identifier: GPL-2.0

//! The report for people.

use super::{figures, Report, Times};
use crate::{workloads::Workload, Outcome, Record};
use corral_io::escape::printable;

pub(crate) fn render(report: &Report) -> String {
    let mut paragraphs = vec![report.title()];
    for (number, (workload, outcome)) in (1..).zip(&report.runs) {
        let mut lines = vec![format!("Workload {number}: {}", figures(&outcome.metrics))];
        lines.extend(table(workload, outcome));
        lines.extend(outcome.records.iter().filter_map(statistics));
        if outcome.migrations > 0 {
            lines.push(format!("  migrations {}", outcome.migrations));
        }
        paragraphs.push(lines.join("\n"));
    }
    if report.runs.len() > 1 {
        let (count, mean) = (report.runs.len(), figures(&report.mean()));
        paragraphs.push(format!("Mean of {count}: {mean}"));
    }
    paragraphs.extend(report.shows_times.then(|| times(report.times())));
    paragraphs.join("\n\n")
}

pub(super) fn times(times: Times) -> String {
    format!(
        "A decision took {} ns on average, and {} ns at most.",
        times.mean_ns, times.longest_ns
    )
}

/// The name goes last, since its width on a terminal is not known.
fn table<'a>(workload: &'a Workload, outcome: &'a Outcome) -> impl Iterator<Item = String> + 'a {
    let row = |[slowdown, group, mask, ways, cap, name]: [String; 6]| {
        format!("  {slowdown:>8}  {group:>5}  {mask:>8}  {ways:>4}  {cap:>8}  {name}")
    };
    let titles = ["SLOWDOWN", "GROUP", "MASK", "WAYS", "CAP MB/s", "PROGRAM"].map(String::from);
    let programs = workload.names.iter().zip(&outcome.programs);
    let cells = programs.map(|(name, program)| {
        let (ways, cap) = (program.allotment.ways, program.allotment.cap_mbps);
        [
            format!("{:.3}", program.slowdown),
            program.group.to_string(),
            ways.to_string(),
            ways.count().to_string(),
            cap.map_or("-".into(), |cap| cap.to_string()),
            printable(name),
        ]
    });
    [titles].into_iter().chain(cells).map(row)
}

pub(super) fn statistics(record: &Record) -> Option<String> {
    let failures = Some(("failed decisions", record.failed_decisions)).filter(|it| it.1 > 0);
    let figures = record.statistics.iter().copied().chain(failures);
    let figures = Vec::from_iter(figures.map(|(name, value)| format!("{name} {value}")));
    (!figures.is_empty()).then(|| format!("  {}: {}", record.name, figures.join(", ")))
}
