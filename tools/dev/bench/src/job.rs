// SPDX-License-Identifier: GPL-2.0

//! The programs of the benchmarks, and how a variant starts them.

use crate::cgroup::Cgroup;
use anyhow::{ensure, Context, Result};
use corral_harness::launch::{self, Placement};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};

pub use launch::{Run, Running};

/// The preload chooses the wait policy. Baselines run both with and without this, or the plugin
/// would be credited with that.
pub const PASSIVE: (&str, &str) = ("OMP_WAIT_POLICY", "passive");

/// A command line and the name that its results go by.
#[derive(Clone, PartialEq)]
pub struct Program {
    pub name: &'static str,
    pub command: Vec<String>,
}

impl Program {
    /// A program whose arguments are separated by spaces.
    pub fn new(name: &'static str, command: &str) -> Self {
        let command = command.split(' ').map(String::from).collect();
        Self { name, command }
    }

    /// Several programs that a shell runs.
    pub fn script(name: &'static str, script: &str) -> Self {
        let command = ["sh", "-c", script].map(String::from).into();
        Self { name, command }
    }
}

/// A program as one variant of a benchmark starts it.
pub struct Job<'a> {
    pub program: &'a Program,
    pub cgroup: &'a Cgroup,
    /// Goes before the command, as `corralctl run --` does.
    pub launcher: &'static [&'static str],
    pub environment: &'static [(&'static str, &'static str)],
    pub omp_threads: Option<usize>,
    /// Does what `taskset` does, without charging a baseline for one more `exec`.
    pub cpus: Option<Range<usize>>,
    /// Whether a mix sets the cgroup's `cpu.idle`. At most one of its jobs may ask for that.
    pub idle: bool,
    /// Does what `chrt --idle` does.
    pub has_idle_policy: bool,
}

impl<'a> Job<'a> {
    /// The program as it is, on every CPU.
    pub fn new(program: &'a Program, cgroup: &'a Cgroup) -> Self {
        Self {
            program,
            cgroup,
            launcher: &[],
            environment: &[],
            omp_threads: None,
            cpus: None,
            idle: false,
            has_idle_policy: false,
        }
    }

    /// Runs the program to its end and discards the output, so that no timed run pays for what
    /// happens only once.
    pub fn warm_up(&self) -> Result<()> {
        self.start(Path::new("/dev/null"))?.finish().map(drop)
    }

    /// Returns once the program is in its cgroup.
    pub fn start(&self, output: &Path) -> Result<Running<'a>> {
        let is_accounted = self.cgroup.usage()?.waiting.is_some();
        ensure!(is_accounted, "run-queue waits need a kernel with PSI");
        let arguments = self.program.command.iter().map(String::as_str);
        let mut words = self.launcher.iter().copied().chain(arguments);
        let mut command = Command::new(words.next().context("the command is empty")?);
        command.args(words).stdin(Stdio::null()).env("LC_ALL", "C");
        command.envs(self.environment.iter().copied());
        if let Some(threads) = self.omp_threads {
            command.env("OMP_NUM_THREADS", threads.to_string());
        }
        command.stdout(File::create(output)?);
        let placement = Placement {
            cpus: self.cpus.clone().map(Vec::from_iter),
            has_idle_policy: self.has_idle_policy,
            user: None,
        };
        launch::start(self.program.name, command, self.cgroup, placement)
    }
}
