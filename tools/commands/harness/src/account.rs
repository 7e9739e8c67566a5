// SPDX-License-Identifier: GPL-2.0

//! The user that a program runs as. Under sudo, that is the user who ran sudo.

use crate::launch::check;
use anyhow::{ensure, Context, Result};
use corral_io::escape::quoted;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

/// What sudo sets to describe itself or root, and a program of the user's must not go by.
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
    home: String,
    shell: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl Credentials {
    /// Becomes this user for good. It may be called between `fork` and `exec`.
    ///
    /// `Command::uid` would drop the user's groups, and come before a move into a cgroup.
    pub(crate) fn assume(&self) -> io::Result<()> {
        // SAFETY: The pointer and the length describe `groups`.
        check(unsafe { libc::setgroups(self.groups.len(), self.groups.as_ptr()) })?;
        // SAFETY: The call takes no pointer.
        check(unsafe { libc::setgid(self.gid) })?;
        // SAFETY: The call takes no pointer.
        check(unsafe { libc::setuid(self.uid) })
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
        let credentials = self.credentials.clone();
        // SAFETY: `assume` only makes system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || credentials.assume()) };
    }

    pub(crate) fn set_environment(&self, command: &mut Command) {
        command.envs([
            ("USER", &self.name),
            ("LOGNAME", &self.name),
            ("HOME", &self.home),
            ("SHELL", &self.shell),
        ]);
        for variable in SUDO_VARIABLES {
            command.env_remove(variable);
        }
    }

    /// `user` is a name or a number. The system's tools also know the users of a directory
    /// service.
    pub(crate) fn find(user: &str) -> Result<Self> {
        let unknown = || format!("there is no user {}", quoted(user));
        let entry = output("getent", &["passwd", "--", user]).with_context(unknown)?;
        let [name, _, uid, gid, _, home, shell] = Vec::from_iter(entry.trim_end().split(':'))[..]
        else {
            anyhow::bail!(unknown());
        };
        let groups = output("id", &["-G", "--", name])?;
        let groups = groups.split_whitespace().map(str::parse);
        Ok(Self {
            name: name.into(),
            home: home.into(),
            shell: if shell.is_empty() { "/bin/sh" } else { shell }.into(),
            credentials: Credentials {
                uid: uid.parse()?,
                gid: gid.parse()?,
                groups: groups.collect::<Result<_, _>>()?,
            },
        })
    }
}

fn output(tool: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(tool).args(arguments).output();
    let output = output.with_context(|| format!("cannot run {tool}"))?;
    ensure!(output.status.success(), "{tool} does not know the name");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_found_by_name_or_number() {
        assert_eq!(Account::find("0").unwrap().name, "root");
        let root = Account::find("root").unwrap().credentials;
        assert_eq!((root.uid, root.groups[0]), (0, root.gid));
        for user in ["", "--help", "no such user"] {
            assert!(Account::find(user).is_err(), "{user}");
        }
    }
}
