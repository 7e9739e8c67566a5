// SPDX-License-Identifier: GPL-2.0

//! Many applications for the plugins to manage.

use crate::system;
use anyhow::Result;
use corral_harness::cgroup::Cgroup;
use serde::Deserialize;
use std::{fs, process::Command};

/// The tasks under `/apps`, which end when this is dropped.
pub struct SyntheticApps(Cgroup);

impl SyntheticApps {
    pub fn new() -> Result<Self> {
        Cgroup::new("apps").map(Self)
    }

    /// Adds tasks to that many `cgroups`; `workloads/apps.c` has the kinds and their arguments.
    pub fn add(&self, kind: &str, cgroups: usize, arguments: &[&str]) -> Result<()> {
        system::run(&[&["bench-apps", kind, &cgroups.to_string()], arguments].concat())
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

pub fn application_ids() -> Result<Vec<u64>> {
    #[derive(Deserialize)]
    struct Status {
        applications: Vec<Application>,
    }

    #[derive(Deserialize)]
    struct Application {
        id: u64,
    }

    let status = system::output(Command::new("corralctl").args(["status", "--json"]))?;
    let status: Status = serde_json::from_slice(&status)?;
    Ok(status.applications.iter().map(|app| app.id).collect())
}
