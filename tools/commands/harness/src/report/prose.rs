// SPDX-License-Identifier: GPL-2.0

//! The sentences of a report, fit to print.

use crate::figures::{Judgement, Metric};
use crate::results::{Outcome, Results, Step};
use corral_io::escape::{printable, quoted};

/// Below this, starting a program is much of its time.
const SHORT_RUN_S: f64 = 0.5;

/// What ran, where, and whether to its end.
pub(super) fn setting(results: &Results) -> Vec<String> {
    let (workload, facts) = (&results.workload, &results.facts);
    let (title, evidence) = (&workload.title, results.evidence());
    let mut machine = format!("Linux {}, CPUs {}", facts.kernel, facts.cpus);
    if !facts.small_cpus.is_empty() {
        machine += &format!(" (small: {})", facts.small_cpus);
    }
    let mut lines = vec![
        format!("{title}: {evidence} on {machine}"),
        format!(
            "Repeats: {}. Runs of the slowest program in each mix: {}. [95% intervals]",
            workload.repeats, workload.runs
        ),
    ];
    let variants = 0..workload.variants.len();
    let finished: usize = variants.map(|it| results.of(Step::Mix(it)).count()).sum();
    let planned = workload.repeats * workload.variants.len();
    let how = match results.ending {
        Outcome::Complete => return lines,
        Outcome::Interrupted => "Interrupted",
        Outcome::Failed(_) => "Stopped by a failure",
    };
    lines.push(format!("{how} after {finished} of {planned} mixes."));
    lines
}

pub(super) fn notes(results: &Results) -> Vec<String> {
    let mut notes = results.notes.clone();
    if results.facts.is_modelled {
        notes.push("corral_testbed stands in for some of the hardware".into());
    }
    for variant in &results.workload.variants {
        if !variant.plugins.is_empty() && !variant.environment.is_empty() {
            notes.push(format!(
                "{} also sets variables that stock lacks, so its verdicts are not its plugins' alone",
                quoted(&variant.name)
            ));
        }
    }
    let mut runs = results.trials.iter().flat_map(|it| &it.runs).flatten();
    if runs.any(|it| it.waiting.is_nan()) {
        notes.push("waiting is unknown; it takes CONFIG_PSI, and on some kernels psi=1".into());
    }
    for (index, program) in results.workload.programs.iter().enumerate() {
        let alone = results.times(Step::Alone(index), index);
        if alone.is_some_and(|it| it.seconds.value < SHORT_RUN_S) {
            let name = quoted(&program.name);
            notes.push(format!(
                "{name} is so short that starting it counts; give it more work"
            ));
        }
    }
    let mut load_alone = results.of(Step::ServiceAlone).flat_map(|trial| &trial.load);
    if load_alone.any(|load| load.run.wall < SHORT_RUN_S) {
        let note = "the load is so short that the pauses between its runs count; make it longer";
        notes.push(note.into());
    }
    Vec::from_iter(notes.iter().map(|note| format!("Note: {note}.")))
}

/// A line for each variant that can be compared with stock Linux.
pub(super) fn conclusions(results: &Results) -> Vec<String> {
    let variants = results.workload.variants.iter().enumerate();
    let lines = variants.filter_map(|(index, variant)| {
        let judge = |metric| Some(results.figure(index, metric)?.against_stock?.1);
        let metrics = results.mix_metrics().into_iter();
        let judged = Vec::from_iter(metrics.map(|metric| (metric, judge(metric))));
        let clause = |judgement: Judgement| {
            let metrics = judged.iter().filter(|it| it.1 == Some(judgement));
            let names = Vec::from_iter(metrics.map(|(metric, _)| metric.name(&results.workload)))
                .join(", ");
            (!names.is_empty()).then(|| format!("{} in {names}", judgement.name()))
        };
        let judgements = [Judgement::Better, Judgement::Worse, Judgement::Undecided];
        let finding = match results.of(Step::Mix(index)).count() {
            1 => "undecided, since that takes two repeats at least".into(),
            _ => Vec::from_iter(judgements.into_iter().filter_map(clause)).join("; "),
        };
        let name = printable(&variant.name);
        judge(Metric::Stp).map(|_| format!("{name} against stock: {finding}."))
    });
    lines.collect()
}
