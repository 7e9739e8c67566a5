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
const WAIT_POLICY: &str = "OMP_WAIT_POLICY";

/// The variables that have the dynamic loader preload the OpenMP library. Each is a list.
pub type Preload = Vec<(OsString, OsString)>;

/// What the programs of a workload need from this machine.
pub struct LaunchEnv {
    /// By the name that the file gives, or else by `None` for the user who ran sudo.
    accounts: BTreeMap<Option<String>, Option<Account>>,
    preload: Preload,
}

impl LaunchEnv {
    /// Checks that each program can start, and runs none. `preload` is called only if a program
    /// needs it.
    pub fn new(workload: &Workload, preload: impl FnOnce() -> Result<Preload>) -> Result<Self> {
        let mut accounts = BTreeMap::new();
        for program in workload.commands() {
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
        (workload.commands()).try_for_each(|program| checks::check(&cast, program))?;
        Ok(cast)
    }

    /// The user that `program` is changed to.
    pub(super) fn account(&self, program: &Program) -> Option<&Account> {
        let key = program.user.as_ref().map(|it| it.0.clone());
        self.accounts.get(&key)?.as_ref().filter(|_| is_root())
    }

    pub(super) fn placement(&self, program: &Program, cpus: Option<CpuSet>) -> Placement {
        Placement {
            has_idle_policy: false,
            cpus: cpus.map(|it| it.iter().map(|cpu| cpu as usize).collect()),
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

    /// Every trial gets the same preload and wait policy, so that only the plugins differ.
    pub(super) fn command(&self, program: &Program, variant: &Variant) -> Command {
        let (executable, arguments) = match &program.command.0 {
            Invocation::Words(words) => (words[0].as_str(), words[1..].to_vec()),
            Invocation::Shell(line) => (SHELL, vec!["-c".into(), line.clone()]),
        };
        let mut command = self.surround(executable, program);
        (command.args(arguments)).envs(variant.environment.iter().cloned());
        if self.preloads(program) {
            self.add_preload(&mut command);
            set_wait_policy(&mut command);
        }
        command
    }

    fn preloads(&self, program: &Program) -> bool {
        program.preload && !self.preload.is_empty()
    }

    /// Tells the reader if the baseline does not run the programs as they are.
    pub(super) fn note(&self, workload: &Workload) -> Option<String> {
        let note = "stock too has the OpenMP preload, and passive waiting unless you set \
                    OMP_WAIT_POLICY";
        let is_preloaded = workload
            .programs
            .iter()
            .any(|program| self.preloads(program));
        is_preloaded.then(|| note.into())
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

/// Passive unless the user has chosen, so that no plugin is credited with the wait policy. An empty
/// value in the workload asks for the runtime's own default, which no value names.
fn set_wait_policy(command: &mut Command) {
    match given(command, WAIT_POLICY.as_ref()) {
        Some(policy) if policy.is_empty() => _ = command.env_remove(WAIT_POLICY),
        None if env::var_os(WAIT_POLICY).is_none_or(|policy| policy.is_empty()) => {
            command.env(WAIT_POLICY, "passive");
        }
        _ => {}
    }
}

fn given<'a>(command: &'a Command, variable: &OsStr) -> Option<&'a OsStr> {
    command.get_envs().find(|it| it.0 == variable)?.1
}

#[cfg(test)]
mod tests {
    use super::*;
    use corral_control::toml;

    /// What the first program of `workload` finds in its environment, under each variant.
    fn environments(workload: &str) -> Vec<BTreeMap<OsString, Option<OsString>>> {
        let text = format!("version = 1\n[[program]]\ncommand = 'true'\n{workload}");
        let workload = Workload::from_toml("w".into(), &toml::parse("w", &text).unwrap()).unwrap();
        let cast =
            LaunchEnv::new(&workload, || Ok(vec![("LIST".into(), "library".into())])).unwrap();
        Vec::from_iter(workload.variants.iter().map(|variant| {
            let command = cast.command(&workload.programs[0], variant);
            let variables = command.get_envs();
            (variables.map(|(name, value)| (name.into(), value.map(OsString::from)))).collect()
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
        let policies = all
            .iter()
            .map(|environment| environment[OsStr::new(WAIT_POLICY)].clone());
        let active = Some(OsString::from("active"));
        assert_eq!(Vec::from_iter(policies), [active.clone(), active, None]);
    }
}
