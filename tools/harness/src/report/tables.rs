// SPDX-License-Identifier: GPL-2.0

//! The tables of a report. Their cells are fit to print.

use crate::figures::{seconds, Figure, Metric, Times};
use crate::results::{Results, Step};
use crate::workload::{Environment, Invocation, Program};
use corral_sim::untrusted::printable;

/// Of one program in one trial. JSON has them all.
const LISTED_RUNS: usize = 20;

pub(super) struct Table {
    pub(super) title: &'static str,
    pub(super) heads: Vec<&'static str>,
    pub(super) rows: Vec<Vec<String>>,
}

pub(super) fn alone(results: &Results) -> Table {
    let is_hybrid = !results.facts.small_cpus.is_empty();
    let mut heads = vec!["program", "seconds", "CPUs", "waiting"];
    heads.extend(is_hybrid.then_some("seconds on small cores"));
    let row = |(index, program)| {
        let times = results.times(Step::Alone(index), index)?;
        let mut row = vec![label(program), times.seconds.to_string()];
        row.extend(shares(&times));
        let small = results.times(Step::Small(index), index);
        row.extend(is_hybrid.then(|| small.map_or("-".into(), |it| it.seconds.to_string())));
        Some(row)
    };
    let programs = results.workload.programs.iter().enumerate();
    Table {
        title: "Each program alone",
        heads,
        rows: programs.filter_map(row).collect(),
    }
}

pub(super) fn slowdowns(results: &Results) -> Table {
    let mut rows = Vec::new();
    for (program, it) in results.workload.programs.iter().enumerate() {
        rows.extend(for_each_variant(results, label(it), |variant| {
            let figure = results.figure(variant, Metric::Slowdown(program))?;
            let times = results.times(Step::Mix(variant), program)?;
            let mut cells = vec![figure.estimate.to_string()];
            cells.push(format!("{:.3}", times.seconds.value));
            cells.extend(shares(&times));
            cells.push(figure.against_stock.map_or("", |it| it.1.name()).into());
            Some(cells)
        }));
    }
    Table {
        title: "Each program in the mix",
        heads: vec![
            "program", "variant", "slowdown", "seconds", "CPUs", "waiting", "verdict",
        ],
        rows,
    }
}

pub(super) fn metrics(results: &Results) -> Table {
    let rows = results.mix_metrics().into_iter().flat_map(|metric| {
        for_each_variant(results, metric.name().into(), move |variant| {
            let Figure {
                estimate,
                against_stock,
            } = results.figure(variant, metric)?;
            let sign = if metric == Metric::Asp { "by" } else { "x" };
            let (change, verdict) = against_stock.map_or_else(Default::default, |it| {
                (format!("{sign} {}", it.0), it.1.name().into())
            });
            Some(vec![estimate.to_string(), change, verdict])
        })
    });
    Table {
        title: "The mix as a whole",
        heads: vec!["metric", "variant", "value", "against stock", "verdict"],
        rows: rows.collect(),
    }
}

pub(super) fn commands(results: &Results) -> Table {
    let row = |program: &Program| {
        let command = match &program.command.0 {
            Invocation::Words(words) => format!("{words:?}"),
            Invocation::Shell(line) => printable(line),
        };
        let cpus = program.cpus.as_ref().map_or(results.facts.cpus, |it| it.0);
        vec![label(program), command, cpus.to_string()]
    };
    Table {
        title: "Programs",
        heads: vec!["program", "command", "CPUs"],
        rows: results.workload.programs.iter().map(row).collect(),
    }
}

pub(super) fn variants(results: &Results) -> Table {
    let list = |pairs: &Environment| {
        let pairs = pairs.iter().map(|(name, value)| format!("{name}={value}"));
        printable(&Vec::from_iter(pairs).join(" "))
    };
    let variants = results.workload.variants.iter().zip(&results.parameters);
    let rows = variants.map(|(variant, parameters)| {
        vec![
            printable(&variant.name),
            list(parameters),
            list(&variant.environment),
        ]
    });
    Table {
        title: "Variants",
        heads: vec!["variant", "parameters", "environment"],
        rows: rows.collect(),
    }
}

pub(super) fn runs(results: &Results) -> Table {
    let (workload, mut rows) = (&results.workload, Vec::new());
    for trial in &results.trials {
        let ending = if trial.is_complete {
            ""
        } else {
            " (cut short)"
        };
        let members = trial.step.members(workload).into_iter().zip(&trial.runs);
        for (member, runs) in members.filter(|it| !it.1.is_empty()) {
            let listed = runs.iter().take(LISTED_RUNS);
            let mut times = Vec::from_iter(listed.map(|it| format!("{:.3}", it.wall)));
            if runs.len() > LISTED_RUNS {
                times.push(format!("and {} more", runs.len() - LISTED_RUNS));
            }
            rows.push(vec![
                (trial.repeat + 1).to_string(),
                trial.step.title(workload) + ending,
                printable(&workload.programs[member.program].name),
                format!("{:.3}", seconds(runs)),
                times.join(" "),
            ]);
        }
    }
    Table {
        title: "Runs",
        heads: vec!["repeat", "trial", "program", "mean", "seconds of each run"],
        rows,
    }
}

pub(super) fn label(program: &Program) -> String {
    match program.copies {
        1 => printable(&program.name),
        copies => format!("{} (x{copies})", printable(&program.name)),
    }
}

/// A row for each variant that has `cells`.
fn for_each_variant(
    results: &Results,
    subject: String,
    cells: impl Fn(usize) -> Option<Vec<String>>,
) -> Vec<Vec<String>> {
    let variants = results.workload.variants.iter().enumerate();
    let rows = variants.filter_map(|(index, variant)| {
        Some(
            [
                vec![subject.clone(), printable(&variant.name)],
                cells(index)?,
            ]
            .concat(),
        )
    });
    rows.collect()
}

fn shares(Times { summary, .. }: &Times) -> [String; 2] {
    let waiting = match summary.waiting.is_nan() {
        true => "-".into(),
        false => format!("{:.0}%", summary.waiting * 100.0),
    };
    [format!("{:.2}", summary.cpu_share), waiting]
}
