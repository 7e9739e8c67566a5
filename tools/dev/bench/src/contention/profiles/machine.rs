// SPDX-License-Identifier: GPL-2.0

//! The modelled machine: the testbed, the plugins, and a load program for each CPU.

use super::mixes::{Suite, CACHES};
use super::TOLD_THE_PEAK;
use crate::contention::plugins::{Activity, Plugins};
use crate::contention::{comparison::Score, Variant};
use crate::system;
use crate::testbed::{self, read, Load, LoadRunner, LoadRuns};
use anyhow::{ensure, Result};
use corral_harness::launch::set_affinity;
use corral_stats::mean;
use serde::Serialize;
use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

pub struct Machine<'a> {
    suite: &'a Suite,
    runner: LoadRunner,
    pub(super) plugins: Plugins,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    wall_s: f64,
    #[serde(flatten)]
    pub score: Score,
    /// From one cache to another, whoever made them.
    pub migrations_per_second: f64,
    /// In the order in which the programs were started.
    pub slowdowns: Vec<f64>,
    pub programs: Vec<LoadRuns>,
    /// By pid, the cache and the mask at the end of each program that was seen on a CPU.
    pub last_cache_and_mask: BTreeMap<u32, (u32, u32)>,
    plugins: Vec<Activity>,
}

impl Borrow<Score> for Outcome {
    fn borrow(&self) -> &Score {
        &self.score
    }
}

impl crate::trials::Outcome for Outcome {
    fn headline(&self) -> String {
        let (wall_s, migrations) = (self.wall_s, self.migrations_per_second);
        let mut text = self.score.headline();
        text += &format!("  wall_s {wall_s:.3}  migrations_per_second {migrations:.3}");
        text.extend(self.plugins.iter().map(|plugin| format!("\n  {plugin}")));
        text
    }
}

impl Outcome {
    pub fn new(slowdowns: Vec<f64>, wall_s: f64, migrations: u64) -> Self {
        Self {
            wall_s,
            score: Score::of(&slowdowns),
            migrations_per_second: migrations as f64 / wall_s,
            slowdowns,
            ..Self::default()
        }
    }
}

impl<'a> Machine<'a> {
    /// Loads the testbed with the suite's profiles, and moves into a scratch folder.
    pub fn new(suite: &'a Suite) -> Result<Self> {
        system::ensure_stock_with_cpus(suite.scale.cpus())?;
        let (ways, peak_mbps) = (suite.profiles.ways(), suite.scale.peak_mbps());
        let parameters = format!("ways={ways} peak_mbps={peak_mbps}");
        testbed::load(&parameters, "profiles", suite.source.file())?;
        let found = read("masks")?.lines().count();
        ensure!(found == CACHES, "this needs {CACHES} caches, not {found}");
        Ok(Self {
            suite,
            runner: LoadRunner::new(suite.scale.cpus())?,
            plugins: Plugins::default(),
        })
    }

    /// Loads the plugins of `variant`.
    pub fn load(&mut self, variant: Variant) -> Result<()> {
        self.plugins.load(variant)?;
        for name in variant.plugins() {
            if TOLD_THE_PEAK.contains(name) {
                let peak_mbps = self.suite.scale.peak_mbps();
                self.plugins.get(name)?.set("peak_mbps", peak_mbps)?;
            }
        }
        Ok(())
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
        let size = self.suite.scale.cpus_per_cache;
        let caches = (0..CACHES).map(|cache| cache * size..(cache + 1) * size);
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
        let migrations = || anyhow::Ok(read("migrations")?.parse::<u64>()?);
        let before = migrations()?;
        let cpus = self.suite.scale.cpus();
        let at_the_end = |seconds| Ok((seconds, migrations()? - before, places(cpus)?));
        let work = || self.runner.together(&loads, at_the_end);
        let (runs, plugins) = self.plugins.run(variant, &self.runner.cgroups, work)?;
        let (programs, (seconds, migrations, places)) = runs;
        let slowdown = |runs: &LoadRuns| mean(&runs.runs_s) / seconds_alone(&runs.name);
        let slowdowns = programs.iter().map(slowdown).collect();
        Ok(Outcome {
            programs,
            last_cache_and_mask: places,
            plugins,
            ..Outcome::new(slowdowns, seconds, migrations)
        })
    }
}

/// The cache and the mask of each running thread. The reader takes one's CPU, so it looks twice.
fn places(cpus: usize) -> Result<BTreeMap<u32, (u32, u32)>> {
    let mut places = BTreeMap::new();
    for cpu in [0, cpus - 1] {
        set_affinity(cpu..cpu + 1)?;
        for line in read("running")?.lines() {
            if let [thread, _, cache, mask, ..] = line.split(' ').collect::<Vec<_>>()[..] {
                let place = (cache.parse()?, u32::from_str_radix(mask, 16)?);
                places.insert(thread.parse()?, place);
            }
        }
    }
    set_affinity(0..cpus)?;
    Ok(places)
}
