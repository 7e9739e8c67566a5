// SPDX-License-Identifier: GPL-2.0

//! The modelled machine: the thesis's 8 big and 8 small cores.

use super::Variant;
use crate::plugin::{self, Plugin};
use crate::system;
use crate::testbed::{self, Load, LoadRunner, LoadRuns};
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

pub struct Machine {
    runner: LoadRunner,
    aarr: Plugin,
    hsp: Plugin,
}

impl Machine {
    /// Loads the testbed and both plugins, and moves into a scratch folder.
    pub fn new(traces: &str, settings: &[(String, String)]) -> Result<Self> {
        system::ensure_stock_with_cpus(CPUS)?;
        let parameters = format!("big={BIG} mhz={MHZ} counters={COUNTERS}");
        testbed::load(&parameters, "traces", traces)?;
        let aarr = Plugin::load("aarr")?;
        plugin::deactivate_all()?;
        let hsp = Plugin::load("hsp")?;
        plugin::deactivate_all()?;
        let (runner, hsp) = (LoadRunner::new(CPUS)?, hsp.with_settings(settings)?);
        runner.attach()?;
        Ok(Self { runner, aarr, hsp })
    }

    /// Gives `hsp` a model of the programs `names`.
    pub fn train(&self, names: &[&str]) -> Result<()> {
        let command = |name| Load(name, TRAINING_RUN).command("--runs 1");
        let commands = Vec::from_iter(names.iter().copied().map(command));
        let mut words = vec!["corralctl", "train", "--load"];
        words.extend(commands.iter().map(String::as_str));
        system::run(&words)
    }

    /// The seconds of a run, which the testbed makes the same for every program.
    pub fn on_a_small_core(&self, names: &[&str]) -> Result<f64> {
        let loads = Vec::from_iter(names.iter().map(|name| Load(name, RUN)));
        let small = Vec::from_iter((BIG..CPUS).map(|cpu| cpu..cpu + 1));
        Ok(mean(&self.runner.alone(&loads, &small)?))
    }

    /// Runs the programs `names` together, under a plugin that knows nothing of them yet. Also
    /// returns how many threads that moved each second.
    pub fn run(&self, variant: Variant, names: &[String]) -> Result<(Vec<LoadRuns>, f64)> {
        let plugin = match variant.estimator() {
            Some(estimator) => self.hsp.set("estimator", estimator).map(|()| &self.hsp)?,
            None => &self.aarr,
        };
        system::write("plugin", plugin.name)?;
        let loads = Vec::from_iter(names.iter().map(|name| Load(name, RUN)));
        let moves = |seconds| Ok(plugin.statistic::<f64>("moves")? / seconds);
        let outcome = self.runner.together(&loads, moves)?;
        plugin.ensure_running()?;
        if let Some(chosen) = variant.estimator() {
            let used: String = plugin.statistic("estimator")?;
            ensure!(used == chosen, "the estimator was {used}");
        }
        plugin::deactivate_all()?;
        Ok(outcome)
    }
}
