// SPDX-License-Identifier: GPL-2.0

//! The user that a program runs as.

use crate::launch::Credentials;
use anyhow::{ensure, Context, Result};
use corral_sim::untrusted::quoted;
use std::process::Command;

pub(crate) struct Account {
    pub(crate) name: String,
    pub(crate) home: String,
    pub(crate) credentials: Credentials,
}

impl Account {
    /// `user` is a name or a number. The system's tools also know the users of a directory
    /// service.
    pub(crate) fn find(user: &str) -> Result<Self> {
        let unknown = || format!("there is no user {}", quoted(user));
        let entry = output("getent", &["passwd", "--", user]).with_context(unknown)?;
        let [name, _, uid, gid, _, home, _] = Vec::from_iter(entry.split(':'))[..] else {
            anyhow::bail!(unknown());
        };
        let groups = output("id", &["-G", "--", name])?;
        let groups = groups.split_whitespace().map(str::parse);
        Ok(Self {
            name: name.into(),
            home: home.into(),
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
