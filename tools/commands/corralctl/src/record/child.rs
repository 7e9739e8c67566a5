// SPDX-License-Identifier: GPL-2.0

//! The command around which a recording is made.

use crate::preload;
use anyhow::{ensure, Context, Result};
use corral_harness::account::Account;
use corral_signals::Interruption;
use rustix::{
    process::{kill_process, Gid, Pid, Signal, Uid},
    thread::{set_thread_gid, set_thread_groups, set_thread_uid},
};
use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::process::ExitStatusExt,
    process::{self, Command},
    thread,
    time::Duration,
};

pub(super) struct Child(process::Child);

impl Child {
    /// `corralctl run` with `words`, if there are any. The recorder itself stays unattached.
    pub(super) fn prepare(words: &[OsString]) -> Result<Option<Command>> {
        let Some(program) = words.first() else {
            return Ok(None);
        };
        // By the time that `run` says so, an old recording may have been replaced.
        ensure!(
            is_executable(program)?,
            "cannot run {program:?}: there is no such program that you may run"
        );
        preload::find()?;
        let mut command = Command::new(env::current_exe()?);
        command.args(["run", "--"]).args(words);
        Ok(Some(command))
    }

    pub(super) fn spawn(mut command: Command) -> Result<Self> {
        command.spawn().map(Self).context("cannot run the command")
    }

    pub(super) fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// Passes on each signal until it ends. Returns its status as a shell gives it.
    pub(super) fn wait(mut self, interruption: &Interruption) -> Result<u8> {
        loop {
            if let Some(status) = self.0.try_wait()? {
                let killed = status.signal().map(|signal| 128 + signal);
                return Ok(status.code().or(killed).unwrap_or(1) as u8);
            }
            if let Some(signal) = interruption.take().and_then(Signal::from_named_raw) {
                // Its id is not reused until it has been waited for, so no other process is hit.
                kill_process(Pid::from_child(&self.0), signal)?;
            }
            thread::sleep(Duration::from_millis(50));
        }
    }
}

/// Whether the user who will run `program` finds it and may execute it.
fn is_executable(program: &OsStr) -> Result<bool> {
    let (program, user) = (program.to_owned(), Account::of_sudo_user()?);
    // Linux keeps ids for each thread, so the recorder itself stays root.
    let search = thread::Builder::new().spawn(move || {
        if let Some(user) = user.map(|account| account.credentials) {
            set_thread_groups(&Vec::from_iter(
                user.groups
                    .into_iter()
                    .map(|gid| Gid::from_raw(gid.as_raw())),
            ))?;
            set_thread_gid(Gid::from_raw(user.gid))?;
            set_thread_uid(Uid::from_raw(user.uid))?;
        }
        Ok(which::which(program).is_ok())
    });
    search?.join().expect("a panic ends the process")
}
