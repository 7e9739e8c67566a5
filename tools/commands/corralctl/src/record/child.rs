// SPDX-License-Identifier: GPL-2.0

//! The command around which a recording is made.

use crate::preload;
use anyhow::{ensure, Result};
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
    process::{Child, Command},
    thread,
    time::Duration,
};

/// Where `execvp` looks if there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// `corralctl run` with `words`, if there are any. The recorder itself stays unattached.
pub(super) fn prepare(words: &[OsString]) -> Result<Option<Command>> {
    let Some(program) = words.first() else {
        return Ok(None);
    };
    // By the time that `run` says so, an old recording may have been replaced.
    ensure!(
        is_executable(program, env::var_os("PATH"))?,
        "cannot run {program:?}: there is no such program that you may run"
    );
    preload::find()?;
    let mut command = Command::new(env::current_exe()?);
    command.args(["run", "--"]).args(words);
    Ok(Some(command))
}

pub(super) fn has_ended(child: &mut Child) -> bool {
    !matches!(child.try_wait(), Ok(None))
}

/// Passes on each signal until it ends. Returns its status as a shell gives it.
pub(super) fn wait(mut child: Child, interruption: &Interruption) -> Result<u8> {
    loop {
        if let Some(status) = child.try_wait()? {
            let killed = status.signal().map(|signal| 128 + signal);
            return Ok(status.code().or(killed).unwrap_or(1) as u8);
        }
        if let Some(signal) = interruption.take().and_then(Signal::from_named_raw) {
            // Its id is not reused until it has been waited for, so no other process is hit.
            kill_process(Pid::from_child(&child), signal)?;
        }
        thread::sleep(Duration::from_millis(50));
    }
}

/// Whether the user who will run `program` finds it in `path` and may execute it.
fn is_executable(program: &OsStr, path: Option<OsString>) -> Result<bool> {
    let (program, user) = (program.to_owned(), Account::of_sudo_user()?);
    // Linux keeps ids for each thread, so the recorder itself stays root.
    let search = thread::Builder::new().spawn(move || {
        if let Some(user) = user.map(|account| account.credentials) {
            let groups = user.groups.iter().map(|gid| Gid::from_raw(gid.as_raw()));
            set_thread_groups(&Vec::from_iter(groups))?;
            set_thread_gid(Gid::from_raw(user.gid))?;
            set_thread_uid(Uid::from_raw(user.uid))?;
        }
        Ok(which::which_in(program, path.or(Some(DEFAULT_PATH.into())), ".").is_ok())
    });
    search?.join().expect("a panic ends the process")
}

#[test]
fn a_program_is_found_where_execvp_finds_it() {
    assert!(is_executable("sh".as_ref(), None).unwrap());
    assert!(!is_executable("sh".as_ref(), Some("/missing".into())).unwrap());
}
