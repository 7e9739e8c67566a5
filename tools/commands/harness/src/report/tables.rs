// SPDX-License-Identifier: GPL-2.0

//! The tables of a report. Their cells are fit to print.

use crate::figures::{Figure, Metric, Times};
use crate::results::{Results, Step, Trial};
use crate::workload::{Environment, Invocation, Program, Workload};
use corral_io::escape::printable;
use corral_stats::geometric_mean;

/// Of one program in one trial. JSON has them all.
const LISTED_RUNS: usize = 20;

pub(super) struct Table {
    pub(super) title: &'static str,
    pub(super) heads: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
}

fn heads(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

/// The service's latencies, alone and under each variant, beside the batch's throughput.
pub(super) fn service(results: &Results) -> Table {
    let (workload, percentiles) = (&results.workload, results.workload.percentiles());
    let row = |name: String, step, throughput: String| {
        let latency = |percentile| Some(results.latency(step, percentile)?.to_string());
        let latencies: Option<Vec<_>> = (0..percentiles.len()).map(latency).collect();
        Some([vec![name], latencies?, vec![throughput]].concat())
    };
    let mut rows = Vec::new();
    if let Some(service) = &workload.service {
        let alone = format!("{} alone", label(&service.server));
        rows.extend(row(alone, Step::ServiceAlone, "-".into()));
        let variants = workload.variants.iter().enumerate();
        rows.extend(variants.filter_map(|(index, variant)| {
            let throughput = results.figure(index, Metric::Stp)?.estimate.to_string();
            row(printable(&variant.name), Step::Mix(index), throughput)
        }));
    }
    let latencies = Vec::from_iter(percentiles.iter().map(|name| format!("{name} ms")));
    Table {
        title: "The service's latency beside the batch's throughput",
        heads: [heads(&["variant"]), latencies, heads(&["batch STP"])].concat(),
        rows,
    }
}

pub(super) fn alone(results: &Results) -> Table {
    let is_hybrid = !results.facts.small_cpus.is_empty();
    let mut heads = heads(&["program", "seconds", "CPUs", "waiting"]);
    heads.extend(is_hybrid.then(|| "seconds on small cores".into()));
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
        heads: heads(&[
            "program", "variant", "slowdown", "seconds", "CPUs", "waiting", "verdict",
        ]),
        rows,
    }
}

pub(super) fn metrics(results: &Results) -> Table {
    let rows = results.mix_metrics().into_iter().flat_map(|metric| {
        for_each_variant(results, metric.label(&results.workload), move |variant| {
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
        heads: heads(&["metric", "variant", "value", "against stock", "verdict"]),
        rows: rows.collect(),
    }
}

pub(super) fn commands(results: &Results) -> Table {
    let row = |program: &Program, role: &str| {
        let command = match &program.command.0 {
            Invocation::Words(words) => format!("{words:?}"),
            Invocation::Shell(line) => printable(line),
        };
        let cpus = program.cpus_or(results.facts.cpus);
        vec![label(program), role.into(), command, cpus.to_string()]
    };
    let mut rows = Vec::new();
    if let Some(service) = &results.workload.service {
        rows.push(row(&service.server, "service"));
        rows.push(row(&service.load, "load generator"));
    }
    for program in &results.workload.programs {
        let role = if program.borrow {
            "batch, borrower"
        } else {
            "batch"
        };
        rows.push(row(program, role));
    }
    Table {
        title: "Programs",
        heads: heads(&["program", "role", "command", "CPUs"]),
        rows,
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
        heads: heads(&["variant", "parameters", "environment"]),
        rows: rows.collect(),
    }
}

pub(super) fn runs(results: &Results) -> Table {
    let (workload, mut rows) = (&results.workload, Vec::new());
    for trial in &results.trials {
        let members = trial.step.members(workload).into_iter().zip(&trial.runs);
        for (member, runs) in members.filter(|it| !it.1.is_empty()) {
            let name = printable(&workload.programs[member.program].name);
            let times = Vec::from_iter(runs.iter().map(|run| run.wall));
            rows.push(runs_row(workload, trial, name, &times));
        }
    }
    Table {
        title: "Runs",
        heads: heads(&["repeat", "trial", "program", "mean", "seconds of each run"]),
        rows,
    }
}

pub(super) fn load_runs(results: &Results) -> Table {
    let (workload, mut rows) = (&results.workload, Vec::new());
    for trial in results.trials.iter().filter(|trial| !trial.load.is_empty()) {
        for (percentile, name) in workload.percentiles().into_iter().enumerate() {
            let latencies = Vec::from_iter(trial.load.iter().map(|run| run.latencies[percentile]));
            rows.push(runs_row(workload, trial, name, &latencies));
        }
    }
    Table {
        title: "Runs of the load generator",
        heads: heads(&[
            "repeat",
            "trial",
            "percentile",
            "mean",
            "milliseconds in each run",
        ]),
        rows,
    }
}

/// `values` has one for each run of `subject` in `trial`.
fn runs_row(workload: &Workload, trial: &Trial, subject: String, values: &[f64]) -> Vec<String> {
    let ending = if trial.is_complete {
        ""
    } else {
        " (cut short)"
    };
    let listed = values.iter().take(LISTED_RUNS);
    let mut listed = Vec::from_iter(listed.map(|value| format!("{value:.3}")));
    if values.len() > LISTED_RUNS {
        listed.push(format!("and {} more", values.len() - LISTED_RUNS));
    }
    vec![
        (trial.repeat + 1).to_string(),
        trial.step.title(workload) + ending,
        subject,
        format!("{:.3}", geometric_mean(values)),
        listed.join(" "),
    ]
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
