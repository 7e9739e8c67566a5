// SPDX-License-Identifier: GPL-2.0

//! The report for programs. Within a version, keys are only ever added.

use super::{Report, Times};
use crate::{workloads::Workload, Mode, Outcome, Record};
use corral_stats::metrics::Metrics;
use serde_json::{json, Value};

pub(super) const VERSION: u32 = 1;

pub(crate) fn render(report: &Report) -> Value {
    let (setup, runs) = (&report.setup, report.runs.iter());
    let workloads = runs.map(|(it, outcome)| workload(it, outcome, report.shows_times));
    let mut object = json!({
        "version": VERSION,
        "evidence": "simulated",
        "policy": report.policy,
        "groups": setup.groups,
        "ways": report.ways,
        "bandwidth_mbps": setup.peak_mbps,
        "online_seconds": match setup.mode {
            Mode::Online { seconds } => Some(seconds),
            Mode::Offline => None,
        },
        "noise_percent": setup.noise_percent,
        "seed": setup.seed,
        "mean": metrics(&report.mean()),
        "workloads": Vec::from_iter(workloads),
    });
    if report.shows_times {
        object["decision_ns"] = times(report.times());
    }
    object
}

fn workload(workload: &Workload, outcome: &Outcome, shows_times: bool) -> Value {
    let apps = workload.names.iter().zip(&outcome.programs);
    let apps = apps.map(|(name, program)| {
        json!({
            "name": name,
            "group": program.group,
            "mask": program.allotment.ways.to_string(),
            "cap_mbps": program.allotment.cap_mbps,
            "slowdown": program.slowdown,
        })
    });
    let mut object = metrics(&outcome.metrics);
    object["apps"] = apps.collect();
    object["line"] = workload.line.into();
    object["migrations"] = outcome.migrations.into();
    object["settled"] = outcome.settled.into();
    object["policies"] = outcome.records.iter().map(policy).collect();
    if shows_times {
        object["decision_ns"] = times(Times::of(&outcome.records));
    }
    object
}

pub(super) fn policy(record: &Record) -> Value {
    json!({
        "name": record.name,
        "decisions": record.decisions,
        "failed_decisions": record.failed_decisions,
        "stats": Value::from_iter(record.statistics.iter().copied()),
    })
}

pub(super) fn metrics(metrics: &Metrics) -> Value {
    json!({
        "unfairness": metrics.unfairness,
        "stp": metrics.stp,
        "antt": metrics.antt,
        "cov": metrics.cov,
        "jain": metrics.jain,
    })
}

pub(super) fn times(times: Times) -> Value {
    json!({"mean": times.mean_ns, "max": times.longest_ns})
}
