// SPDX-License-Identifier: GPL-2.0

//! A cgroup that accounts for one program, with all its threads and children.
//!
//! Unless [`Cgroup::while_idle`] is running, no controller is enabled, so being in one does not
//! change how a task is scheduled.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use walkdir::WalkDir;

/// The second is where systemd puts version 2 beside version 1.
const MOUNT_POINTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];

/// A cgroup, named by its path from the root, emptied and removed on drop.
pub struct Cgroup {
    name: String,
    directory: PathBuf,
}

/// What a cgroup's tasks have had so far.
#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu: Duration,
    /// Time with a task waiting on a run queue, averaged over the CPUs in use. Only a
    /// kernel with pressure stall information knows it.
    pub waiting: Option<Duration>,
}

impl Cgroup {
    pub fn new(name: &str) -> Result<Self> {
        let directory = mount_point()?.join(name);
        fs::create_dir(&directory).with_context(|| format!("cannot create the cgroup /{name}"))?;
        let name = name.into();
        Ok(Self { name, directory })
    }

    /// Empties and removes what a process that was killed has left of the cgroup `name`.
    pub fn remove_leftover(name: &str) -> Result<()> {
        let (directory, name) = (mount_point()?.join(name), name.into());
        drop(Self { name, directory });
        Ok(())
    }

    /// The path as `/sys/kernel/corral/attach` takes it.
    pub fn path(&self) -> String {
        format!("/{}", self.name)
    }

    pub fn usage(&self) -> Result<Usage> {
        Ok(Usage {
            cpu: self.microseconds("cpu.stat", "usage_usec ")?,
            waiting: self.microseconds("cpu.pressure", "total=").ok(),
        })
    }

    pub fn is_populated(&self) -> Result<bool> {
        Ok(self.read("cgroup.events")?.contains("populated 1"))
    }

    /// Kills every task, and returns when they have gone.
    pub fn kill(&self) -> Result<()> {
        fs::write(self.directory.join("cgroup.kill"), "1")
            .with_context(|| format!("cannot empty the cgroup {}", self.path()))?;
        while self.is_populated()? {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Sets `cpu.idle` for as long as `work` takes.
    ///
    /// That needs the parent's `cpu` controller, which is off afterwards whoever had enabled it.
    /// So this is for a machine of the caller's own.
    pub fn while_idle<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.write("../cgroup.subtree_control", "+cpu")?;
        let outcome = self.write("cpu.idle", "1").and_then(|()| work());
        let disabled = self.write("../cgroup.subtree_control", "-cpu");
        outcome.and_then(|value| disabled.map(|()| value))
    }

    /// Opens one of its files, for a child process to write.
    pub(crate) fn open_for_writing(&self, file: &str) -> Result<File> {
        let path = self.directory.join(file);
        let file = File::options().write(true).open(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    fn read(&self, file: &str) -> Result<String> {
        let path = self.directory.join(file);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Sets one of its files.
    pub fn write(&self, file: &str, value: &str) -> Result<()> {
        let path = self.directory.join(file);
        fs::write(&path, value)
            .with_context(|| format!("cannot write {value} to {}", path.display()))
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
        // A program may have made cgroups of its own.
        let entries = WalkDir::new(&self.directory)
            .contents_first(true)
            .into_iter();
        for entry in entries.flatten().filter(|entry| entry.file_type().is_dir()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

fn mount_point() -> Result<&'static Path> {
    let mut candidates = MOUNT_POINTS.into_iter().map(Path::new);
    let found = candidates.find(|path| path.join("cgroup.controllers").exists());
    found.context("cgroup v2 is not mounted; run: mount -t cgroup2 none /sys/fs/cgroup")
}
