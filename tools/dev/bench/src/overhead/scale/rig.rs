// SPDX-License-Identifier: GPL-2.0

//! The testbed, every plugin, and a crowd of tasks for them to manage.

use super::probe::Probe;
use crate::cgroup::Cgroup;
use crate::plugin::{self, Echo, Plugin};
use anyhow::{ensure, Context, Result};
use corral_sim::scale::policies;
use serde_json::Value;
use std::process::Command;
use std::{fs, thread};

const CPUS: usize = 8;
/// For pids and for threads. The defaults follow the memory and the CPUs, and are too low.
const MAX_TASKS: &str = "200000";
/// The same for all, since idle periods take time to emulate too.
pub const PERIOD_MS: &str = "100";

pub struct Rig {
    pub plugins: Vec<Plugin>,
}

impl Rig {
    pub fn new() -> Result<Self> {
        plugin::ensure_absent()?;
        let found = thread::available_parallelism()?.get();
        ensure!(found == CPUS, "this needs {CPUS} CPUs, and has {found}");
        for limit in ["pid_max", "threads-max"] {
            fs::write(format!("/proc/sys/kernel/{limit}"), MAX_TASKS)?;
        }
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
        })
    }
}

/// The tasks under `/crowd`, which end when this is dropped.
pub struct Crowd(Cgroup);

impl Crowd {
    pub fn new() -> Result<Self> {
        Cgroup::new("crowd").map(Self)
    }

    /// Adds tasks to that many `cgroups`; `workloads/crowd.c` has the kinds and their arguments.
    pub fn add(&self, kind: &str, cgroups: usize, arguments: &[&str]) -> Result<()> {
        Echo::Off.run(&[&["bench-crowd", kind, &cgroups.to_string()], arguments].concat())
    }

    /// The path of a cgroup, as a rule names it.
    pub fn path(&self, number: usize) -> String {
        format!("{}/{number}", self.0.path())
    }

    /// The file `cgroup.procs` of a cgroup.
    pub fn procs_file(&self, number: usize) -> String {
        format!("/sys/fs/cgroup{}/cgroup.procs", self.path(number))
    }

    /// The pid of the only process in a cgroup.
    pub fn process(&self, number: usize) -> Result<String> {
        Ok(fs::read_to_string(self.procs_file(number))?.trim().into())
    }
}

/// Returns once `plugin` alone is active, and has decided.
pub fn activate(plugin: &Plugin) -> Result<Probe<'_>> {
    let before: u64 = plugin.statistic("decisions")?.parse()?;
    Echo::Off.write("plugin", plugin.name())?;
    let probe = Probe::new(plugin)?;
    probe.after(before + 1).map(|_| probe)
}

pub fn managed_threads() -> Result<usize> {
    Ok(Echo::Off.read("managed")?.parse()?)
}

pub fn application_ids() -> Result<Vec<u64>> {
    let status = Command::new("corralctl")
        .args(["status", "--json"])
        .output();
    let status: Value = serde_json::from_slice(&status.context("cannot run corralctl")?.stdout)?;
    let applications = status["applications"].as_array().into_iter().flatten();
    Ok(applications.filter_map(|app| app["id"].as_u64()).collect())
}
