// SPDX-License-Identifier: GPL-2.0

//! The results of a file of workloads, as text or as JSON, from any of the three simulators.

pub(crate) mod plot;

use crate::{workloads::Workload, Record};
use anyhow::Result;
use corral_io::{escape::printable, print, table};
use corral_stats::{mean, metrics::Metrics};
use serde::Serialize;
use std::{fmt, iter::zip};

/// Each workload, with its outcome.
pub(crate) type Runs<'a, T, O> = Vec<(&'a Workload<'a, T>, O)>;

/// What a report takes from the outcome of a workload, besides its JSON keys.
pub(crate) trait Reportable: Serialize {
    /// How one program fared.
    type Program: Serialize;

    /// The header of the table of programs.
    const TITLES: &'static [&'static str];

    /// The cells for `program`, whose `name` is escaped.
    fn row(program: &Self::Program, name: String) -> Vec<String>;

    /// How the programs fared, and what the policies did.
    fn lists(&self) -> (&[Self::Program], &[Record]);

    fn scores(&self) -> Option<Scores> {
        None
    }

    /// The last line about the workload.
    fn footer(&self) -> Option<String> {
        None
    }
}

/// The fairness and throughput of a workload, or their means.
#[derive(Serialize)]
pub(crate) struct Scores {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) asp: Option<f64>,
    #[serde(flatten)]
    pub(crate) metrics: Metrics,
}

impl Scores {
    fn mean<T, O: Reportable>(runs: &Runs<T, O>) -> Option<Self> {
        let all = runs.iter().map(|(_, outcome)| outcome.scores());
        let all = all.collect::<Option<Vec<_>>>()?;
        let asps: Option<Vec<_>> = all.iter().map(|scores| scores.asp).collect();
        Some(Self {
            asp: asps.as_deref().map(mean),
            metrics: Metrics::mean(all.iter().map(|scores| scores.metrics)),
        })
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let asp = self.asp.map(|asp| format!("ASP {asp:.3}, "));
        write!(out, "{}{}", asp.unwrap_or_default(), figures(&self.metrics))
    }
}

/// The wall time of a decision, in nanoseconds.
#[derive(Serialize)]
struct Times {
    mean: u64,
    max: u64,
}

/// Within a version, keys are only ever added.
#[derive(Serialize)]
struct JsonReport<'a, S, O: Reportable> {
    version: u32,
    evidence: &'static str,
    policy: &'a str,
    #[serde(flatten)]
    setup: S,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean: Option<Scores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision_ns: Option<Times>,
    workloads: Vec<JsonWorkload<'a, O>>,
}

#[derive(Serialize)]
struct JsonWorkload<'a, O: Reportable> {
    line: usize,
    #[serde(flatten)]
    outcome: &'a O,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision_ns: Option<Times>,
    apps: Vec<JsonProgram<'a, O::Program>>,
}

#[derive(Serialize)]
struct JsonProgram<'a, P> {
    name: &'a str,
    #[serde(flatten)]
    figures: &'a P,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Also report the wall time of the policy's decisions
    #[arg(long)]
    time_decisions: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Options {
    /// Prints the `runs` of `policy` as text under `title`, or as JSON with the keys of `setup`.
    pub(crate) fn print<T, O: Reportable>(
        &self,
        policy: &str,
        title: String,
        setup: impl Serialize,
        runs: &Runs<T, O>,
    ) -> Result<()> {
        let mean = Scores::mean(runs);
        let decision_ns = self.times(runs.iter().flat_map(|(_, outcome)| outcome.lists().1));
        if self.json {
            let workloads = runs.iter().map(|(workload, outcome)| JsonWorkload {
                line: workload.line,
                outcome,
                decision_ns: self.times(outcome.lists().1.iter()),
                apps: zip(&workload.names, outcome.lists().0)
                    .map(|(name, figures)| JsonProgram { name, figures })
                    .collect(),
            });
            return print(serde_json::to_string(&JsonReport {
                version: 1,
                evidence: "simulated",
                policy,
                setup,
                mean,
                decision_ns,
                workloads: workloads.collect(),
            })?);
        }

        let mut paragraphs = vec![title];
        for (number, (workload, outcome)) in (1..).zip(runs) {
            paragraphs.push(paragraph(number, &workload.names, outcome));
        }
        if let (Some(mean), count @ 2..) = (mean, runs.len()) {
            paragraphs.push(format!("Mean of {count}: {mean}"));
        }
        paragraphs.extend(decision_ns.map(|Times { mean, max }| {
            format!("A decision took {mean} ns on average, and {max} ns at most.")
        }));
        print(paragraphs.join("\n\n"))
    }

    /// Only on request, since without wall times the same input gives the same bytes.
    fn times<'a>(&self, records: impl Iterator<Item = &'a Record>) -> Option<Times> {
        let (mut decisions, mut total_ns, mut max) = (0, 0, 0);
        for record in records {
            decisions += record.decisions;
            total_ns += record.total_ns;
            max = record.longest_ns.max(max);
        }
        let mean = total_ns / decisions.max(1);
        self.time_decisions.then_some(Times { mean, max })
    }
}

/// The text about workload `number`.
fn paragraph<O: Reportable>(number: u32, names: &[String], outcome: &O) -> String {
    let (programs, records) = outcome.lists();
    let mut rows = vec![O::TITLES.iter().map(ToString::to_string).collect()];
    let programs = zip(programs, names);
    rows.extend(programs.map(|(program, name)| O::row(program, printable(name))));

    let scores = outcome.scores().map(|scores| format!(": {scores}"));
    let mut lines = vec![format!("Workload {number}{}", scores.unwrap_or_default())];
    lines.extend(table(rows).lines().map(String::from));
    lines.extend(records.iter().filter_map(statistics));
    lines.extend(outcome.footer());
    lines.join("\n  ")
}

fn statistics(record: &Record) -> Option<String> {
    let failed = record.failed_decisions;
    let failures = (failed > 0).then_some(("failed decisions", failed));
    let figures = record.statistics.iter().copied().chain(failures);
    let figures = Vec::from_iter(figures.map(|(name, value)| format!("{name} {value}")));
    (!figures.is_empty()).then(|| format!("{}: {}", record.name, figures.join(", ")))
}

pub(crate) fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn figures(metrics: &Metrics) -> String {
    format!(
        "unfairness {:.3}, STP {:.3}, ANTT {:.3}, CoV {:.3}, Jain {:.3}",
        metrics.unfairness, metrics.stp, metrics.antt, metrics.cov, metrics.jain
    )
}
