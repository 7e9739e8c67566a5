// SPDX-License-Identifier: GPL-2.0

//! The mean flow time of jobs that arrive at random at a server under DREP.

use super::{arrivals, sample_size, work::TASK_MS, Findings, Setup, Speed, CPUS};
use crate::options::Choice;
use crate::trials::{interleave, Outcome, Trials};
use anyhow::Result;
use clap::ValueEnum;
use corral_stats::{mean, Ratio};
use corral_steal::server::{Drep, Needs, Server};
use corral_steal::{Preemption, Settings};
use fastrand::Rng;
use std::time::{Duration, Instant};
use std::{f64::consts::TAU, thread};

const JOBS: usize = 800;
/// So many jobs go first and are not timed: a server that has been up for a while has its threads.
const WARM_UP_JOBS: usize = 15;
const CONTAINERS: usize = 32;
/// Work is log-normal, as that of search requests is: most are short, and a few are very long.
const SIGMA: f64 = 1.6;
const LONGEST_OVER_MEDIAN: f64 = 50.0;
/// The mean is then about 150 ms, as in AMCilk's experiment, where 230 jobs a second fill 38 cores.
const MEDIAN_MS: f64 = 45.0;

/// The share of the CPUs that the jobs keep busy, in percent.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Load {
    #[value(name = "load_60")]
    Low = 60,
    #[value(name = "load_75")]
    Middle = 75,
    #[value(name = "load_90")]
    High = 90,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Variant {
    TaskBoundary,
    StealBoundary,
}

#[derive(serde::Serialize)]
struct FlowTimes {
    mean_ms: f64,
    flow_s: Vec<f64>,
}

impl Outcome for FlowTimes {}

/// The machine and the size of one comparison.
#[derive(Clone, Copy)]
pub struct Experiment {
    pub cpus: usize,
    pub speed: Speed,
    pub jobs: usize,
    pub median_ms: f64,
    pub task_ms: f64,
    pub repeats: usize,
}

/// When each job arrives, and its work in ms.
fn trace(experiment: Experiment, seed: u64, load_percent: u32) -> Vec<(Duration, f64)> {
    let mut rng = Rng::with_seed(seed);
    let arrivals = arrivals::poisson(&mut rng, experiment.jobs);
    let mut normal = || (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
    let work = |_| experiment.median_ms * (SIGMA * normal()).exp().min(LONGEST_OVER_MEDIAN);
    let works = Vec::from_iter((0..experiment.jobs).map(work));
    let busy_cpus = experiment.cpus as f64 * f64::from(load_percent) / 100.0;
    let gap = Duration::from_secs_f64(mean(&works) / busy_cpus / 1e3);
    let arrivals = arrivals.into_iter().map(|arrival| gap.mul_f64(arrival));
    arrivals.zip(works).collect()
}

fn server(cpus: usize, variant: Variant) -> Result<Server> {
    let mut settings = Settings::with_threads(cpus);
    settings.preemption = match variant {
        Variant::TaskBoundary => Preemption::TaskBoundary,
        Variant::StealBoundary => Preemption::StealBoundary,
    };
    Ok(Server::new(settings, CONTAINERS, Drep::default())?)
}

/// Each job's time from when it was due to its end, in seconds.
fn serve(server: &Server, trace: &[(Duration, f64)], experiment: Experiment) -> Result<Vec<f64>> {
    let (start, mut jobs) = (Instant::now(), Vec::new());
    for &(arrival, ms) in trace {
        thread::sleep(arrival.saturating_sub(start.elapsed()));
        jobs.push(server.submit(Needs::default(), move || {
            experiment.speed.tasks(ms, experiment.task_ms);
            (start.elapsed() - arrival).as_secs_f64()
        })?);
    }
    jobs.into_iter().map(|job| Ok(job.wait().result?)).collect()
}

pub(super) fn run(setup: &Setup<'_>, findings: &mut Findings) -> Result<()> {
    setup.plugin.set("split", "equal")?;
    corral::Device::open()?.attach()?;
    let experiment = Experiment {
        cpus: CPUS,
        speed: setup.speed,
        jobs: sample_size(setup.options.quick, JOBS),
        median_ms: MEDIAN_MS,
        task_ms: TASK_MS,
        repeats: setup.options.repeats(),
    };
    compare(experiment, "", findings)
}

/// Adds the cuts in flow time to `findings`, with `prefix` before their names.
pub(super) fn compare(experiment: Experiment, prefix: &str, findings: &mut Findings) -> Result<()> {
    let loads = Load::value_variants();
    let cases = interleave(experiment.repeats, loads, Variant::value_variants());
    let mut trials = Trials::new(cases.len());
    trials.run(&cases, |(repeat, load, variant)| {
        let server = server(experiment.cpus, variant)?;
        let warm_up = Experiment {
            jobs: WARM_UP_JOBS,
            ..experiment
        };
        serve(&server, &trace(warm_up, 0, 90), warm_up)?;
        let trace = trace(experiment, 1 + repeat as u64, load as u32);
        let flow_s = serve(&server, &trace, experiment)?;
        let mean_ms = mean(&flow_s) * 1e3;
        Ok(FlowTimes { mean_ms, flow_s })
    })?;
    let mut add_cut = |name: String, loads: &[Load]| {
        let (own, baseline) = (Variant::TaskBoundary, [Variant::StealBoundary]);
        let left = trials.cost_ratio(loads, own, &baseline, |trial| trial.outcome.mean_ms);
        findings.figures.add(name, left.map(Ratio::cut));
    };
    add_cut(format!("{prefix}drep_flow_cut"), loads);
    for &load in loads {
        add_cut(format!("{prefix}{}_drep_flow_cut", load.name()), &[load]);
    }
    findings.keep_runs("flows", trials)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::steal::Step;

    #[test]
    fn every_seed_has_its_own_trace_at_the_stated_load() {
        let experiment = Experiment {
            cpus: 8,
            speed: Speed {
                step: Step::Arithmetic,
                steps_per_ms: 1.0,
            },
            jobs: 100,
            median_ms: MEDIAN_MS,
            task_ms: TASK_MS,
            repeats: 1,
        };
        let traces = [1, 2].map(|seed| trace(experiment, seed, 75));
        assert_ne!(traces[0], traces[1]);
        for trace in traces {
            let work_ms: f64 = trace.iter().map(|(_, ms)| ms).sum();
            let busy_cpus = work_ms / 1e3 / trace[99].0.as_secs_f64();
            assert!((busy_cpus - 6.0).abs() < 1e-3, "{busy_cpus} CPUs");
        }
    }
}
