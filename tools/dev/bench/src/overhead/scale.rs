// SPDX-License-Identifier: GPL-2.0

//! How decisions and memory grow with the threads, with every plugin on the testbed.

mod apps;
mod changes;
mod probe;
mod sleepers;

use crate::plugin::{self, Plugin};
use crate::{figures::Figures, results::ResultsFolder, system, testbed};
use anyhow::Result;
use serde::Serialize;
use std::{collections::BTreeMap, fs};

const CPUS: usize = 8;
/// For pids and for threads. The defaults follow the memory and the CPUs, and are too low.
const MAX_TASKS: &str = "200000";
/// The same for all, since idle periods take time to emulate too.
const PERIOD_MS: u32 = 100;

#[derive(Serialize)]
struct Runs {
    version: u32,
    evidence: &'static str,
    changes: BTreeMap<&'static str, Vec<f64>>,
    runs: Vec<sleepers::Cost>,
}

pub fn run(results: &ResultsFolder) -> Result<Figures> {
    system::ensure_stock_with_cpus(CPUS)?;
    for limit in ["pid_max", "threads-max"] {
        fs::write(format!("/proc/sys/kernel/{limit}"), MAX_TASKS)?;
    }
    testbed::load("big=2", "profiles", "samples/profiles/synthetic.csv")?;
    let (mut plugins, mut figures) = (Vec::new(), Figures::default());
    for (name, _) in corral_synthetic::scale::policies() {
        let plugin = Plugin::load(name)?;
        plugin.set("period_ms", PERIOD_MS)?;
        plugin::deactivate_all()?;
        plugins.push(plugin);
    }
    let runs = Runs {
        version: 2,
        evidence: "measured",
        changes: changes::run(&mut figures)?,
        runs: sleepers::run(&plugins, !results.is_given(), &mut figures)?,
    };
    println!("\nMeasured, with the testbed for counters, caches and types of core.");
    results.save_runs("overhead-scale", &runs)?;
    Ok(figures)
}
