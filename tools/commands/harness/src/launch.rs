// SPDX-License-Identifier: GPL-2.0

//! Starts one program in its cgroup, and measures the run.

use crate::account::Credentials;
use crate::cgroup::{Cgroup, Usage};
use anyhow::{bail, ensure, Context, Result};
use rustix::process::{kill_process_group, waitid, Pid, Signal, WaitId, WaitIdOptions};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Instant;

/// A shell script that succeeds if `execvp` would find `$1`.
pub const IS_EXECUTABLE: &str = r#"
    case $1 in */*) test -f "$1" && test -x "$1"; exit; esac
    set -f; IFS=:
    for folder in $PATH; do
        test -f "${folder:-.}/$1" && test -x "${folder:-.}/$1" && exit
    done
    exit 1"#;

/// What `taskset`, `chrt --idle` and `setpriv` do, without charging the program for one more `exec`.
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
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub wall: f64,
    pub cpu: f64,
    /// Not a number, and null in JSON, if the kernel does not account for it.
    pub waiting: f64,
}

impl From<&Run> for serde_json::Value {
    fn from(run: &Run) -> Self {
        serde_json::json!({ "wall_s": run.wall, "cpu_s": run.cpu, "waiting_s": run.waiting })
    }
}

/// Returns once the program, which errors call `name`, is in its cgroup.
pub fn start<'a>(
    name: &'a str,
    mut command: Command,
    cgroup: &'a Cgroup,
    placement: Placement,
) -> Result<Running<'a>> {
    placement.impose(&mut command, Some(cgroup))?;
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
    pub(crate) fn impose(self, command: &mut Command, cgroup: Option<&Cgroup>) -> Result<()> {
        let mut entrance = cgroup.map(Cgroup::entrance).transpose()?;
        let place = move || {
            // First, since the cpuset that it leaves may lack the CPUs.
            if let Some(entrance) = &mut entrance {
                entrance.write_all(b"0")?;
            }
            if let Some(cpus) = &self.cpus {
                set_affinity(cpus.iter().copied())?;
            }
            if self.has_idle_policy {
                let parameters = libc::sched_param { sched_priority: 0 };
                // SAFETY: The pointer is to a valid structure.
                check(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &parameters) })?;
            }
            self.user.as_ref().map_or(Ok(()), Credentials::assume)
        };
        // SAFETY: `place` only makes system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(place) };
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
    // SAFETY: A `cpu_set_t` is an array of integers, and all zeroes is the empty set.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    for cpu in cpus.take_while(|&cpu| cpu < libc::CPU_SETSIZE as usize) {
        // SAFETY: `cpu` is within the set.
        unsafe { libc::CPU_SET(cpu, &mut set) };
    }
    // SAFETY: The pointer and the size describe `set`.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(&set), &set) })
}

pub(crate) fn check(result: libc::c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
