// SPDX-License-Identifier: GPL-2.0

//! Replays traces of speedup factors on big and small cores, under a policy, and scores the run.

mod progress;
mod simulation;

use crate::{
    instance::PolicyInstance,
    traces::{Trace, Window},
    Choice, Record,
};
use anyhow::{ensure, Result};
use corral_policy::Cpu;
use corral_stats::metrics::{aggregate_speedup, Metrics};
use serde::Serialize;
use simulation::Simulation;

/// Programs start again until each has run this often.
const RUNS: u64 = 3;
/// The most programs times decisions in one workload, which take about half a minute.
const MAX_STEPS: f64 = 2e7;
/// Replaying this many windows takes about as long as one such step.
const WINDOWS_PER_STEP: f64 = 50.0;

/// The machine, and what a trace does not say.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Setup {
    /// How many big cores there are.
    pub big: u32,
    /// How many small ones.
    pub small: u32,
    /// How long a window of any program takes on a small core.
    pub window_ms: u32,
    /// The CPU time that a program loses when it changes its type of core. A swap counts twice.
    pub migration_us: u32,
}

impl Setup {
    /// 500 million instructions, at 5 a nanosecond.
    pub const WINDOW_MS: u32 = 100;
    /// Refilling a second-level cache of 1.25 MiB, at 25 ns for each line.
    pub const MIGRATION_US: u32 = 500;

    /// A machine with the default times.
    pub fn new(big: u32, small: u32) -> Self {
        Self {
            big,
            small,
            window_ms: Self::WINDOW_MS,
            migration_us: Self::MIGRATION_US,
        }
    }

    /// Refuses a machine that cannot be.
    pub fn check_machine(&self) -> Result<()> {
        let (cores, max) = (self.big.saturating_add(self.small), Cpu::LIMIT);
        ensure!(
            (1..=max).contains(&cores),
            "big and small cores must add up to between 1 and {max}, not {cores}"
        );
        ensure!(self.window_ms > 0, "a window must take some time");
        Ok(())
    }

    /// Refuses at once what [`simulate`] would refuse for its size.
    pub fn check(&self, choice: &Choice, programs: &[&Trace]) -> Result<()> {
        self.check_machine()?;
        ensure!(
            !programs.is_empty() && programs.iter().all(|trace| !trace.is_empty()),
            "a workload needs a program, and a program a window"
        );
        let (ns, period_ns) = (self.expected_ns(programs), choice.step_ns() as f64);
        let windows = programs.iter().map(|trace| {
            let fastest_run_ns = self.run_ns(trace, |factor| factor.max(1.0));
            (ns + period_ns) / fastest_run_ns * trace.len() as f64
        });
        let steps = programs.len() as f64 * ns / period_ns;
        let steps = steps + windows.sum::<f64>() / WINDOWS_PER_STEP;
        ensure!(
            steps <= MAX_STEPS,
            "it would take {steps:.0} steps, and the limit is {MAX_STEPS}; use fewer programs, \
             shorter traces or windows, or a longer period_ms"
        );
        Ok(())
    }

    /// How long the workload lasts at most, if the cores are shared evenly and moves are free.
    fn expected_ns(&self, programs: &[&Trace]) -> f64 {
        let sharers = programs.len().div_ceil((self.big + self.small) as usize);
        let slowest_run_ns = |trace: &&Trace| self.run_ns(trace, |factor| factor.min(1.0));
        let longest_ns = programs.iter().map(slowest_run_ns).fold(0.0, f64::max);
        longest_ns * (RUNS * sharers as u64) as f64
    }

    /// The time of one run, given the speed in a window of each factor. That of a small core is 1.
    fn run_ns(&self, trace: &[Window], speed: fn(f64) -> f64) -> f64 {
        let factors = trace.iter().map(|window| window.factor);
        factors.map(|factor| self.window_ns() / speed(factor)).sum()
    }

    fn window_ns(&self) -> f64 {
        f64::from(self.window_ms) * 1e6
    }
}

/// How one program fared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Program {
    /// How many runs it finished.
    pub runs: u64,
    /// The time of a run alone on a small core, over their mean time.
    pub speedup: f64,
    /// Their mean time over that of a run alone on a big core.
    pub slowdown: f64,
    /// The part of the whole workload's time for which it had a big core.
    pub big_share: f64,
    /// How often it changed its type of core.
    pub migrations: u64,
}

/// How a workload fared.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// In the workload's order.
    #[serde(skip)]
    pub programs: Vec<Program>,
    /// Aggregate speedup: the sum of what their speedups exceed 1 by.
    pub asp: f64,
    /// The figures for their slowdowns.
    #[serde(flatten)]
    pub metrics: Metrics,
    /// Its simulated length.
    pub seconds: f64,
    /// One for each policy.
    #[serde(rename = "policies")]
    pub records: Vec<Record>,
    /// How often a program changed its type of core.
    pub migrations: u64,
}

/// Runs `programs`, one thread each, under `choice`.
pub fn simulate(choice: &Choice, setup: &Setup, programs: &[&Trace]) -> Result<Outcome> {
    simulate_named(choice, setup, programs, &[])
}

/// The same, where the policies know each program by its entry in `names`, if it has one.
pub fn simulate_named(
    choice: &Choice,
    setup: &Setup,
    programs: &[&Trace],
    names: &[String],
) -> Result<Outcome> {
    setup.check(choice, programs)?;
    let step_ns = choice.step_ns();
    let max_steps = 2.0 * MAX_STEPS / programs.len() as f64;
    let deadline_ns = (100.0 * setup.expected_ns(programs)).min(max_steps * step_ns as f64);
    let mut simulation = Simulation::start(*setup, programs, names, choice)?;
    while !simulation.step(step_ns)? {
        ensure!(
            (simulation.elapsed_ns as f64) < deadline_ns,
            "a program had not run {RUNS} times after {} simulated seconds; the policy starves \
             it, or migrations take all its time",
            simulation.elapsed_ns / 1_000_000_000
        );
    }

    let elapsed_ns = simulation.elapsed_ns as f64;
    let programs = Vec::from_iter(simulation.programs.iter().map(|progress| {
        let run_ns = progress.last_finish_ns as f64 / progress.runs as f64;
        Program {
            runs: progress.runs,
            speedup: setup.run_ns(progress.trace, |_| 1.0) / run_ns,
            slowdown: run_ns / setup.run_ns(progress.trace, |factor| factor),
            big_share: progress.big_time_ns / elapsed_ns,
            migrations: progress.migrations,
        }
    }));
    let slowdowns = Vec::from_iter(programs.iter().map(|program| program.slowdown));
    Ok(Outcome {
        asp: aggregate_speedup(programs.iter().map(|program| program.speedup)),
        metrics: Metrics::of(&slowdowns),
        migrations: programs.iter().map(|program| program.migrations).sum(),
        programs,
        seconds: elapsed_ns / 1e9,
        records: PolicyInstance::finish_all(simulation.policies),
    })
}
