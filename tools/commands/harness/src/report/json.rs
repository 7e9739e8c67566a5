// SPDX-License-Identifier: GPL-2.0

//! The report for programs, with every run.

use super::prose;
use crate::figures::{Figure, Metric, Times};
use crate::results::{LoadRun, Outcome, Results, Step, Trial};
use crate::workload::{Invocation, Program, Service, Workload};
use corral_stats::Ratio;
use serde_json::{json, Value};

/// Within a version, keys are only ever added.
const VERSION: u32 = 1;

pub fn json(results: &Results) -> Value {
    let (workload, facts) = (&results.workload, &results.facts);
    let (status, error) = match &results.ending {
        Outcome::Complete => ("complete", None),
        Outcome::Interrupted => ("interrupted", None),
        Outcome::Failed(reason) => ("failed", Some(reason)),
    };
    json!({
        "version": VERSION,
        "workload": workload.title,
        "status": status,
        "error": error,
        "evidence": results.evidence(),
        "kernel": facts.kernel,
        "cpus": Value::from_iter(facts.cpus.iter()),
        "small_cpus": Value::from_iter(facts.small_cpus.iter()),
        "repeats": workload.repeats,
        "runs": workload.runs,
        "notes": prose::notes(results),
        "programs": Value::from_iter((0..workload.programs.len()).map(|it| program(results, it))),
        "service": workload.service.as_ref().map(|own| service(results, own)),
        "variants": Value::from_iter((0..workload.variants.len()).map(|it| variant(results, it))),
        "trials": Value::from_iter(results.trials.iter().map(|it| trial(workload, it))),
    })
}

fn program(results: &Results, index: usize) -> Value {
    let program = &results.workload.programs[index];
    json!({
        "name": program.name,
        "command": command(program),
        "copies": program.copies,
        "borrow": program.borrow,
        "alone": results.times(Step::Alone(index), index).map(times),
        "alone_on_small_cores": results.times(Step::Small(index), index).map(times),
    })
}

fn command(program: &Program) -> Value {
    match &program.command.0 {
        Invocation::Words(words) => json!(words),
        Invocation::Shell(line) => json!(line),
    }
}

fn service(results: &Results, service: &Service) -> Value {
    let alone = |percentile| {
        results
            .latency(Step::ServiceAlone, percentile)
            .map(estimate)
    };
    json!({
        "name": service.server.name,
        "command": command(&service.server),
        "load": { "name": service.load.name, "command": command(&service.load) },
        "latency_alone_ms": by_percentile(&results.workload, alone),
    })
}

/// An object with a key for each percentile, or null if there is no service.
fn by_percentile<T: Into<Value>>(workload: &Workload, value: impl Fn(usize) -> T) -> Value {
    if workload.service.is_none() {
        return Value::Null;
    }
    let names = workload.percentiles().into_iter().enumerate();
    Value::from_iter(names.map(|(percentile, name)| (name, value(percentile))))
}

fn variant(results: &Results, index: usize) -> Value {
    let variant = &results.workload.variants[index];
    let metric = |metric| results.figure(index, metric).map(figure);
    let latency = |percentile| metric(Metric::Latency(percentile));
    let programs = results.workload.programs.iter().enumerate();
    let programs = programs.map(|(program, it)| {
        json!({
            "name": it.name,
            "slowdown": metric(Metric::Slowdown(program)),
            "in_mix": results.times(Step::Mix(index), program).map(times),
        })
    });
    json!({
        "name": variant.name,
        "plugins": Value::from_iter(variant.plugins.iter().map(|it| it.name())),
        "parameters": Value::from_iter(results.parameters[index].iter().cloned()),
        "repeats": results.of(Step::Mix(index)).count(),
        "unfairness": metric(Metric::Unfairness),
        "stp": metric(Metric::Stp),
        "antt": metric(Metric::Antt),
        "aggregate_speedup": metric(Metric::Asp),
        "latency_ms": by_percentile(&results.workload, latency),
        "programs": Value::from_iter(programs),
    })
}

fn trial(workload: &Workload, trial: &Trial) -> Value {
    let (kind, variant) = match trial.step {
        Step::WarmUp(_) => ("warm_up", None),
        Step::Alone(_) => ("alone", None),
        Step::Small(_) => ("alone_on_small_cores", None),
        Step::ServiceWarmUp => ("service_warm_up", None),
        Step::ServiceAlone => ("service_alone", None),
        Step::Mix(variant) => ("mix", Some(&workload.variants[variant].name)),
    };
    let members = trial.step.members(workload).into_iter().zip(&trial.runs);
    let programs = members.map(|(member, runs)| {
        json!({
            "name": workload.programs[member.program].name,
            "copy": member.copy,
            "runs": Value::from_iter(runs),
        })
    });
    json!({
        "repeat": trial.repeat + 1,
        "kind": kind,
        "variant": variant,
        "complete": trial.is_complete,
        "programs": Value::from_iter(programs),
        "load_runs": Value::from_iter(trial.load.iter().map(|run| load_run(workload, run))),
    })
}

fn load_run(workload: &Workload, load: &LoadRun) -> Value {
    let mut object = Value::from(&load.run);
    object["latency_ms"] = by_percentile(workload, |percentile| load.latencies[percentile]);
    object
}

fn estimate(Ratio { value, interval }: Ratio) -> Value {
    let (low, high) = interval.unzip();
    json!({ "value": value, "low": low, "high": high })
}

fn figure(figure: Figure) -> Value {
    let mut object = estimate(figure.estimate);
    let (change, judgement) = figure.against_stock.unzip();
    object["against_stock"] = change.map(estimate).into();
    object["verdict"] = judgement.map(|it| it.name()).into();
    object
}

fn times(Times { seconds, summary }: Times) -> Value {
    json!({
        "seconds": estimate(seconds),
        "cpu_share": summary.cpu_share,
        "waiting": summary.waiting,
    })
}
