// SPDX-License-Identifier: GPL-2.0

//! A cgroup that accounts for one program, with all its threads and children.
//!
//! No controller is enabled, so being in one does not change how a task is scheduled.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// A cgroup, named by its path from the root, emptied and removed on drop.
pub struct Cgroup {
    name: String,
}

/// What a cgroup's tasks have had so far.
#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu: Duration,
    /// Time with a task waiting on a run queue, averaged over the CPUs in use.
    pub waiting: Duration,
}

impl Cgroup {
    pub fn new(name: &str) -> Result<Self> {
        fs::create_dir(format!("{MOUNT_POINT}/{name}"))
            .with_context(|| format!("cannot create the cgroup /{name}"))?;
        Ok(Self { name: name.into() })
    }

    /// The path as `/sys/kernel/corral/attach` takes it.
    pub fn path(&self) -> String {
        format!("/{}", self.name)
    }

    /// A file to which a process writes `0` to move itself in.
    pub fn entrance(&self) -> Result<File> {
        let path = self.file("cgroup.procs");
        let file = File::options().write(true).open(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn usage(&self) -> Result<Usage> {
        Ok(Usage {
            cpu: self.microseconds("cpu.stat", "usage_usec ")?,
            waiting: self.microseconds("cpu.pressure", "total=")?,
        })
    }

    pub fn threads(&self) -> Result<Vec<u32>> {
        let list = self.read("cgroup.threads")?;
        list.lines().map(|tid| Ok(tid.parse()?)).collect()
    }

    /// Kills every task, and returns when they have gone.
    pub fn kill(&self) -> Result<()> {
        fs::write(self.file("cgroup.kill"), "1")
            .with_context(|| format!("cannot empty the cgroup {}", self.path()))?;
        while self.read("cgroup.events")?.contains("populated 1") {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn file(&self, file: &str) -> PathBuf {
        [MOUNT_POINT, &self.name, file].iter().collect()
    }

    fn read(&self, file: &str) -> Result<String> {
        let path = self.file(file);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// The number after the first `key` in `file`.
    fn microseconds(&self, file: &str, key: &str) -> Result<Duration> {
        self.read(file)?
            .split_once(key)
            .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok())
            .map(Duration::from_micros)
            .with_context(|| format!("{file} has no {key}"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A leftover is reported by the next attempt to create it.
        let _ = self.kill();
        let _ = fs::remove_dir(self.file(""));
    }
}
