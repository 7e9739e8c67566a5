// SPDX-License-Identifier: GPL-2.0

//! The reports of a simulation on big and small cores.

use super::{count, figures, json, text, Times};
use crate::{
    hybrid::{Outcome, Setup},
    traces::{Estimates, Trace},
    workloads::Workload,
};
use corral_io::escape::printable;
use corral_stats::metrics::Metrics;
use serde_json::{json, Value};

pub(crate) struct Report<'a> {
    pub(crate) policy: &'a str,
    pub(crate) setup: Setup,
    pub(crate) estimates: Estimates,
    pub(crate) shows_times: bool,
    pub(crate) runs: Vec<(&'a Workload<'a, Trace>, Outcome)>,
}

impl Report<'_> {
    pub(crate) fn text(&self) -> String {
        let setup = &self.setup;
        let mut paragraphs = vec![format!(
            "Simulated: {} on {} big and {}, with {} as the estimate and {} us a migration",
            self.policy,
            setup.big,
            count(setup.small, "small core"),
            self.estimates.title(),
            setup.migration_us
        )];
        let all_figures = |asp: f64, rest: &Metrics| format!("ASP {asp:.3}, {}", figures(rest));
        for (number, (workload, outcome)) in (1..).zip(&self.runs) {
            let figures = all_figures(outcome.asp, &outcome.metrics);
            let mut lines = vec![format!("Workload {number}: {figures}")];
            lines.push("  SLOWDOWN  SPEEDUP  ON BIG   RUNS  PROGRAM".into());
            for (name, it) in workload.names.iter().zip(&outcome.programs) {
                let (percent, name) = (100.0 * it.big_share, printable(name));
                lines.push(format!(
                    "  {:8.3}  {:7.3}  {percent:5.1}%  {:5}  {name}",
                    it.slowdown, it.speedup, it.runs
                ));
            }
            lines.extend(outcome.records.iter().filter_map(text::statistics));
            let (migrations, seconds) = (outcome.migrations(), outcome.seconds);
            lines.push(format!("  migrations {migrations} in {seconds:.1} s"));
            paragraphs.push(lines.join("\n"));
        }
        if self.runs.len() > 1 {
            let ((asp, rest), count) = (self.mean(), self.runs.len());
            paragraphs.push(format!("Mean of {count}: {}", all_figures(asp, &rest)));
        }
        paragraphs.extend(self.shows_times.then(|| text::times(self.times())));
        paragraphs.join("\n\n")
    }

    pub(crate) fn json(&self) -> Value {
        let (setup, runs, (asp, rest)) = (&self.setup, self.runs.iter(), self.mean());
        let mut object = json!({
            "version": json::VERSION,
            "evidence": "simulated",
            "policy": self.policy,
            "big": setup.big,
            "small": setup.small,
            "estimates": self.estimates.name(),
            "window_ms": setup.window_ms,
            "migration_us": setup.migration_us,
            "mean": metrics(asp, &rest),
            "workloads": Vec::from_iter(runs.map(|(it, outcome)| self.workload(it, outcome))),
        });
        if self.shows_times {
            object["decision_ns"] = json::times(self.times());
        }
        object
    }

    fn workload(&self, workload: &Workload<Trace>, outcome: &Outcome) -> Value {
        let apps = workload.names.iter().zip(&outcome.programs);
        let apps = apps.map(|(name, program)| {
            json!({
                "name": name,
                "slowdown": program.slowdown,
                "speedup": program.speedup,
                "big_share": program.big_share,
                "runs": program.runs,
                "migrations": program.migrations,
            })
        });
        let mut object = metrics(outcome.asp, &outcome.metrics);
        object["apps"] = apps.collect();
        object["line"] = workload.line.into();
        object["migrations"] = outcome.migrations().into();
        object["seconds"] = outcome.seconds.into();
        object["policies"] = outcome.records.iter().map(json::policy).collect();
        if self.shows_times {
            object["decision_ns"] = json::times(Times::of(&outcome.records));
        }
        object
    }

    fn mean(&self) -> (f64, Metrics) {
        Outcome::mean(self.runs.iter().map(|(_, outcome)| outcome))
    }

    fn times(&self) -> Times {
        Times::of(self.runs.iter().flat_map(|(_, outcome)| &outcome.records))
    }
}

fn metrics(asp: f64, rest: &Metrics) -> Value {
    let mut object = json::metrics(rest);
    object["asp"] = asp.into();
    object
}
