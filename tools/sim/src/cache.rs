// SPDX-License-Identifier: GPL-2.0

//! Runs one workload on shared caches and memory, under one choice of policies, and scores it.

mod balancer;
mod counters;
mod machine;
mod noise;
mod simulation;

pub use machine::Machine;

use crate::{json, Choice, Record};
use anyhow::{ensure, Error, Result};
use corral_policy::{Allotment, Profile};
use corral_stats::metrics::Metrics;
use noise::Noise;
use serde::Serialize;
use simulation::Simulation;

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
    /// The machine for `programs`. Refuses at once what [`simulate`] would refuse for its size.
    pub fn machine(&self, choice: &Choice, programs: &[&Profile]) -> Result<Machine> {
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
    #[serde(flatten)]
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
            let settled = simulation.settle()?;
            let truth = machine.predict(programs, &simulation.assigned);
            let slowdowns = Vec::from_iter(truth.iter().map(|behaviour| behaviour.slowdown));
            Ok(simulation.finish(&slowdowns, Some(settled)))
        }
        Mode::Online { seconds } => {
            ensure!(seconds > 0, "an online run needs at least a second");
            let mut simulation = Simulation::start(machine, setup, programs, names, choice)?;
            let slowdowns = simulation.run(seconds)?;
            Ok(simulation.finish(&slowdowns, None))
        }
    }
}
