// SPDX-License-Identifier: GPL-2.0

//! Starts one program in its cgroup, and measures the run.

use crate::account::Credentials;
use crate::cgroup::{Cgroup, Usage};
use anyhow::{bail, ensure, Context, Result};
use rustix::process::{kill_process_group, waitid, Pid, Signal, WaitId, WaitIdOptions};
use rustix::thread::{sched_setaffinity, CpuSet};
use serde::Serialize;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Instant;

pub(crate) const SHELL: &str = "/bin/sh";

/// A shell script that succeeds if `execvp` would find `$1`.
pub const IS_EXECUTABLE: &str = r#"
    case $1 in */*) test -f "$1" && test -x "$1"; exit; esac
    set -f; IFS=:
    for directory in $PATH; do
        test -f "${directory:-.}/$1" && test -x "${directory:-.}/$1" && exit
    done
    exit 1"#;

/// What `taskset`, `chrt --idle` and `setpriv` do, without the cost of another `exec`.
#[derive(Default)]
pub struct Placement {
    pub cpus: Option<Vec<usize>>,
    pub has_idle_policy: bool,
    pub user: Option<Credentials>,
}

/// A program that has been started.
pub struct Running<'a> {
    name: &'a str,
    cgroup: &'a Cgroup,
    child: Child,
    start: Instant,
    before: Usage,
}

/// A completed run. Times are in seconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Run {
    #[serde(rename = "wall_s")]
    pub wall: f64,
    #[serde(rename = "cpu_s")]
    pub cpu: f64,
    /// Not a number, and null in JSON, if the kernel does not account for it.
    #[serde(rename = "waiting_s")]
    pub waiting: f64,
}

/// Returns once the program, which errors call `name`, is in its cgroup.
pub fn start<'a>(
    name: &'a str,
    mut command: Command,
    cgroup: &'a Cgroup,
    placement: Placement,
) -> Result<Running<'a>> {
    placement.apply_to(&mut command, cgroup)?;
    let before = cgroup.usage()?;
    let start = Instant::now();
    let child = command.spawn();
    Ok(Running {
        name,
        cgroup,
        child: child.with_context(|| format!("cannot start {:?}", command.get_program()))?,
        start,
        before,
    })
}

impl Placement {
    /// Has `command` place itself between `fork` and `exec`.
    fn apply_to(self, command: &mut Command, cgroup: &Cgroup) -> Result<()> {
        let mut procs_file = cgroup.open_for_writing("cgroup.procs")?;
        let place = move || {
            // The cgroup goes first, since the cpuset that the process leaves may lack the CPUs.
            procs_file.write_all(b"0")?;
            if let Some(cpus) = &self.cpus {
                set_affinity(cpus.iter().copied())?;
            }
            if self.has_idle_policy {
                let parameters = libc::sched_param { sched_priority: 0 };
                // SAFETY: The pointer is to a valid structure.
                if unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &parameters) } != 0 {
                    return Err(io::Error::last_os_error());
                }
            }
            Ok(())
        };
        // SAFETY: `place` only makes system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(place) };
        if let Some(user) = &self.user {
            user.apply_to(command);
        }
        Ok(())
    }
}

impl Running<'_> {
    /// Waits for the program, and fails if it does.
    pub fn finish(mut self) -> Result<Run> {
        let status = self.child.wait()?;
        ensure!(status.success(), "{} failed ({status})", self.name);
        self.so_far()
    }

    /// Waits for the program, but keeps its pid from being reused.
    pub(crate) fn await_exit(&self) -> io::Result<()> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let id = || WaitId::Pid(Pid::from_child(&self.child));
        rustix::io::retry_on_intr(|| waitid(id(), options))?;
        Ok(())
    }

    /// What the program has had up to now.
    pub fn so_far(&self) -> Result<Run> {
        let wall = self.start.elapsed().as_secs_f64();
        let (before, after) = (self.before, self.cgroup.usage()?);
        let waiting = after.waiting.zip(before.waiting);
        Ok(Run {
            wall,
            cpu: (after.cpu - before.cpu).as_secs_f64(),
            waiting: waiting.map_or(f64::NAN, |(after, before)| (after - before).as_secs_f64()),
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Fails if a program that is to run until it is killed has ended.
    pub fn ensure_alive(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} has ended: {status}", self.name),
            None => Ok(()),
        }
    }

    /// `None` while the program runs.
    pub(crate) fn exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Sends `SIGTERM` to the process group that the program leads. Returns false if the program
    /// has ended, since the group's id may then be another's.
    pub(crate) fn terminate_group(&mut self) -> io::Result<bool> {
        let is_running = self.exit_status()?.is_none();
        if is_running {
            kill_process_group(Pid::from_child(&self.child), Signal::TERM)?;
        }
        Ok(is_running)
    }

    pub fn kill(mut self) -> Result<()> {
        self.kill_and_reap()
    }

    pub(crate) fn kill_and_reap(&mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }
}

/// Confines the calling thread.
pub fn set_affinity(cpus: impl Iterator<Item = usize>) -> io::Result<()> {
    let mut set = CpuSet::new();
    for cpu in cpus.take_while(|&cpu| cpu < CpuSet::MAX_CPU) {
        set.set(cpu);
    }
    Ok(sched_setaffinity(None, &set)?)
}
