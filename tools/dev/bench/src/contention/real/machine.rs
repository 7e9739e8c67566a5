// SPDX-License-Identifier: GPL-2.0

//! `cache8` with the testbed, the plugins and the programs' inputs.

use super::programs;
use crate::contention::plugins::{Activity, Plugins};
use crate::contention::{comparison::Score, Variant};
use crate::figures::row;
use crate::mix::{Cgroups, MixRuns, Runner};
use crate::programs::{find, Program};
use crate::{inputs, job::Job, system};
use anyhow::{ensure, Context, Result};
use corral::{Allotment, Device};
use corral_harness::launch::Running;
use corral_harness::mix::{Tally, FULL_RUNS};
use serde::Serialize;
use std::{borrow::Borrow, collections::BTreeMap, env, fs, time::Instant};

const CPUS: usize = 8;
const CACHE_AWARE_BALANCING: &str = "/sys/kernel/debug/sched/llc_balancing/enabled";

pub struct Machine {
    programs: Vec<Program>,
    cgroups: Cgroups,
    runner: Runner,
    pub plugins: Plugins,
}

#[derive(Serialize)]
pub struct Outcome {
    wall_s: f64,
    #[serde(flatten)]
    score: Score,
    /// These lists are in the order in which the programs were started.
    slowdowns: Vec<f64>,
    #[serde(flatten)]
    runs: MixRuns,
    /// Empty under stock Linux.
    last_treatments: Vec<Treatment>,
    plugins: Vec<Activity>,
}

/// What a plugin has made of an application.
#[derive(Serialize)]
struct Treatment {
    class: Option<String>,
    /// The CPUs that it is confined to.
    cpus: Option<String>,
    /// Each as `CACHE:MASK`, or `CACHE:MASK@MBPS` with a cap.
    allotments: Vec<String>,
    moves: u64,
}

impl Borrow<Score> for Outcome {
    fn borrow(&self) -> &Score {
        &self.score
    }
}

impl crate::trials::Outcome for Outcome {
    fn headline(&self) -> String {
        let mut rows = Vec::new();
        for (index, slowdown) in self.slowdowns.iter().enumerate() {
            let mut row = row!["", self.runs.programs[index].name, format!("{slowdown:.3}")];
            let waiting = self.runs.summary(index).waiting * 100.0;
            row.push(format!("waiting {waiting:.0}%"));
            if let Some(treatment) = self.last_treatments.get(index) {
                row.extend(row![
                    treatment.class.as_deref().unwrap_or("no class"),
                    format!("cpus {}", treatment.cpus.as_deref().unwrap_or("all")),
                    format!("moves {}", treatment.moves),
                    treatment.allotments.join(" "),
                ]);
            }
            rows.push(row);
        }
        rows.sort();
        let (score, table) = (self.score.headline(), corral_io::table(rows));
        let mut text = format!("{score}  wall_s {:.3}\n{}", self.wall_s, table.trim_end());
        text.extend(self.plugins.iter().map(|plugin| format!("\n  {plugin}")));
        text
    }
}

impl Machine {
    /// Loads the testbed, and moves into a scratch folder with the inputs.
    pub fn new() -> Result<Self> {
        system::ensure_stock_with_cpus(CPUS)?;
        let balancing = fs::read_to_string(CACHE_AWARE_BALANCING);
        let balancing =
            balancing.with_context(|| format!("cannot read {CACHE_AWARE_BALANCING}"))?;
        ensure!(balancing.trim() == "1", "cache-aware balancing is off");
        system::modprobe("corral_testbed")?;

        inputs::enter_scratch_folder()?;
        // The inputs are then equally near to both sockets.
        system::run(&[
            "mount",
            "-t",
            "tmpfs",
            "-o",
            "mpol=interleave",
            "inputs",
            ".",
        ])?;
        env::set_current_dir(env::current_dir()?)?;
        programs::write_inputs()?;
        Ok(Self {
            programs: programs::all(),
            cgroups: Cgroups::new(CPUS)?,
            runner: Runner::default(),
            plugins: Plugins::default(),
        })
    }

    /// Brings a program's files into the guest's memory.
    pub fn warm_up(&mut self, name: &str) -> Result<()> {
        self.once(name).map(drop)
    }

    /// The seconds of one run of a program, with nothing beside it.
    pub fn once(&mut self, name: &str) -> Result<f64> {
        let job = Job::new(find(&self.programs, name), &self.cgroups.each[0]);
        Ok(self.runner.together(&[job], 1)?.seconds(0))
    }

    /// The same for a program that has not run yet.
    pub fn alone(&mut self, name: &str) -> Result<f64> {
        self.warm_up(name)?;
        self.once(name)
    }

    /// Runs the programs `names` together, under plugins that know nothing of them yet.
    pub fn run(
        &mut self,
        variant: Variant,
        names: &[&str],
        alone_s: &BTreeMap<&str, f64>,
    ) -> Result<Outcome> {
        let job = |(name, cgroup): (&&str, _)| Job::new(find(&self.programs, name), cgroup);
        let jobs = Vec::from_iter(names.iter().zip(&self.cgroups.each).map(job));
        // An application ends with its last process. A sleeper keeps it between two runs, as the
        // shell of a job's script would.
        let sleeper = Program::new("sleep", "sleep infinity");
        let cgroups = self.cgroups.each.iter().take(jobs.len());
        let sleepers = cgroups.map(|cgroup| Job::new(&sleeper, cgroup).start("/dev/null"));
        let sleepers = sleepers.collect::<Result<Vec<_>>>()?;

        let (mut last_treatments, mut wall_s) = (Vec::new(), 0.0);
        let (runs, plugins) = self.plugins.run(variant, &self.cgroups, || {
            let begin = Instant::now();
            self.runner.watching(&jobs, FULL_RUNS, |tally: &Tally| {
                wall_s = begin.elapsed().as_secs_f64();
                let is_near_the_end = tally.runs.iter().all(|runs| runs.len() + 1 >= FULL_RUNS);
                if variant != Variant::Stock && is_near_the_end {
                    last_treatments = treatments(&jobs)?;
                }
                Ok(())
            })
        })?;
        sleepers.into_iter().try_for_each(Running::kill)?;

        let slowdown = |(index, name)| runs.seconds(index) / alone_s[name];
        let slowdowns = Vec::from_iter(names.iter().copied().enumerate().map(slowdown));
        Ok(Outcome {
            wall_s,
            score: Score::of(&slowdowns),
            slowdowns,
            runs,
            last_treatments,
            plugins,
        })
    }
}

fn treatments(jobs: &[Job<'_>]) -> Result<Vec<Treatment>> {
    let device = Device::open()?;
    let applications = device.applications()?;
    let treatment = |job: &Job<'_>| {
        let path = job.cgroup.path();
        let application = applications.iter().find(|listed| listed.name == *path);
        let application = application.with_context(|| format!("{path} is not managed"))?;
        let details = device.details(application.id)?;
        Ok(Treatment {
            class: details.class,
            cpus: application.confined.then(|| application.cpus.to_string()),
            allotments: details.allotments.iter().map(describe).collect(),
            moves: details.moves,
        })
    };
    jobs.iter().map(treatment).collect()
}

fn describe(allotment: &Allotment) -> String {
    let cap = allotment.cap_mbps.map(|mbps| format!("@{mbps}"));
    let (cache, mask, cap) = (allotment.cache, allotment.mask, cap.unwrap_or_default());
    format!("{cache}:{mask:011b}{cap}")
}
