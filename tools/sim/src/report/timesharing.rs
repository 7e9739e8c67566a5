// SPDX-License-Identifier: GPL-2.0

//! The reports of a simulation of programs that share CPUs.

use super::{count, json, text, Times};
use crate::{
    programs::Program,
    timesharing::{Distribution, Figures, Outcome, Setup},
    workloads::Workload,
};
use corral_io::escape::printable;
use serde_json::{json, Value};

pub(crate) struct Report<'a> {
    pub(crate) policy: &'a str,
    pub(crate) setup: Setup,
    pub(crate) shows_times: bool,
    pub(crate) runs: Vec<(&'a Workload<'a, Program>, Outcome)>,
}

impl Report<'_> {
    pub(crate) fn text(&self) -> String {
        let mut paragraphs = vec![self.title()];
        for (number, (workload, outcome)) in (1..).zip(&self.runs) {
            let mut lines = vec![format!("Workload {number}")];
            let titles = [
                "RUNNING",
                "WAITING",
                "THROUGHPUT",
                "P50 US",
                "P99 US",
                "WAIT P99",
            ];
            lines.push(row(titles.map(String::from), "PROGRAM"));
            for (name, figures) in workload.names.iter().zip(&outcome.programs) {
                let mut name = printable(name);
                // The few that are in service at the end do not show in the percentiles.
                if figures.unfinished > figures.requests / 100 {
                    name += &format!(
                        " ({} of {} requests unfinished)",
                        figures.unfinished, figures.requests
                    );
                }
                lines.push(row(cells(figures), &name));
            }
            lines.extend(outcome.records.iter().filter_map(text::statistics));
            paragraphs.push(lines.join("\n"));
        }
        paragraphs.extend(self.shows_times.then(|| text::times(self.times())));
        paragraphs.join("\n\n")
    }

    pub(crate) fn json(&self) -> Value {
        let (setup, runs) = (&self.setup, self.runs.iter());
        let mut object = json!({
            "version": json::VERSION,
            "evidence": "simulated",
            "policy": self.policy,
            "cores": setup.cores,
            "smt_percent": setup.smt_percent,
            "groups": setup.groups,
            "seconds": setup.seconds,
            "seed": setup.seed,
            "workloads": Vec::from_iter(runs.map(|(workload, outcome)| self.workload(workload, outcome))),
        });
        if self.shows_times {
            object["decision_ns"] = json::times(self.times());
        }
        object
    }

    fn title(&self) -> String {
        let setup = &self.setup;
        let mut title = format!(
            "Simulated: {} on {}",
            self.policy,
            count(setup.cores, "core")
        );
        if let Some(percent) = setup.smt_percent {
            title += &format!(" of 2 hyperthreads at {percent}%");
        }
        if setup.groups > 1 {
            title += &format!(" in {} groups", setup.groups);
        }
        format!("{title}, for {} s", setup.seconds)
    }

    fn workload(&self, workload: &Workload<Program>, outcome: &Outcome) -> Value {
        let apps = workload.names.iter().zip(&outcome.programs);
        let apps = apps.map(|(name, figures)| {
            json!({
                "name": name,
                "running": figures.running,
                "waiting": figures.waiting,
                "throughput": figures.throughput,
                "requests": figures.requests,
                "unfinished": figures.unfinished,
                "latency_us": figures.latency.map(distribution),
                "wait_us": figures.wait.map(distribution),
                "cpus": figures.cpus.to_string(),
            })
        });
        let mut object = json!({
            "line": workload.line,
            "apps": Value::from_iter(apps),
            "policies": Value::from_iter(outcome.records.iter().map(json::policy)),
        });
        if self.shows_times {
            object["decision_ns"] = json::times(Times::of(&outcome.records));
        }
        object
    }

    fn times(&self) -> Times {
        Times::of(self.runs.iter().flat_map(|(_, outcome)| &outcome.records))
    }
}

fn cells(figures: &Figures) -> [String; 6] {
    let time = |us: Option<f64>| us.map_or("-".into(), |us| format!("{us:.0}"));
    [
        format!("{:.3}", figures.running),
        format!("{:.3}", figures.waiting),
        format!("{:.3}", figures.throughput),
        time(figures.latency.map(|latency| latency.p50_us)),
        time(figures.latency.map(|latency| latency.p99_us)),
        time(figures.wait.map(|wait| wait.p99_us)),
    ]
}

fn row([running, waiting, throughput, p50, p99, wait]: [String; 6], name: &str) -> String {
    format!("  {running:>7}  {waiting:>7}  {throughput:>10}  {p50:>8}  {p99:>8}  {wait:>8}  {name}")
}

fn distribution(times: Distribution) -> Value {
    json!({"mean": times.mean_us, "p50": times.p50_us, "p95": times.p95_us, "p99": times.p99_us})
}
