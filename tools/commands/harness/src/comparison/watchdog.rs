// SPDX-License-Identifier: GPL-2.0

//! Empties a cgroup when this process ends, even by `SIGKILL`. A service would never end by itself.
//!
//! `PR_SET_PDEATHSIG` would reach only a program's first process, and only until that changes
//! its user.

use crate::{cgroup::Cgroup, launch::SHELL};
use anyhow::{Context, Result};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that writes to `cgroup.kill` once a pipe from this process is closed.
pub(super) struct Watchdog(Child);

impl Watchdog {
    pub(super) fn start(cgroup: &Cgroup) -> Result<Self> {
        let mut shell = Command::new(SHELL);
        shell.args(["-c", "read line; echo 1"]);
        shell.stdin(Stdio::piped()).stderr(Stdio::null());
        // An open file cannot reach the next comparison's cgroup of the same name.
        shell.stdout(cgroup.open_for_writing("cgroup.kill")?);
        // In a group of its own, the shell outlives a signal to ours.
        shell.process_group(0);
        Ok(Self(shell.spawn().context("cannot start a shell")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes the pipe first. Whatever the shell fails to kill, the cgroup's drop does.
        let _ = self.0.wait();
    }
}
