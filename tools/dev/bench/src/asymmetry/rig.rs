// SPDX-License-Identifier: GPL-2.0

//! The modelled machine: the thesis's 8 big and 8 small cores.

use super::Variant;
use crate::loads::{Load, Loads, Runs};
use crate::plugin::{self, Echo, Plugin};
use anyhow::{ensure, Result};
use corral_stats::mean;

const BIG: usize = 8;
const CPUS: usize = 16;
/// A small core retires an instruction a cycle, so a window of a trace lasts 100 ms there.
const MHZ: u64 = 5000;
/// Three seconds on a small core.
const RUN: u64 = 3 * MHZ * 1_000_000;
/// Two seconds.
const TRAINING_RUN: u64 = 2 * MHZ * 1_000_000;
/// The load program pins one of them, and the models need eight.
const COUNTERS: u32 = 9;

pub(super) struct Rig {
    loads: Loads,
    aarr: Plugin,
    hsp: Plugin,
}

impl Rig {
    /// Loads the testbed and both plugins, and moves into a scratch folder.
    pub(super) fn new(traces: &str, settings: &[(String, String)]) -> Result<Self> {
        plugin::ensure_absent()?;
        let command = format!("modprobe corral_testbed big={BIG} mhz={MHZ} counters={COUNTERS}");
        Echo::Off.run(&Vec::from_iter(command.split(' ')))?;
        Echo::Off.run(&["corral-testbed", "traces", traces])?;
        let load = |name| {
            let plugin = Plugin::load(name, Echo::Off)?;
            Echo::Off.write("plugin", "none").map(|()| plugin)
        };
        let (aarr, hsp, loads) = (load("aarr")?, load("hsp")?, Loads::new(CPUS)?);
        (settings.iter()).try_for_each(|(name, value)| hsp.set(name, value))?;
        Echo::Off.write("attach", &loads.rule())?;
        Ok(Self { loads, aarr, hsp })
    }

    /// Gives `hsp` a model of the programs `names`.
    pub(super) fn train(&self, names: &[&str]) -> Result<()> {
        let command = |name| {
            Load(name, TRAINING_RUN)
                .program("--runs 1")
                .command
                .join(" ")
        };
        let commands = Vec::from_iter(names.iter().copied().map(command));
        let mut words = vec!["corralctl", "train", "--load"];
        words.extend(commands.iter().map(String::as_str));
        Echo::Off.run(&words)
    }

    /// The seconds of a run, which the testbed makes the same for every program.
    pub(super) fn on_a_small_core(&self, names: &[&str]) -> Result<f64> {
        let loads = Vec::from_iter(names.iter().map(|name| Load(name, RUN)));
        let small = Vec::from_iter((BIG..CPUS).map(|cpu| cpu..cpu + 1));
        Ok(mean(&self.loads.alone(&loads, &small)?))
    }

    /// Runs the programs `names` together, under a plugin that knows nothing of them yet. Also
    /// returns how many threads that moved each second.
    pub(super) fn run(&self, variant: Variant, names: &[String]) -> Result<(Vec<Runs>, f64)> {
        let plugin = match variant.estimator() {
            Some(estimator) => self.hsp.set("estimator", estimator).map(|()| &self.hsp)?,
            None => &self.aarr,
        };
        Echo::Off.write("plugin", plugin.name())?;
        let loads = Vec::from_iter(names.iter().map(|name| Load(name, RUN)));
        let moves = |seconds| Ok(plugin.statistic("moves")?.parse::<f64>()? / seconds);
        let outcome = self.loads.together(&loads, moves)?;
        plugin.ensure_running()?;
        if let Some(chosen) = variant.estimator() {
            let used = plugin.statistic("estimator")?;
            ensure!(used == chosen, "the estimator was {used}");
        }
        Echo::Off.write("plugin", "none")?;
        Ok(outcome)
    }
}
