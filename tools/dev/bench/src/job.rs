// SPDX-License-Identifier: GPL-2.0

//! How a variant starts a program.

use crate::programs::Program;
use anyhow::{ensure, Context, Result};
use corral_harness::cgroup::Cgroup;
use corral_harness::launch::{self, Placement, Running};
use std::process::{Command, Stdio};
use std::{fs::File, ops::Range, path::Path};

/// The preload chooses the wait policy. Baselines run both with and without this, or the plugin
/// would be credited with that.
pub const PASSIVE: (&str, &str) = ("OMP_WAIT_POLICY", "passive");

/// The launcher that attaches a program and gives it the preload.
pub const CORRALCTL_RUN: &[&str] = &["corralctl", "run", "--"];

/// Has `launcher` start a program that does nothing, so that no timed run pays for the first
/// attach, or for reading the launcher.
pub fn warm_up_launcher(launcher: &'static [&'static str], cgroup: &Cgroup) -> Result<()> {
    let nothing = Program::new("true", "true");
    let mut job = Job::new(&nothing, cgroup);
    job.launcher = launcher;
    job.warm_up()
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
        self.start("/dev/null")?.finish().map(drop)
    }

    /// Returns once the program is in its cgroup.
    pub fn start(&self, output: impl AsRef<Path>) -> Result<Running<'a>> {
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
