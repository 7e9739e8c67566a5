// SPDX-License-Identifier: GPL-2.0

//! Turns a workload's programs into commands.

use super::checks;
use crate::account::{is_root, Account};
use crate::launch::{Placement, SHELL};
use crate::workload::{Invocation, Program, Variant, Workload};
use anyhow::{Context, Result};
use corral::CpuSet;
use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

const WAIT_POLICY: &str = "OMP_WAIT_POLICY";

/// The variables that have the dynamic loader preload the OpenMP library. Each is a list.
pub type Preload = Vec<(OsString, OsString)>;

/// What the programs of a workload need from this machine.
#[derive(Default)]
pub struct LaunchEnv {
    /// The users that the workload names.
    accounts: BTreeMap<String, Account>,
    /// For the programs that name none.
    sudo_user: Option<Account>,
    preload: Preload,
}

impl LaunchEnv {
    /// Checks that each program can start, and runs none. `preload` is called only if a program
    /// needs it.
    pub fn new(workload: &Workload, preload: impl FnOnce() -> Result<Preload>) -> Result<Self> {
        let mut launch_env = Self::default();
        for program in workload.commands() {
            if let Some((user, place)) = &program.user {
                let account = place.annotate(Account::find(user))?;
                launch_env.accounts.insert(user.clone(), account);
            }
        }
        if workload.commands().any(|program| program.user.is_none()) {
            launch_env.sudo_user = Account::of_sudo_user().context("set user in the workload")?;
        }
        let has_plugins = |variant: &Variant| !variant.plugins.is_empty();
        let wants_preload = workload.programs.iter().any(|program| program.preload);
        if wants_preload && workload.variants.iter().any(has_plugins) {
            launch_env.preload = preload()?;
        }
        for program in workload.commands() {
            checks::check(&launch_env, program)?;
        }
        Ok(launch_env)
    }

    /// The user that `program` is changed to.
    pub(super) fn account(&self, program: &Program) -> Option<&Account> {
        match &program.user {
            _ if !is_root() => None,
            Some((user, _)) => self.accounts.get(user),
            None => self.sudo_user.as_ref(),
        }
    }

    /// The CPUs are always set, because the program leaves our cpuset for its cgroup.
    pub(super) fn placement(&self, program: &Program, cpus: CpuSet) -> Placement {
        Placement {
            has_idle_policy: false,
            cpus: Some(cpus.iter().map(|cpu| cpu as usize).collect()),
            user: self.account(program).map(|user| user.credentials.clone()),
        }
    }

    /// `executable` with the directory and the variables of `program`.
    pub(super) fn base_command(&self, executable: &str, program: &Program) -> Command {
        let mut command = Command::new(executable);
        // Each run must do the same work, and input could be read only once. In a group of
        // its own, a program does not take Ctrl-C for a failure.
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.process_group(0);
        if let Some(account) = self.account(program) {
            account.set_environment(&mut command);
        }
        if let Some((directory, _)) = &program.directory {
            command.current_dir(directory);
        }
        command.envs(&program.environment);
        command
    }

    /// Every trial gets the same preload and wait policy, so that only the plugins differ.
    pub(super) fn command(&self, program: &Program, variant: &Variant) -> Command {
        let (executable, arguments) = match &program.command.0 {
            Invocation::Words(words) => (words[0].as_str(), words[1..].to_vec()),
            Invocation::Shell(line) => (SHELL, vec!["-c".into(), line.clone()]),
        };
        let mut command = self.base_command(executable, program);
        command.args(arguments).envs(&variant.environment);
        if program.preload && !self.preload.is_empty() {
            self.add_preload(&mut command);
            set_wait_policy(&mut command);
        }
        command
    }

    /// Tells the reader if the baseline does not run the programs as they are.
    pub(super) fn note(&self) -> Option<String> {
        let note = "the stock variant also has the OpenMP preload, and passive waiting unless \
                    OMP_WAIT_POLICY is set";
        (!self.preload.is_empty()).then(|| note.into())
    }

    pub(super) fn add_preload(&self, command: &mut Command) {
        for (variable, list) in &self.preload {
            let mut lists = vec![list.as_os_str()];
            lists.extend(variable_of(command, variable));
            lists.retain(|list| !list.is_empty());
            let joined = lists.join(OsStr::new(":"));
            command.env(variable, joined);
        }
    }
}

/// Passive unless the user has chosen, so that no plugin is credited with the wait policy. An empty
/// value in the workload asks for the runtime's own default, which no value names.
fn set_wait_policy(command: &mut Command) {
    match variable_of(command, WAIT_POLICY.as_ref()) {
        Some(policy) if policy.is_empty() => _ = command.env_remove(WAIT_POLICY),
        None if env::var_os(WAIT_POLICY).is_none_or(|policy| policy.is_empty()) => {
            command.env(WAIT_POLICY, "passive");
        }
        _ => {}
    }
}

fn variable_of<'a>(command: &'a Command, variable: &OsStr) -> Option<&'a OsStr> {
    command.get_envs().find(|&(name, _)| name == variable)?.1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    /// What the first program of `workload` finds in its environment, under each variant.
    fn environments(workload: &str) -> Vec<BTreeMap<OsString, Option<OsString>>> {
        let workload = fixtures::workload(&format!("[[program]]\ncommand = 'true'\n{workload}"));
        let preload = || Ok(vec![("LIST".into(), "library".into())]);
        let launch_env = LaunchEnv::new(&workload, preload).unwrap();
        Vec::from_iter(workload.variants.iter().map(|variant| {
            let command = launch_env.command(&workload.programs[0], variant);
            let variables = command.get_envs();
            BTreeMap::from_iter(variables.map(|(name, value)| (name.into(), value.map(Into::into))))
        }))
    }

    #[test]
    fn stock_has_the_environment_of_every_plugin_and_none_has_a_thread_count() {
        let all = environments("");
        assert!(all.len() > 2 && all.iter().all(|environment| *environment == all[0]));
        assert_eq!(all[0][OsStr::new("LIST")], Some("library".into()));
        assert!(!all[0].contains_key(OsStr::new("OMP_NUM_THREADS")));
    }

    #[test]
    fn the_workload_can_choose_a_wait_policy_or_none() {
        let all = environments(
            "env.OMP_WAIT_POLICY = 'active'\n[[variant]]\nplugins = 'elastic'\n\
             [[variant]]\nname = 'default'\nplugins = []\nenv.OMP_WAIT_POLICY = ''",
        );
        let policies = all.iter().map(|env| env[OsStr::new(WAIT_POLICY)].clone());
        let active = Some(OsString::from("active"));
        assert_eq!(Vec::from_iter(policies), [active.clone(), active, None]);
    }
}
