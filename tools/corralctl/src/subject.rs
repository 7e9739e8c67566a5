// SPDX-License-Identifier: GPL-2.0

//! What a rule names: a process, a cgroup, or a systemd unit that stands for its cgroup.

mod systemd;
#[cfg(test)]
mod tests;
mod unit;

use anyhow::{bail, ensure, Result};
use corral_sim::{policy::parameters::parse_number, untrusted::quoted};
use std::path::Path;
use unit::Unit;

const MOUNT_POINT: &str = "/sys/fs/cgroup";
/// The kernel's limit.
const LONGEST_PATH: usize = 1023;

#[derive(Debug, PartialEq)]
pub(crate) enum Subject {
    Pid(u32),
    /// Spelled as the kernel lists it.
    Cgroup(String),
    /// With a path below the unit's own cgroup, such as `/*`, or an empty one.
    Unit(Unit, String),
}

impl Subject {
    /// Checks the form, and asks neither the kernel nor systemd.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.trim_ascii();
        if let Some(number) = parse_number(text) {
            return match i32::try_from(number) {
                Ok(pid @ 1..) => Ok(Self::Pid(pid as u32)),
                _ => bail!("{} is out of range for a pid", quoted(text)),
            };
        }
        let (name, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        if name.is_empty() && !path.is_empty() {
            let inside = Path::new(path).starts_with(MOUNT_POINT);
            let path = path
                .strip_prefix(MOUNT_POINT)
                .filter(|_| inside)
                .unwrap_or(path);
            return Ok(Self::Cgroup(join("", &normalize(path)?)));
        }
        Ok(Self::Unit(Unit::parse(name)?, normalize(path)?))
    }

    /// What to write to the kernel.
    pub(crate) fn resolve(&self) -> Result<String> {
        match self {
            Self::Pid(pid) => Ok(pid.to_string()),
            Self::Cgroup(path) => Ok(path.clone()),
            Self::Unit(unit, below) => Ok(join(
                "",
                &normalize(&join(&unit.cgroup(&systemd::Host)?, below))?,
            )),
        }
    }

    /// Whether this is a unit that `path` names, in whatever slice.
    pub(crate) fn may_be(&self, path: &str) -> bool {
        matches!(self, Self::Unit(unit, below) if path.ends_with(&format!("/{}{below}", unit.folder())))
    }
}

/// Whether a resolved subject is a cgroup that is not there.
pub(crate) fn is_absent_cgroup(subject: &str) -> bool {
    let folder = format!("{MOUNT_POINT}{}", subject.trim_end_matches('*'));
    subject.starts_with('/') && !Path::new(&folder).exists()
}

fn join(cgroup: &str, below: &str) -> String {
    match format!("{}{below}", cgroup.trim_end_matches('/')) {
        root if root.is_empty() => "/".into(),
        path => path,
    }
}

/// Each component of `path` after one slash. Refuses what the kernel would.
fn normalize(path: &str) -> Result<String> {
    let shown = quoted(path);
    ensure!(
        path.len() <= LONGEST_PATH,
        "{shown} is longer than {LONGEST_PATH} bytes"
    );
    ensure!(
        !path.contains(char::is_control),
        "{shown} has a control character"
    );
    let components = path.split('/').filter(|it| !it.is_empty());
    ensure!(
        !components.clone().any(|it| matches!(it, "." | "..")),
        "{shown} has a . or .. component"
    );
    let normal = String::from_iter(components.flat_map(|it| ["/", it]));
    ensure!(
        !normal.strip_suffix("/*").unwrap_or(&normal).contains('*'),
        "{shown} may have * only as its whole last component"
    );
    Ok(normal)
}
