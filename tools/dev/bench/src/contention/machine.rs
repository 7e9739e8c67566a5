// SPDX-License-Identifier: GPL-2.0

//! The modelled machine: the testbed, the plugins, and a load program for each CPU.

use super::{mixes::Suite, Variant, PEAK_MBPS, TOLD_THE_PEAK};
use crate::plugin::{self, Plugin};
use crate::system;
use crate::testbed::{self, read, Load, LoadRunner, LoadRuns};
use anyhow::{ensure, Context, Result};
use corral_control::sysfs;
use corral_harness::launch::set_affinity;
use corral_stats::{mean, metrics::Metrics};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

pub const CACHES: usize = 2;
const CPUS_PER_CACHE: usize = 4;
const CPUS: usize = CACHES * CPUS_PER_CACHE;

pub struct Machine<'a> {
    suite: &'a Suite,
    runner: LoadRunner,
    plugins: Vec<Plugin>,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    wall_s: f64,
    pub unfairness: f64,
    pub stp: f64,
    /// From one cache to another, whoever made them.
    pub migrations_per_second: f64,
    /// In the order in which the programs were started.
    pub slowdowns: Vec<f64>,
    pub programs: Vec<LoadRuns>,
    /// By pid, the cache and the mask at the end of each program that was seen on a CPU.
    pub last_cache_and_mask: BTreeMap<u32, (u32, u32)>,
}

impl crate::trials::Outcome for Outcome {}

impl Outcome {
    pub fn new(slowdowns: Vec<f64>, wall_s: f64, migrations: u64) -> Self {
        let metrics = Metrics::of(&slowdowns);
        Self {
            wall_s,
            unfairness: metrics.unfairness,
            stp: metrics.stp,
            migrations_per_second: migrations as f64 / wall_s,
            slowdowns,
            ..Self::default()
        }
    }
}

impl<'a> Machine<'a> {
    /// Loads the testbed with the suite's profiles, and moves into a scratch folder.
    pub fn new(suite: &'a Suite) -> Result<Self> {
        system::ensure_stock_with_cpus(CPUS)?;
        let parameters = format!("ways={} peak_mbps={PEAK_MBPS}", suite.profiles.ways());
        testbed::load(&parameters, "profiles", suite.source.file())?;
        let found = read("masks")?.lines().count();
        ensure!(found == CACHES, "this needs {CACHES} caches, not {found}");
        Ok(Self {
            suite,
            runner: LoadRunner::new(CPUS)?,
            plugins: Vec::new(),
        })
    }

    /// Loads the plugins of `variant`, and gives them the programs.
    pub fn load(&mut self, variant: Variant) -> Result<()> {
        for name in variant.plugins() {
            if self.plugin(name).is_ok() {
                continue;
            }
            plugin::deactivate_all()?;
            let plugin = Plugin::load(name)?;
            if TOLD_THE_PEAK.contains(name) {
                plugin.set("peak_mbps", PEAK_MBPS)?;
            }
            if self.plugins.is_empty() {
                self.runner.attach()?;
            }
            self.plugins.push(plugin);
        }
        plugin::deactivate_all()
    }

    pub fn plugin(&self, name: &str) -> Result<&Plugin> {
        let plugin = self.plugins.iter().find(|plugin| plugin.name == name);
        plugin.with_context(|| format!("none of the variants has the plugin {name}"))
    }

    fn loads<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Result<Vec<Load<'n>>> {
        let load = |name: &'n String| Ok(Load(name, self.suite.instructions(name)?));
        names.into_iter().map(load).collect()
    }

    /// The seconds of a run of each program, with a cache and its memory to itself.
    pub fn alone<'n>(
        &self,
        names: impl Iterator<Item = &'n String>,
    ) -> Result<BTreeMap<String, f64>> {
        let loads = self.loads(BTreeSet::from_iter(names))?;
        let caches = (0..CACHES).map(|cache| cache * CPUS_PER_CACHE..(cache + 1) * CPUS_PER_CACHE);
        let seconds = self.runner.alone(&loads, &Vec::from_iter(caches))?;
        let names = loads.iter().map(|load| load.0.into());
        Ok(names.zip(seconds).collect())
    }

    /// Runs the programs `names` together, under plugins that know nothing of them yet.
    pub fn run(
        &self,
        variant: Variant,
        names: &[String],
        seconds_alone: impl Fn(&str) -> f64,
    ) -> Result<Outcome> {
        let loads = self.loads(names)?;
        ensure!(read("pristine")? == "1", "a register was left changed");
        if variant != Variant::Stock {
            sysfs::write("plugin", variant.plugins().join(" "))?;
        }
        let migrations = || anyhow::Ok(read("migrations")?.parse::<u64>()?);
        let before = migrations()?;
        let at_the_end = |seconds| Ok((seconds, migrations()? - before, places()?));
        let (programs, (seconds, migrations, places)) = self.runner.together(&loads, at_the_end)?;
        for name in variant.plugins() {
            self.plugin(name)?.ensure_running()?;
        }
        plugin::deactivate_all()?;
        let slowdown = |runs: &LoadRuns| mean(&runs.runs_s) / seconds_alone(&runs.name);
        let slowdowns = programs.iter().map(slowdown).collect();
        Ok(Outcome {
            programs,
            last_cache_and_mask: places,
            ..Outcome::new(slowdowns, seconds, migrations)
        })
    }
}

/// The cache and the mask of each running thread. The reader takes one's CPU, so it looks twice.
fn places() -> Result<BTreeMap<u32, (u32, u32)>> {
    let mut places = BTreeMap::new();
    for cpu in [0, CPUS - 1] {
        set_affinity(cpu..cpu + 1)?;
        for line in read("running")?.lines() {
            if let [thread, _, cache, mask, ..] = line.split(' ').collect::<Vec<_>>()[..] {
                let place = (cache.parse()?, u32::from_str_radix(mask, 16)?);
                places.insert(thread.parse()?, place);
            }
        }
    }
    set_affinity(0..CPUS)?;
    Ok(places)
}
