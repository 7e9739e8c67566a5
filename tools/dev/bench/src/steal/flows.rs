// SPDX-License-Identifier: GPL-2.0

//! The mean flow time of jobs that arrive at random at a server, and the load that it sustains.

use super::{arrivals, sample_size, Findings, Setup, Speed, CPUS};
use crate::options::Choice;
use crate::stats::ratio_of;
use crate::trials::{interleave, Outcome, Trials};
use anyhow::Result;
use clap::ValueEnum;
use corral_stats::{mean, Ratio};
use corral_steal::server::{Drep, Needs, Server, Shortest};
use corral_steal::{Preemption, Settings};
use fastrand::Rng;
use std::time::{Duration, Instant};
use std::{f64::consts::TAU, thread};

const JOBS: usize = 2000;
/// A saturated server's throughput settles with this many times fewer jobs than a flow time does.
const OVERLOAD_DIVISOR: usize = 4;
const OVERLOAD: f64 = 1.5;
/// So many jobs go first and are not timed: a server that has been up for a while has its threads.
const WARM_UP_JOBS: usize = 50;
const CONTAINERS: usize = 32;
/// So many jobs a second fill AMCilk's machine. The work is scaled so that they fill this one.
const FULL_RATE: f64 = 230.0;
/// An AMCilk worker takes about this long to reach a task boundary and sleep.
const TASK_MS: f64 = 0.1;

/// How work is distributed over the jobs.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    /// Log-normal: most requests are short, and a few are very long.
    Search,
    /// One request in ten has nine times the work of the others.
    Finance,
}

impl Workload {
    /// One job's work, in units of the median.
    fn draw(self, rng: &mut Rng) -> f64 {
        const SIGMA: f64 = 1.6;
        const LONGEST_SEARCH: f64 = 50.0;
        match self {
            Self::Search => {
                let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
                (SIGMA * normal).exp().min(LONGEST_SEARCH)
            }
            Self::Finance if rng.usize(..10) == 0 => 9.0,
            Self::Finance => 1.0,
        }
    }
}

/// A workload, and the share of the server's cores that it keeps busy.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mix {
    #[value(name = "search_60")]
    SearchLow,
    #[value(name = "search_75")]
    SearchMedium,
    #[value(name = "search_90")]
    SearchHigh,
    #[value(name = "finance_60")]
    FinanceLow,
    #[value(name = "finance_75")]
    FinanceMedium,
    #[value(name = "finance_90")]
    FinanceHigh,
}

impl Mix {
    fn workload(self) -> Workload {
        match self {
            Self::SearchLow | Self::SearchMedium | Self::SearchHigh => Workload::Search,
            Self::FinanceLow | Self::FinanceMedium | Self::FinanceHigh => Workload::Finance,
        }
    }

    fn load_percent(self) -> u32 {
        match self {
            Self::SearchLow | Self::FinanceLow => 60,
            Self::SearchMedium | Self::FinanceMedium => 75,
            Self::SearchHigh | Self::FinanceHigh => 90,
        }
    }

