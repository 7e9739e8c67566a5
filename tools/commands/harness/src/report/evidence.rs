// SPDX-License-Identifier: GPL-2.0

//! The measurements, arranged for tables and plots. Every string is fit to print.

use super::number;
use crate::analysis::{Metric, Verdict};
use crate::results::{Results, Step, STOCK};
use corral_io::chart::{Bar, RGBColor, COLOURS, FAINT};
use corral_io::escape::printable;
use corral_stats::Ratio;

/// One table.
pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) heads: Vec<&'static str>,
    pub(super) groups: Vec<Group>,
}

/// The rows of one metric, which make one plot.
pub(super) struct Group {
    pub(super) metric: Metric,
    pub(super) subject: String,
    pub(super) rows: Vec<Row>,
}

/// A metric alone, or under one variant.
pub(super) struct Row {
    pub(super) name: String,
    pub(super) bar: Bar,
    pub(super) cells: Vec<String>,
}

/// The sections that have a measurement.
pub(super) fn sections(results: &Results) -> Vec<Section> {
    let section = |title, heads: [_; 2], extra_heads: &[_], metrics: Vec<Metric>| {
        let groups = metrics.into_iter().map(|metric| group(results, metric));
        let common = [heads[0], "variant", heads[1], "against stock", "verdict"];
        Section {
            title,
            heads: [&common, extra_heads].concat(),
            groups: groups.filter(|group| !group.rows.is_empty()).collect(),
        }
    };
    let mut of_mix = results.mix_metrics();
    // ANTT is only the mean of the slowdowns, which the programs' table lists.
    of_mix.retain(|&metric| metric != Metric::Antt);
    let (programs, latencies) = (results.program_metrics(), results.latency_metrics());
    let usage = ["slowdown", "CPUs", "waiting"];
    let mut sections = vec![
        section("Time to finish", ["program", "seconds"], &usage, programs),
        section(
            "Service latency",
            ["metric", "milliseconds"],
            &[],
            latencies,
        ),
        section("The programs together", ["metric", "value"], &[], of_mix),
    ];
    sections.retain(|section| !section.groups.is_empty());
    sections
}

/// The name of `metric`, or of its program.
pub(super) fn subject(results: &Results, metric: Metric) -> String {
    let workload = &results.workload;
    match metric {
        Metric::Unfairness => "unfairness".into(),
        Metric::Stp => "throughput (STP)".into(),
        Metric::Antt => "ANTT".into(),
        Metric::Asp => "aggregate speedup".into(),
        Metric::Latency(index) => format!("{} latency", workload.percentiles()[index]),
        Metric::Slowdown(index) => match &workload.programs[index] {
            program if program.copies == 1 => printable(&program.name),
            program => format!("{} (x{})", printable(&program.name), program.copies),
        },
    }
}

fn group(results: &Results, metric: Metric) -> Group {
    let mut steps = match metric {
        Metric::Slowdown(program) => vec![Step::Alone(program), Step::Small(program)],
        Metric::Latency(_) => vec![Step::ServiceAlone],
        _ => Vec::new(),
    };
    steps.extend((0..results.workload.variants.len()).map(Step::Mix));
    Group {
        metric,
        subject: subject(results, metric),
        rows: Vec::from_iter(steps.iter().filter_map(|&step| row(results, metric, step))),
    }
}

fn row(results: &Results, metric: Metric, step: Step) -> Option<Row> {
    let estimate = results.measurement(step, metric)?;
    let (name, evaluation) = match step {
        Step::Mix(variant) => (
            printable(&results.workload.variants[variant].name),
            results.evaluate(variant, metric),
        ),
        Step::Small(_) => ("(alone on small cores)".into(), None),
        _ => ("(alone)".into(), None),
    };
    let show_change = |change: f64| match metric {
        Metric::Asp => format!("{change:+.2}"),
        _ => format!("{:+.1}%", (change - 1.0) * 100.0),
    };
    let evaluation = evaluation.as_ref();
    let change = evaluation.and_then(|evaluation| evaluation.against_stock);
    // The page's legend has the same colours.
    let (word, colour) = match evaluation.and_then(|evaluation| evaluation.verdict) {
        Some(Verdict::Better) => ("better", COLOURS[2]),
        Some(Verdict::Worse) => ("worse", COLOURS[1]),
        Some(Verdict::Undecided) => ("not significant", RGBColor(0xa9, 0xc7, 0xe0)),
        None if step == Step::Mix(STOCK) => ("", RGBColor(0x99, 0x99, 0x99)),
        None => ("", FAINT),
    };
    let mut label = number(estimate.value);
    label.extend(change.map(|change| format!(" ({}, {word})", show_change(change.value))));
    let mut cells = vec![
        subject(results, metric),
        name.clone(),
        with_interval(estimate, number),
        change.map_or(String::new(), |change| with_interval(change, show_change)),
        word.into(),
    ];
    if let Metric::Slowdown(program) = metric {
        let times = results.times(step, program)?;
        let percent = (!times.waiting.is_nan()).then_some(times.waiting * 100.0);
        cells.extend([
            evaluation.map_or(String::new(), |slowdown| number(slowdown.estimate.value)),
            format!("{:.2}", times.cpu_share),
            percent.map_or("-".into(), |percent| format!("{percent:.0}%")),
        ]);
    }
    let bar = Bar {
        value: estimate.value,
        interval: estimate.interval,
        colour,
        label,
    };
    Some(Row { name, bar, cells })
}

fn with_interval(estimate: Ratio, show: impl Fn(f64) -> String) -> String {
    match estimate.interval {
        Some((low, high)) => format!("{} [{}, {}]", show(estimate.value), show(low), show(high)),
        None => show(estimate.value),
    }
}
