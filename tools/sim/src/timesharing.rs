// SPDX-License-Identifier: GPL-2.0

//! Runs programs that sleep, wake and share CPUs under a policy, one event at a time.
//! `Documentation/develop/simulator.rst` describes the model.

mod process;
mod scheduler;
mod simulation;

use crate::{
    json,
    programs::{Program, MAX_THREADS},
    Choice, Record,
};
use anyhow::{ensure, Result};
use corral_policy::{Cpu, CpuSet};
use corral_stats::mean;
use serde::Serialize;
use simulation::Simulation;

/// The limit on a workload's events times its CPUs and threads, which take about half a minute.
const MAX_STEPS: f64 = 4e9;
/// The latency and wait of each request are kept for the percentiles.
const MAX_REQUESTS: f64 = 1e7;
/// About how many ticks and ends of slices a busy CPU has in a second.
const EVENTS_PER_CPU_SECOND: f64 = 600.0;

/// The machine, and the length of the run.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Setup {
    /// How many physical cores there are.
    pub cores: u32,
    /// If a core has two hyperthreads, the speed of each while both are busy, in percent.
    pub smt_percent: Option<u32>,
    /// How many groups the cores are divided into, each a NUMA node.
    pub groups: u32,
    /// The simulated time.
    pub seconds: u32,
    /// Decides the requests, which are the same under every policy.
    pub seed: u64,
}

impl Setup {
    /// The usual [`Setup::smt_percent`], which the guest `smt8` has too.
    pub const SMT_PERCENT: u32 = 60;

    /// Refuses a machine that cannot be.
    pub fn check_machine(&self) -> Result<()> {
        let (cores, groups, cpus) = (self.cores, self.groups, self.cpus());
        ensure!(
            (1..=Cpu::LIMIT).contains(&cpus),
            "a machine has 1 to {} CPUs, not {cpus}",
            Cpu::LIMIT
        );
        ensure!(
            groups > 0 && cores % groups == 0,
            "{cores} cores do not divide into {groups} groups"
        );
        ensure!(
            self.smt_percent != Some(0),
            "a hyperthread needs some speed"
        );
        ensure!(self.seconds > 0, "a run needs at least a second");
        Ok(())
    }

    /// Refuses at once what [`simulate`] would refuse for its size.
    pub fn check(&self, programs: &[&Program]) -> Result<()> {
        self.check_machine()?;
        let threads = programs.iter().map(|program| f64::from(program.threads));
        let threads: f64 = threads.sum();
        ensure!(
            (1.0..=MAX_THREADS.into()).contains(&threads),
            "a workload has 1 to {MAX_THREADS} threads, not {threads}"
        );
        let (seconds, cpus) = (f64::from(self.seconds), f64::from(self.cpus()));
        let services = programs.iter().filter_map(|program| program.requests);
        let requests = seconds * services.map(|requests| requests.rate).sum::<f64>();
        ensure!(
            requests <= MAX_REQUESTS,
            "it would have {requests:.0} requests, and the limit is {MAX_REQUESTS}; use fewer --seconds"
        );
        let steps = (cpus + threads) * (seconds * cpus * EVENTS_PER_CPU_SECOND + 2.0 * requests);
        ensure!(
            steps <= MAX_STEPS,
            "it would take {steps:.0} steps, and the limit is {MAX_STEPS}; use fewer --seconds, cores or threads"
        );
        Ok(())
    }

    fn cpus_per_core(&self) -> u32 {
        1 + u32::from(self.smt_percent.is_some())
    }

    fn cpus(&self) -> u32 {
        self.cores.saturating_mul(self.cpus_per_core())
    }

    fn all_cpus(&self) -> CpuSet {
        (0..self.cpus()).filter_map(Cpu::new).collect()
    }
}

/// A time that each request of a service had, in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Distribution {
    /// The mean.
    pub mean: f64,
    /// The median.
    pub p50: f64,
    /// The 95th percentile.
    pub p95: f64,
    /// The 99th.
    pub p99: f64,
}

impl Distribution {
    /// Percentiles are by nearest rank. There are none without a time.
    fn of(mut times_ns: Vec<u64>) -> Option<Self> {
        times_ns.sort_unstable();
        let times_us = Vec::from_iter(times_ns.into_iter().map(|ns| ns as f64 / 1e3));
        let percentile = |percent: usize| {
            let rank = (times_us.len() * percent).div_ceil(100);
            Some(times_us[rank.checked_sub(1)?])
        };
        Some(Self {
            mean: mean(&times_us),
            p50: percentile(50)?,
            p95: percentile(95)?,
            p99: percentile(99)?,
        })
    }
}

/// How one program fared.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figures {
    /// How many of its threads ran, on average.
    pub running: f64,
    /// How many waited in a run queue.
    pub waiting: f64,
    /// The work that it did, in cores that run nothing else.
    pub throughput: f64,
    /// How many requests arrived.
    pub requests: u64,
    /// How many of those were not finished. They count with their times at the end.
    pub unfinished: u64,
    /// From a request's arrival to its end.
    pub latency_us: Option<Distribution>,
    /// The part of that for which its thread waited in a run queue.
    pub wait_us: Option<Distribution>,
    /// The CPUs that its threads were allowed at the end.
    #[serde(serialize_with = "json::text")]
    pub cpus: CpuSet,
}

/// How a workload fared.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// In the workload's order.
    #[serde(skip)]
    pub programs: Vec<Figures>,
    /// One for each policy.
    #[serde(rename = "policies")]
    pub records: Vec<Record>,
}

/// Runs `programs` under `choice`. The policies know each by its entry in `names`.
pub fn simulate(
    choice: &Choice,
    setup: &Setup,
    programs: &[&Program],
    names: &[String],
) -> Result<Outcome> {
    setup.check(programs)?;
    ensure!(names.len() == programs.len(), "each program needs a name");
    Simulation::start(*setup, programs, names, choice)?.run()
}