    fn all_with(wanted: impl Fn(Self) -> bool) -> Vec<Self> {
        let all = Self::value_variants().iter().copied();
        all.filter(|&mix| wanted(mix)).collect()
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Variant {
    /// The server's default policy, with preemption at task boundaries.
    Shortest,
    /// AMCilk's design: DREP, with preemption at task boundaries.
    TaskBoundary,
    /// AMCilk's baseline: DREP, with preemption at steal boundaries.
    StealBoundary,
}

#[derive(serde::Serialize)]
struct Served {
    mean_ms: f64,
    /// The jobs' work, over the time of all cores from the start to the end of the last job.
    load: f64,
    flow_s: Vec<f64>,
}

impl Outcome for Served {}

/// The machine and the size of one comparison.
#[derive(Clone, Copy)]
pub struct Experiment {
    /// The cores of the server.
    pub cpus: usize,
    pub speed: Speed,
    pub jobs: usize,
    pub repeats: usize,
}

impl Experiment {
    /// When each job arrives, and its work in ms.
    fn trace(self, workload: Workload, load: f64, seed: u64) -> Vec<(Duration, f64)> {
        let mut rng = Rng::with_seed(seed);
        let arrivals = arrivals::poisson(&mut rng, self.jobs);
        let works = Vec::from_iter((0..self.jobs).map(|_| workload.draw(&mut rng)));
        let median_ms = self.cpus as f64 * 1e3 / FULL_RATE / mean(&works);
        let gap = Duration::from_secs_f64(1.0 / (FULL_RATE * load));
        let job = |(arrival, work)| (gap.mul_f64(arrival), work * median_ms);
        arrivals.into_iter().zip(works).map(job).collect()
    }

    fn server(self, variant: Variant) -> Result<Server> {
        let mut settings = Settings::with_threads(self.cpus);
        if variant == Variant::StealBoundary {
            settings.preemption = Preemption::StealBoundary;
        }
        Ok(match variant {
            Variant::Shortest => Server::new(settings, CONTAINERS, Shortest::default()),
            _ => Server::new(settings, CONTAINERS, Drep::default()),
        }?)
    }

    /// A job's flow time counts from when it was due.
    fn serve(self, server: &Server, trace: &[(Duration, f64)]) -> Result<Served> {
        let (start, mut jobs) = (Instant::now(), Vec::new());
        for &(arrival, ms) in trace {
            thread::sleep(arrival.saturating_sub(start.elapsed()));
            jobs.push(server.submit(Needs::default(), move || {
                self.speed.tasks(ms, TASK_MS);
                (start.elapsed() - arrival).as_secs_f64()
            })?);
        }
        let flow_s = jobs.into_iter().map(|job| job.wait().result);
        let flow_s = flow_s.collect::<Result<Vec<_>, _>>()?;
        let work_s = trace.iter().map(|(_, ms)| ms / 1e3).sum::<f64>();
        Ok(Served {
            mean_ms: mean(&flow_s) * 1e3,
            load: work_s / (self.cpus as f64 * start.elapsed().as_secs_f64()),
            flow_s,
        })
    }

    /// Serves each of `mixes` in each variant. `shape` gives a mix's workload and load.
    fn trials<M: Choice>(
        self,
        mixes: &[M],
        shape: impl Fn(M) -> (Workload, f64),
    ) -> Result<Trials<M, Variant, Served>> {
        let cases = interleave(self.repeats, mixes, Variant::value_variants());
        let mut trials = Trials::new(cases.len());
        trials.run(&cases, |(repeat, mix, variant)| {
            let (server, (workload, load)) = (self.server(variant)?, shape(mix));
            let jobs = WARM_UP_JOBS;
            self.serve(&server, &Self { jobs, ..self }.trace(workload, OVERLOAD, 0))?;
            self.serve(&server, &self.trace(workload, load, 1 + repeat as u64))
        })?;
        Ok(trials)
    }
}

pub(super) fn run(setup: &Setup<'_>, findings: &mut Findings) -> Result<()> {
    let experiment = Experiment {
        // As in AMCilk, the thread that receives the requests has a core to itself. So the server
        // is not attached, or the plugin would keep that thread on the workers' cores.
        cpus: CPUS - 1,
        speed: setup.speed,
        jobs: sample_size(setup.options.quick, JOBS),
        repeats: setup.options.repeats(),
    };
    compare(experiment, "", findings)?;
    saturate(experiment, findings)
}

/// Adds the cuts in flow time to `findings`, with `prefix` before their names.
pub(super) fn compare(experiment: Experiment, prefix: &str, findings: &mut Findings) -> Result<()> {
    let shape = |mix: Mix| (mix.workload(), f64::from(mix.load_percent()) / 100.0);
    let trials = experiment.trials(Mix::value_variants(), shape)?;
    let mut add_cuts = |part: &str, mixes: &[Mix]| {
        for (own, figure) in [
            (Variant::Shortest, "drep_flow_cut"),
            (Variant::TaskBoundary, "preemption_flow_cut"),
        ] {
            let baseline = [Variant::StealBoundary];
            let left = trials.cost_ratio(mixes, own, &baseline, |trial| trial.outcome.mean_ms);
            let name = format!("{prefix}{part}{figure}");
            findings.figures.add(name, left.map(Ratio::cut));
        }
    };
    add_cuts("", Mix::value_variants());
    for &workload in Workload::value_variants() {
        let mixes = Mix::all_with(|mix| mix.workload() == workload);
        add_cuts(&format!("{}_", workload.name()), &mixes);
    }
    for percent in [60, 75, 90] {
        let mixes = Mix::all_with(|mix| mix.load_percent() == percent);
        add_cuts(&format!("load_{percent}_"), &mixes);
    }
    findings.keep_runs("flows", trials)
}

/// Adds the highest load of each variant: the one that it serves while it has a backlog. At any
/// higher load the backlog, and so the flow time, grows without bound.
fn saturate(experiment: Experiment, findings: &mut Findings) -> Result<()> {
    let (jobs, workloads) = (
        experiment.jobs / OVERLOAD_DIVISOR,
        Workload::value_variants(),
    );
    let experiment = Experiment { jobs, ..experiment };
    let trials = experiment.trials(workloads, |workload| (workload, OVERLOAD))?;
    for &workload in workloads {
        for &variant in Variant::value_variants() {
            let name = format!("{}_{}_highest_load", workload.name(), variant.name());
            let loads = trials.values(workload, variant, |served| served.load);
            findings.figures.add(name, ratio_of(loads));
        }
    }
    findings.keep_runs("overload", trials)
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
            repeats: 1,
        };
        for &workload in Workload::value_variants() {
            let traces = [1, 2].map(|seed| experiment.trace(workload, 0.75, seed));
            assert_ne!(traces[0], traces[1]);
            for trace in traces {
                let work_ms: f64 = trace.iter().map(|(_, ms)| ms).sum();
                let busy_cpus = work_ms / 1e3 / trace[99].0.as_secs_f64();
                assert!((busy_cpus - 6.0).abs() < 1e-3, "{busy_cpus} CPUs");
            }
        }
    }
}
