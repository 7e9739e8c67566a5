// SPDX-License-Identifier: GPL-2.0

//! Runs one workload on shared caches and memory, under one choice of policies, and scores it.

mod balancer;
mod counters;
mod machine;
mod noise;
mod simulation;

pub use machine::Machine;

use crate::{
    instance::{PolicyInstance, Record, TICK_NS},
    json, Choice,
};
use anyhow::{ensure, Error, Result};
use corral_policy::{Allotment, Profile};
use corral_stats::metrics::Metrics;
use noise::Noise;
use serde::Serialize;
use simulation::Simulation;
use std::iter::zip;

/// The time between offline decisions: the longest period, so no policy waits for the clock.
const ROUND_NS: u64 = 60_000_000_000;
/// A plan has settled once it has lasted this many rounds.
const QUIET_ROUNDS: u32 = 8;
const MAX_ROUNDS: u32 = 200;

/// What the policies know, and what is scored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "Option<u32>")]
pub enum Mode {
    /// They are told the curves and the peak bandwidth. The plan that they settle on is scored.
    Offline,
    /// They have only counters and monitors. The whole run is scored, learning included.
    Online {
        /// Its simulated length.
        seconds: u32,
    },
}

/// The seconds of an online run.
impl From<Mode> for Option<u32> {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Offline => None,
            Mode::Online { seconds } => Some(seconds),
        }
    }
}

/// The conditions of a simulation.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Setup {
    /// How many caches the programs are spread over.
    pub groups: u32,
    /// The bandwidth at which each group's memory saturates, in MB/s.
    #[serde(rename = "bandwidth_mbps")]
    pub peak_mbps: Option<u32>,
    /// Offline or online.
    #[serde(rename = "online_seconds")]
    pub mode: Mode,
    /// The largest error in each point of a curve, or online in each reading; below 100.
    pub noise_percent: f64,
    /// Decides the noise, and the choices of `random`.
    pub seed: u64,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            groups: 1,
            peak_mbps: None,
            mode: Mode::Offline,
            noise_percent: 0.0,
            seed: 0,
        }
    }
}

impl Setup {
    /// Refuses at once what [`simulate`] would refuse for its size.
    pub fn check(&self, choice: &Choice, programs: &[&Profile]) -> Result<()> {
        self.machine(choice, programs).map(drop)
    }

    fn machine(&self, choice: &Choice, programs: &[&Profile]) -> Result<Machine> {
        let machine = Machine::new(programs, self.groups, self.peak_mbps)?;
        for plugin in &choice.0 {
            (plugin.check_size)(&machine, programs.len())?;
        }
        Ok(machine)
    }
}

/// How one program fared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Program {
    /// Its group at the end, from 0.
    pub group: u32,
    /// Its mask and cap at the end.
    #[serde(flatten, with = "json::AllotmentDef")]
    pub allotment: Allotment,
    /// Its run time over that with the machine to itself.
    pub slowdown: f64,
}

/// How a workload fared.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// In the workload's order.
    #[serde(skip)]
    pub programs: Vec<Program>,
    /// The figures for their slowdowns.
    #[serde(flatten, with = "json::MetricsDef")]
    pub metrics: Metrics,
    /// How often a program changed its group.
    pub migrations: u64,
    /// Offline, whether the plan stopped changing. If not, the last one is scored.
    pub settled: Option<bool>,
    /// One for each policy.
    #[serde(rename = "policies")]
    pub records: Vec<Record>,
}

/// Runs `programs`, one thread each, under `choice`.
pub fn simulate(choice: &Choice, setup: &Setup, programs: &[&Profile]) -> Result<Outcome> {
    simulate_named(choice, setup, programs, &[])
}

/// The same, where the policies know each program by its entry in `names`, if it has one.
pub fn simulate_named(
    choice: &Choice,
    setup: &Setup,
    programs: &[&Profile],
    names: &[String],
) -> Result<Outcome> {
    let machine = setup.machine(choice, programs)?;
    match setup.mode {
        Mode::Offline => {
            // The policies run on blurred curves, so no exact reading gives the true ones away.
            let mut noise = Noise::new(setup.noise_percent, setup.seed);
            let seen = programs.iter().map(|profile| noise.blur_profile(profile));
            let seen: Vec<_> = seen.collect::<Result<_, _>>().map_err(Error::msg)?;
            let (seen, mut exact) = (Vec::from_iter(&seen), *setup);
            exact.noise_percent = 0.0;
            let mut simulation = Simulation::start(machine, &exact, &seen, names, choice)?;
            let settled = settle(&mut simulation)?;
            let truth = machine.predict(programs, &simulation.assigned);
            let slowdowns = Vec::from_iter(truth.iter().map(|behaviour| behaviour.slowdown));
            Ok(outcome(&machine, simulation, &slowdowns, Some(settled)))
        }
        Mode::Online { seconds } => {
            ensure!(seconds > 0, "an online run needs at least a second");
            let mut simulation = Simulation::start(machine, setup, programs, names, choice)?;
            let ticks = u64::from(seconds) * 1_000_000_000 / TICK_NS;
            let slowdowns = run(&mut simulation, ticks)?;
            Ok(outcome(&machine, simulation, &slowdowns, None))
        }
    }
}

/// Returns whether the plans stopped changing.
fn settle(simulation: &mut Simulation) -> Result<bool> {
    let state = |simulation: &Simulation| {
        let counters = simulation.counters.iter().flatten();
        let windows = Vec::from_iter(counters.map(|counters| counters.window));
        (simulation.assigned.clone(), windows)
    };
    let mut quiet_rounds = 0;
    for _ in 0..MAX_ROUNDS {
        let before = state(simulation);
        simulation.tick(ROUND_NS)?;
        let has_failed = simulation.policies.iter().any(|policy| policy.failures > 0);
        let is_quiet = state(simulation) == before && !has_failed;
        quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
        if quiet_rounds == QUIET_ROUNDS {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns each program's slowdown over the whole run.
fn run(simulation: &mut Simulation, ticks: u64) -> Result<Vec<f64>> {
    let mut progress = vec![0.0; simulation.assigned.len()];
    for _ in 0..ticks {
        simulation.tick(TICK_NS)?;
        for (progress, behaviour) in zip(&mut progress, &simulation.behaviours) {
            *progress += behaviour.slowdown.recip();
        }
    }
    Ok(progress.iter().map(|done| ticks as f64 / done).collect())
}

fn outcome(
    machine: &Machine,
    end: Simulation,
    slowdowns: &[f64],
    settled: Option<bool>,
) -> Outcome {
    let programs = zip(end.assigned, slowdowns).map(|(assignment, &slowdown)| Program {
        group: machine.group_of(assignment.cpu),
        allotment: assignment.allotment,
        slowdown,
    });
    Outcome {
        programs: programs.collect(),
        metrics: Metrics::of(slowdowns),
        migrations: end.migrations,
        settled,
        records: PolicyInstance::finish_all(end.policies),
    }
}
