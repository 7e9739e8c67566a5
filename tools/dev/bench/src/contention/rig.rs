// SPDX-License-Identifier: GPL-2.0

//! The modelled machine: the testbed, the plugins, and a load program for each CPU.

use super::mixes::Suite;
use super::variant::{Variant, PEAK_MBPS, TOLD_THE_PEAK};
use crate::loads::{read, Load, Loads, Runs};
use crate::plugin::{self, Echo, Plugin};
use anyhow::{ensure, Context, Result};
use corral_harness::launch::set_affinity;
use std::collections::{BTreeMap, BTreeSet};

pub const CACHES: usize = 2;
const CPUS_PER_CACHE: usize = 4;
const CPUS: usize = CACHES * CPUS_PER_CACHE;

pub struct Rig<'a> {
    suite: &'a Suite,
    echo: Echo,
    loads: Loads,
    plugins: Vec<Plugin>,
}

pub struct Outcome {
    pub programs: Vec<Runs>,
    pub seconds: f64,
    /// From one cache to another, whoever made them.
    pub migrations: u64,
    /// By pid, the cache and the mask at the end of each program that was seen on a CPU.
    pub places: BTreeMap<u32, (u32, u32)>,
}

impl<'a> Rig<'a> {
    /// Loads the testbed with the suite's profiles, and moves into a scratch folder.
    pub fn new(suite: &'a Suite, echo: Echo) -> Result<Self> {
        plugin::ensure_absent()?;
        let ways = format!("ways={}", suite.profiles.ways());
        let peak = format!("peak_mbps={PEAK_MBPS}");
        echo.run(&["modprobe", "corral_testbed", &ways, &peak])?;
        let caches = read("masks")?.lines().count();
        ensure!(
            caches == CACHES,
            "this needs {CACHES} caches, and has {caches}"
        );
        echo.run(&["corral-testbed", "profiles", suite.source.file()])?;
        Ok(Self {
            suite,
            echo,
            loads: Loads::new(CPUS)?,
            plugins: Vec::new(),
        })
    }

    /// Loads the plugins of `variant`, and gives them the programs.
    pub fn load(&mut self, variant: Variant) -> Result<()> {
        for name in variant.plugins() {
            if self.plugin(name).is_ok() {
                continue;
            }
            Echo::Off.write("plugin", "none")?;
            let plugin = Plugin::load(name, self.echo)?;
            if TOLD_THE_PEAK.contains(name) {
                plugin.set("peak_mbps", &PEAK_MBPS.to_string())?;
            }
            if self.plugins.is_empty() {
                self.echo.write("attach", &self.loads.rule())?;
            }
            self.plugins.push(plugin);
        }
        Echo::Off.write("plugin", "none")
    }

    pub fn set(&self, plugin: &str, parameter: &str, value: &str) -> Result<()> {
        self.plugin(plugin)?.set(parameter, value)
    }

    fn plugin(&self, name: &str) -> Result<&Plugin> {
        let plugin = self.plugins.iter().find(|it| it.name() == name);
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
        let caches = (0..CACHES).map(|it| it * CPUS_PER_CACHE..(it + 1) * CPUS_PER_CACHE);
        let seconds = self.loads.alone(&loads, &Vec::from_iter(caches))?;
        Ok(loads.iter().map(|it| it.0.into()).zip(seconds).collect())
    }

    /// Runs the programs `names` together, under plugins that know nothing of them yet.
    pub fn run(&self, variant: Variant, names: &[String]) -> Result<Outcome> {
        let loads = self.loads(names)?;
        for load in &loads {
            let command = load.program("--repeat").command.join(" ");
            self.echo.show(&format!("guest# {command} &"));
        }
        ensure!(read("pristine")? == "1", "a register was left changed");
        if variant != Variant::Stock {
            Echo::Off.write("plugin", &variant.plugins().join(" "))?;
        }
        let migrations = || anyhow::Ok(read("migrations")?.parse::<u64>()?);
        let before = migrations()?;
        let at_the_end = |seconds| Ok((seconds, migrations()? - before, places()?));
        let (programs, (seconds, migrations, places)) = self.loads.together(&loads, at_the_end)?;
        (variant.plugins().iter()).try_for_each(|name| self.plugin(name)?.ensure_running())?;
        Echo::Off.write("plugin", "none")?;
        Ok(Outcome {
            programs,
            seconds,
            migrations,
            places,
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
