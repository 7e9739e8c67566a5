// SPDX-License-Identifier: GPL-2.0

//! The testbed, every plugin, and a crowd of tasks for them to manage.

use super::probe::Probe;
use crate::cgroup::Cgroup;
use crate::plugin::{self, Echo, Plugin};
use anyhow::{ensure, Context, Result};
use corral_sim::scale::policies;
use serde_json::{Map, Value};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

/// As in `workloads/crowd.c`.
const TASKS_PER_CGROUP: usize = 50;
const PROFILES: [&str; 4] = ["cache_cliff", "stream_copy", "light_compute", "cache_knee2"];
const RULE: &str = "/crowd/*";
const CPUS: usize = 8;
/// The same for all, since idle periods take time to emulate too.
const PERIOD_MS: &str = "100";
/// The first decisions allocate the policy's state.
const WARM_UP_DECISIONS: u64 = 2;

/// What the tasks of a crowd are.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Each cgroup has one process, and is an application.
    Threads,
    /// Each task is a process, and under `scope=all` an application.
    Processes,
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::Threads => "threads",
            Self::Processes => "processes",
        }
    }

    fn set_managed(self, is_managed: bool) -> Result<()> {
        match (self, is_managed) {
            (Self::Threads, true) => Echo::Off.write("attach", RULE),
            (Self::Threads, false) => Echo::Off.write("detach", RULE),
            (Self::Processes, true) => Echo::Off.write("scope", "all"),
            (Self::Processes, false) => Echo::Off.write("scope", "attached"),
        }
    }
}

/// What one plugin did with one crowd.
pub struct Cost {
    pub instructions_per_decision: f64,
    /// Over what the kernel held with the plugin active and nothing attached.
    pub bytes_per_thread: f64,
    /// Its files under `stats/`.
    pub statistics: Map<String, Value>,
}

pub struct Rig {
    pub plugins: Vec<Plugin>,
    cgroup: Cgroup,
    shape: Shape,
    tasks: usize,
}

impl Rig {
    pub fn new() -> Result<Self> {
        plugin::ensure_absent()?;
        let found = thread::available_parallelism()?.get();
        ensure!(found == CPUS, "this needs {CPUS} CPUs, and has {found}");
        Echo::Off.run(&["modprobe", "corral_testbed", "big=2"])?;
        let profiles = "samples/profiles/synthetic.csv";
        Echo::Off.run(&["corral-testbed", "profiles", profiles])?;
        let load = |(name, _)| {
            let plugin = Plugin::load(name, Echo::Off)?;
            plugin.set("period_ms", PERIOD_MS)?;
            Echo::Off.write("plugin", "none").map(|()| plugin)
        };
        Ok(Self {
            plugins: policies().into_iter().map(load).collect::<Result<_>>()?,
            cgroup: Cgroup::new("crowd")?,
            shape: Shape::Threads,
            tasks: 0,
        })
    }

    /// Lets the crowd grow to that many `tasks`.
    pub fn populate(&mut self, shape: Shape, tasks: usize) -> Result<()> {
        if shape != self.shape {
            self.cgroup.kill()?;
            self.tasks = 0;
        }
        let [first, end] = [self.tasks, tasks].map(|it| (it / TASKS_PER_CGROUP).to_string());
        let command = ["bench-crowd", shape.name(), &first, &end];
        Echo::Off.run(&[&command[..], &PROFILES].concat())?;
        (self.shape, self.tasks) = (shape, tasks);
        Ok(())
    }

    /// Gives each plugin in turn the crowd, for at least that many `decisions`.
    pub fn measure(&self, decisions: u64) -> Result<Vec<Cost>> {
        // What has ended is freed after a grace period.
        thread::sleep(Duration::from_secs(2));
        let unattached = |plugin| Ok(activate(plugin)?.after(0)?.bytes);
        let unattached = self.plugins.iter().map(unattached);
        let unattached = unattached.collect::<Result<Vec<_>>>()?;
        Echo::Off.write("plugin", "none")?;

        self.shape.set_managed(true)?;
        let (subject, managed) = census()?;
        ensure!(managed >= self.tasks, "only {managed} threads are managed");
        let cost = |(plugin, unattached): (&Plugin, u64)| {
            if ["profiler", "recorder"].contains(&plugin.name()) {
                plugin.set("application", &subject.to_string())?;
            }
            let probe = activate(plugin)?;
            let first = probe.after(probe.decisions()? + WARM_UP_DECISIONS)?;
            let last = probe.after(first.decisions + decisions)?;
            Ok(Cost {
                instructions_per_decision: (last.instructions - first.instructions) as f64
                    / (last.decisions - first.decisions) as f64,
                bytes_per_thread: (last.bytes as f64 - unattached as f64) / managed as f64,
                statistics: statistics(plugin)?,
            })
        };
        let costs = self.plugins.iter().zip(unattached).map(cost);
        let costs = costs.collect::<Result<_>>()?;
        Echo::Off.write("plugin", "none")?;
        self.shape.set_managed(false)?;
        Ok(costs)
    }
}

/// Returns once `plugin` alone is active, and has decided.
fn activate(plugin: &Plugin) -> Result<Probe<'_>> {
    let before: u64 = plugin.statistic("decisions")?.parse()?;
    Echo::Off.write("plugin", plugin.name())?;
    let probe = Probe::new(plugin)?;
    probe.after(before + 1).map(|_| probe)
}

/// The id of some application of the crowd, and the number of managed threads.
fn census() -> Result<(u64, usize)> {
    let status = Command::new("corralctl")
        .args(["status", "--json"])
        .output();
    let status: Value = serde_json::from_slice(&status.context("cannot run corralctl")?.stdout)?;
    let mut applications = status["applications"].as_array().into_iter().flatten();
    let subject =
        applications.find(|it| it["name"].as_str().is_some_and(|it| it.contains("crowd")));
    let subject = subject.and_then(|it| it["id"].as_u64());
    let managed = fs::read_to_string("/sys/kernel/corral/managed")?;
    Ok((
        subject.context("the crowd is not attached")?,
        managed.trim().parse()?,
    ))
}

fn statistics(plugin: &Plugin) -> Result<Map<String, Value>> {
    let mut statistics = Map::new();
    let folder = format!("/sys/kernel/corral/plugins/{}/stats", plugin.name());
    for file in fs::read_dir(folder)? {
        let name = file?.file_name().to_string_lossy().into_owned();
        if let Ok(number) = plugin.statistic(&name)?.parse::<u64>() {
            statistics.insert(name, number.into());
        }
    }
    Ok(statistics)
}
