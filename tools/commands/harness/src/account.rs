// SPDX-License-Identifier: GPL-2.0

//! The user that a program runs as. Under sudo, that is the user who ran sudo.

use crate::launch::SHELL;
use anyhow::{Context, Result};
use corral_io::escape::quoted;
use nix::unistd::{getgrouplist, setgid, setgroups, setuid, Gid, Uid, User};
use std::os::unix::process::CommandExt;
use std::{env, ffi::CString, path::PathBuf, process::Command};

/// What sudo sets to describe itself or root, and a program of the user's must not rely on.
const SUDO_VARIABLES: [&str; 6] = [
    "MAIL",
    "SUDO_COMMAND",
    "SUDO_GID",
    "SUDO_HOME",
    "SUDO_UID",
    "SUDO_USER",
];

pub struct Account {
    pub name: String,
    pub credentials: Credentials,
    home: PathBuf,
    shell: PathBuf,
}

#[derive(Clone)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<Gid>,
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl Credentials {
    /// Has `command` become this user for good, after its earlier `pre_exec` steps.
    ///
    /// `Command::uid` would drop the user's groups, and come before a move into a cgroup.
    pub(crate) fn apply_to(&self, command: &mut Command) {
        let Self { uid, gid, groups } = self.clone();
        let switch = move || {
            setgroups(&groups)?;
            setgid(gid.into())?;
            Ok(setuid(uid.into())?)
        };
        // SAFETY: `switch` only makes system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(switch) };
    }
}

impl Account {
    /// The user who ran sudo, if this process is root by that means and that user is not root.
    pub fn of_sudo_user() -> Result<Option<Self>> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let user = variable("SUDO_USER").or_else(|| variable("SUDO_UID"));
        let (Some(user), true) = (user, is_root()) else {
            return Ok(None);
        };
        let account = Self::find(&user).context("cannot find the user who ran sudo")?;
        Ok((account.credentials.uid != 0).then_some(account))
    }

    /// Has `command` run with this user's ids, groups and variables, by `spawn` or by `exec`.
    pub fn apply_to(&self, command: &mut Command) {
        self.set_environment(command);
        self.credentials.apply_to(command);
    }

    pub(crate) fn set_environment(&self, command: &mut Command) {
        command.env("USER", &self.name).env("LOGNAME", &self.name);
        command.env("HOME", &self.home).env("SHELL", &self.shell);
        for variable in SUDO_VARIABLES {
            command.env_remove(variable);
        }
    }

    /// `user` is a name or a number.
    pub(crate) fn find(user: &str) -> Result<Self> {
        let entry = match user.parse() {
            Ok(uid) => User::from_uid(Uid::from_raw(uid)),
            Err(_) => User::from_name(user),
        };
        let unknown = || format!("there is no user {}", quoted(user));
        let entry = entry.with_context(unknown)?.with_context(unknown)?;
        let has_shell = !entry.shell.as_os_str().is_empty();
        Ok(Self {
            credentials: Credentials {
                uid: entry.uid.as_raw(),
                gid: entry.gid.as_raw(),
                groups: getgrouplist(&CString::new(&*entry.name)?, entry.gid)?,
            },
            name: entry.name,
            home: entry.dir,
            shell: if has_shell { entry.shell } else { SHELL.into() },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_found_by_name_or_number() {
        assert_eq!(Account::find("0").unwrap().name, "root");
        let root = Account::find("root").unwrap().credentials;
        assert_eq!((root.uid, root.groups[0].as_raw()), (0, root.gid));
        for user in ["", "--help", "no such user"] {
            assert!(Account::find(user).is_err(), "{user}");
        }
    }
}
