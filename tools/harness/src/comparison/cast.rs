// SPDX-License-Identifier: GPL-2.0

//! Turns a workload's programs into commands.

use super::checks;
use crate::account::{is_root, Account};
use crate::launch::Placement;
use crate::workload::{Invocation, Program, Variant, Workload};
use anyhow::{Context, Result};
use corral::CpuSet;
use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

pub(super) const SHELL: &str = "/bin/sh";

/// The variables that have the dynamic loader preload the OpenMP library. Each is a list.
pub type Preload = Vec<(OsString, OsString)>;

/// What the programs of a workload need from this machine.
pub struct Cast {
    /// By the name that the file gives, or else by `None` for the user who ran sudo.
    accounts: BTreeMap<Option<String>, Option<Account>>,
    preload: Preload,
}

impl Cast {
    /// Checks that each program can start, and runs none. `preload` is called only if a program
    /// needs it.
    pub fn new(workload: &Workload, preload: impl FnOnce() -> Result<Preload>) -> Result<Self> {
        let mut accounts = BTreeMap::new();
        for program in &workload.programs {
            let key = program.user.as_ref().map(|it| it.0.clone());
            if accounts.contains_key(&key) {
                continue;
            }
            let account = match &program.user {
                Some((user, place)) => Some(place.blame(Account::find(user))?),
                None => Account::of_sudo_user().context("set user in the workload")?,
            };
            accounts.insert(key, account);
        }
        let has_plugins = workload.variants.iter().any(|it| !it.plugins.is_empty());
        let is_needed = has_plugins && workload.programs.iter().any(|it| it.preload);
        let preload = is_needed.then(preload).transpose()?.unwrap_or_default();
        let cast = Self { accounts, preload };
        (workload.programs.iter()).try_for_each(|it| checks::check(&cast, it))?;
        Ok(cast)
    }

    /// The user that `program` is changed to.
    pub(super) fn account(&self, program: &Program) -> Option<&Account> {
        let key = program.user.as_ref().map(|it| it.0.clone());
        self.accounts.get(&key)?.as_ref().filter(|_| is_root())
    }

    pub(super) fn placement(&self, program: &Program, cpus: Option<CpuSet>) -> Placement {
        Placement {
            cpus: cpus.map(|it| it.iter().map(|cpu| cpu as usize).collect()),
            idle_policy: false,
            user: self.account(program).map(|it| it.credentials.clone()),
        }
    }

    /// `executable` in the surroundings of `program`.
    pub(super) fn surround(&self, executable: &str, program: &Program) -> Command {
        let mut command = Command::new(executable);
        // Each run must do the same work, and input could be read only once. In a group of
        // its own, a program does not take Ctrl-C for a failure.
        (command.stdin(Stdio::null()).stdout(Stdio::null())).process_group(0);
        if let Some(account) = self.account(program) {
            account.set_environment(&mut command);
        }
        if let Some((directory, _)) = &program.directory {
            command.current_dir(directory);
        }
        command.envs(program.environment.iter().cloned());
        command
    }

    /// `cpus` is the number that the program may use.
    pub(super) fn command(&self, program: &Program, variant: &Variant, cpus: usize) -> Command {
        let (executable, arguments) = match &program.command.0 {
            Invocation::Words(words) => (words[0].as_str(), words[1..].to_vec()),
            Invocation::Shell(line) => (SHELL, vec!["-c".into(), line.clone()]),
        };
        let mut command = self.surround(executable, program);
        (command.args(arguments)).envs(variant.environment.iter().cloned());
        if program.preload && !variant.plugins.is_empty() {
            self.add_preload(&mut command);
            set_openmp_defaults(&mut command, cpus);
        }
        command
    }

    pub(super) fn add_preload(&self, command: &mut Command) {
        for (variable, list) in &self.preload {
            let lists = [Some(list.as_os_str()), given(command, variable)];
            let lists = Vec::from_iter(lists.into_iter().flatten().filter(|it| !it.is_empty()));
            let joined = lists.join(OsStr::new(":"));
            command.env(variable, joined);
        }
    }
}

/// Sets what a preloaded program with `cpus` CPUs needs, unless its user has.
pub fn set_openmp_defaults(command: &mut Command, cpus: usize) {
    // A spinning thread looks busy, and takes a core from one that has work.
    set_default(command, "OMP_WAIT_POLICY", "passive");
    // Parking can only shrink a team, so it starts as large as it could ever be.
    set_default(command, "OMP_NUM_THREADS", &cpus.to_string());
}

fn given<'a>(command: &'a Command, variable: &OsStr) -> Option<&'a OsStr> {
    command.get_envs().find(|it| it.0 == variable)?.1
}

fn set_default(command: &mut Command, variable: &str, value: &str) {
    let own = given(command, variable.as_ref()).map(OsString::from);
    if (own.or_else(|| env::var_os(variable))).is_none_or(|it| it.is_empty()) {
        command.env(variable, value);
    }
}
