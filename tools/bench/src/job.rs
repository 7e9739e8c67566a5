// SPDX-License-Identifier: GPL-2.0

//! One program, how it is placed, and what a run of it measures.

use crate::cgroup::{Cgroup, Usage};
use anyhow::{bail, ensure, Context, Result};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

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
///
/// `cpus` and `idle_policy` do what `taskset` and `chrt -i 0` do, without charging
/// a baseline for one more `exec`.
pub struct Job<'a> {
    pub program: &'a Program,
    pub cgroup: &'a Cgroup,
    /// Goes before the command, as `corralctl run --` does.
    pub launcher: &'static [&'static str],
    pub environment: &'static [(&'static str, &'static str)],
    pub omp_threads: Option<usize>,
    pub cpus: Option<Range<usize>>,
    pub idle_policy: bool,
}

/// A job that has been started.
pub struct Running<'a> {
    job: &'a Job<'a>,
    child: Child,
    start: Instant,
    before: Usage,
    output: PathBuf,
}

/// A completed run. Times are in seconds.
pub struct Run {
    pub wall: f64,
    pub cpu: f64,
    pub waiting: f64,
    /// The file that holds its standard output.
    pub output: PathBuf,
}

impl From<&Run> for serde_json::Value {
    fn from(run: &Run) -> Self {
        serde_json::json!({ "wall_s": run.wall, "cpu_s": run.cpu, "waiting_s": run.waiting })
    }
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
            idle_policy: false,
        }
    }

    /// Returns once the program is in its cgroup.
    pub fn start(&self, output: &Path) -> Result<Running<'_>> {
        let mut command = self.command()?;
        command.stdout(File::create(output)?);
        let before = self.cgroup.usage()?;
        let start = Instant::now();
        let child = command.spawn();
        Ok(Running {
            job: self,
            child: child.with_context(|| format!("cannot start {:?}", command.get_program()))?,
            start,
            before,
            output: output.into(),
        })
    }

    fn command(&self) -> Result<Command> {
        let arguments = self.program.command.iter().map(String::as_str);
        let mut words = self.launcher.iter().copied().chain(arguments);
        let mut command = Command::new(words.next().context("the command is empty")?);
        command.args(words).stdin(Stdio::null()).env("LC_ALL", "C");
        command.envs(self.environment.iter().copied());
        if let Some(threads) = self.omp_threads {
            command.env("OMP_NUM_THREADS", threads.to_string());
        }

        let mut entrance = self.cgroup.entrance()?;
        let (cpus, idle_policy) = (self.cpus.clone(), self.idle_policy);
        let place = move || {
            cpus.clone().map_or(Ok(()), set_affinity)?;
            entrance.write_all(b"0")?;
            if idle_policy {
                set_idle_policy()?;
            }
            Ok(())
        };
        // SAFETY: `place` only makes system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(place) };
        Ok(command)
    }
}

impl Running<'_> {
    /// Waits for the program, and fails if it does.
    pub fn finish(mut self) -> Result<Run> {
        let status = self.child.wait()?;
        ensure!(status.success(), "{}: {status}", self.job.program.name);
        self.so_far()
    }

    /// What the program has had up to now.
    pub fn so_far(&self) -> Result<Run> {
        let wall = self.start.elapsed().as_secs_f64();
        let after = self.job.cgroup.usage()?;
        Ok(Run {
            wall,
            cpu: (after.cpu - self.before.cpu).as_secs_f64(),
            waiting: (after.waiting - self.before.waiting).as_secs_f64(),
            output: self.output.clone(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Fails if a program that is to run until it is killed has ended.
    pub fn ensure_alive(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} has ended: {status}", self.job.program.name),
            None => Ok(()),
        }
    }

    pub fn kill(mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }
}

/// Confines the calling thread.
pub fn set_affinity(cpus: Range<usize>) -> io::Result<()> {
    // SAFETY: A `cpu_set_t` is an array of integers, and all zeroes is the empty set.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    for cpu in cpus.take_while(|&cpu| cpu < libc::CPU_SETSIZE as usize) {
        // SAFETY: `cpu` is within the set.
        unsafe { libc::CPU_SET(cpu, &mut set) };
    }
    // SAFETY: The pointer and the size describe `set`.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(&set), &set) })
}

fn set_idle_policy() -> io::Result<()> {
    let parameters = libc::sched_param { sched_priority: 0 };
    // SAFETY: `parameters` outlives the call.
    check(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &parameters) })
}

fn check(result: libc::c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
