// SPDX-License-Identifier: GPL-2.0

//! The report for programs, with every run. The page takes its details from it too.

use super::{context, Recommendation};
use crate::analysis::{Evaluation, Metric, Times};
use crate::launch::Run;
use crate::results::{self, Outcome, Results, Step};
use crate::workload::{self, Environment, Invocation};
use corral_stats::Ratio;
use serde::Serialize;
use std::collections::BTreeMap;

/// Within a version, keys are only ever added.
const VERSION: u32 = 1;

/// The report on one line.
pub fn json(results: &Results) -> String {
    serde_json::to_string(&Report::of(results)).expect("every key is a string")
}

/// It is `None` if there is no service.
type ByPercentile<T> = Option<BTreeMap<String, T>>;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    version: u32,
    workload: &'a str,
    status: &'a str,
    error: Option<&'a str>,
    recommendation: String,
    evidence: &'a str,
    date: String,
    host: &'a str,
    cpu_model: Option<&'a str>,
    kernel: &'a str,
    cpus: Vec<u32>,
    small_cpus: Vec<u32>,
    repeats: usize,
    runs: usize,
    notes: Vec<String>,
    programs: Vec<Program<'a>>,
    service: Option<Service<'a>>,
    variants: Vec<Variant<'a>>,
    trials: Vec<Trial<'a>>,
}

#[derive(Serialize)]
struct Command<'a> {
    name: &'a str,
    command: &'a Invocation,
    cpus: Vec<u32>,
}

#[derive(Serialize)]
struct Program<'a> {
    #[serde(flatten)]
    command: Command<'a>,
    copies: usize,
    borrow: bool,
    alone: Option<Times>,
    alone_on_small_cores: Option<Times>,
}

#[derive(Serialize)]
struct Service<'a> {
    #[serde(flatten)]
    server: Command<'a>,
    load: Command<'a>,
    latency_alone_ms: ByPercentile<Option<Ratio>>,
}

#[derive(Serialize)]
struct Variant<'a> {
    name: &'a str,
    plugins: Vec<&'a str>,
    parameters: &'a BTreeMap<String, String>,
    env: &'a Environment,
    repeats: usize,
    unfairness: Option<Evaluation>,
    stp: Option<Evaluation>,
    antt: Option<Evaluation>,
    aggregate_speedup: Option<Evaluation>,
    latency_ms: ByPercentile<Option<Evaluation>>,
    programs: Vec<ProgramInMix<'a>>,
}

#[derive(Serialize)]
struct ProgramInMix<'a> {
    name: &'a str,
    slowdown: Option<Evaluation>,
    in_mix: Option<Times>,
}

#[derive(Serialize)]
struct Trial<'a> {
    repeat: usize,
    kind: &'a str,
    variant: Option<&'a str>,
    complete: bool,
    programs: Vec<MemberRuns<'a>>,
    load_runs: Vec<LoadRun>,
}

#[derive(Serialize)]
struct MemberRuns<'a> {
    name: &'a str,
    copy: usize,
    runs: &'a [Run],
}

#[derive(Serialize)]
struct LoadRun {
    #[serde(flatten)]
    run: Run,
    latency_ms: ByPercentile<f64>,
}

impl<'a> Report<'a> {
    pub(super) fn of(results: &'a Results) -> Self {
        let (workload, host) = (&results.workload, &results.host);
        let (status, error) = match &results.outcome {
            Outcome::Complete => ("complete", None),
            Outcome::Interrupted => ("interrupted", None),
            Outcome::Failed(reason) => ("failed", Some(reason.as_str())),
        };
        let programs = workload.programs.iter().enumerate();
        let programs = programs.map(|(index, program)| Program {
            command: command(results, program),
            copies: program.copies,
            borrow: program.borrow,
            alone: results.times(Step::Alone(index), index),
            alone_on_small_cores: results.times(Step::Small(index), index),
        });
        let alone = |index| results.measurement(Step::ServiceAlone, Metric::Latency(index));
        let variants = (0..workload.variants.len()).map(|index| variant(results, index));
        Self {
            version: VERSION,
            workload: &workload.title,
            status,
            error,
            recommendation: Recommendation::of(results).to_string(),
            evidence: results.evidence(),
            date: humantime::format_rfc3339_seconds(results.start).to_string(),
            host: &host.name,
            cpu_model: host.cpu_model.as_deref(),
            kernel: &host.kernel,
            cpus: host.cpus.iter().collect(),
            small_cpus: host.small_cpus.iter().collect(),
            repeats: workload.repeats,
            runs: workload.runs,
            notes: context::notes(results),
            programs: programs.collect(),
            service: workload.service.as_ref().map(|service| Service {
                server: command(results, &service.server),
                load: command(results, &service.load),
                latency_alone_ms: by_percentile(results, alone),
            }),
            variants: variants.collect(),
            trials: Vec::from_iter(results.trials.iter().map(|each| trial(results, each))),
        }
    }
}

fn command<'a>(results: &Results, program: &'a workload::Program) -> Command<'a> {
    Command {
        name: &program.name,
        command: &program.command.0,
        cpus: program.cpus_or(results.host.cpus).iter().collect(),
    }
}

fn by_percentile<T>(results: &Results, value: impl Fn(usize) -> T) -> ByPercentile<T> {
    let names = results.workload.service.as_ref()?.latency.names();
    Some(names.into_iter().zip((0..).map(value)).collect())
}

fn variant(results: &Results, index: usize) -> Variant<'_> {
    let variant = &results.workload.variants[index];
    let evaluate = |metric| results.evaluate(index, metric);
    let programs = results.workload.programs.iter().enumerate();
    let programs = programs.map(|(number, program)| ProgramInMix {
        name: &program.name,
        slowdown: evaluate(Metric::Slowdown(number)),
        in_mix: results.times(Step::Mix(index), number),
    });
    Variant {
        name: &variant.name,
        plugins: variant.plugins.iter().map(|plugin| plugin.name()).collect(),
        parameters: &results.parameters[index],
        env: &variant.environment,
        repeats: results.trials_of(Step::Mix(index)).count(),
        unfairness: evaluate(Metric::Unfairness),
        stp: evaluate(Metric::Stp),
        antt: evaluate(Metric::Antt),
        aggregate_speedup: evaluate(Metric::Asp),
        latency_ms: by_percentile(results, |index| evaluate(Metric::Latency(index))),
        programs: programs.collect(),
    }
}

fn trial<'a>(results: &'a Results, trial: &'a results::Trial) -> Trial<'a> {
    let workload = &results.workload;
    let (kind, variant) = match trial.step {
        Step::WarmUp(_) => ("warm_up", None),
        Step::Alone(_) => ("alone", None),
        Step::Small(_) => ("alone_on_small_cores", None),
        Step::ServiceWarmUp => ("service_warm_up", None),
        Step::ServiceAlone => ("service_alone", None),
        Step::Mix(variant) => ("mix", Some(workload.variants[variant].name.as_str())),
    };
    let members = trial.step.members(workload).into_iter().zip(&trial.runs);
    let programs = members.map(|(member, runs)| MemberRuns {
        name: &workload.programs[member.program].name,
        copy: member.copy,
        runs,
    });
    let load_runs = trial.load.iter().map(|load| LoadRun {
        run: load.run,
        latency_ms: by_percentile(results, |index| load.latencies[index]),
    });
    Trial {
        repeat: trial.repeat + 1,
        kind,
        variant,
        complete: trial.is_complete,
        programs: programs.collect(),
        load_runs: load_runs.collect(),
    }
}
