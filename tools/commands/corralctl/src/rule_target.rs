// SPDX-License-Identifier: GPL-2.0

//! What a rule names: a process, a cgroup, or a systemd unit that stands for its cgroup.

mod systemd;
#[cfg(test)]
mod tests;
mod unit;

use anyhow::{bail, ensure, Result};
use corral_io::escape::{printable, quoted};
use corral_policy::parameters::parse_number;
use std::path::Path;
use unit::Unit;

const MOUNT_POINT: &str = "/sys/fs/cgroup";
/// The kernel's limit.
const MAX_PATH_BYTES: usize = 1023;

#[derive(Debug, PartialEq)]
pub(crate) enum RuleTarget {
    Pid(u32),
    /// Spelled as the kernel lists it.
    Cgroup(String),
    /// With a path below the unit's own cgroup, such as `/*`, or an empty one.
    Unit(Unit, String),
}

impl RuleTarget {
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
            let path = match path.strip_prefix(MOUNT_POINT) {
                Some(inside) if Path::new(path).starts_with(MOUNT_POINT) => inside,
                _ => path,
            };
            return Ok(Self::Cgroup(or_root(normalize(path)?)));
        }
        Ok(Self::Unit(Unit::parse(name)?, normalize(path)?))
    }

    /// What to write to the kernel.
    pub(crate) fn resolve(&self) -> Result<String> {
        match self {
            Self::Pid(pid) => Ok(pid.to_string()),
            Self::Cgroup(path) => Ok(path.clone()),
            Self::Unit(unit, below) => {
                let cgroup = unit.cgroup(&systemd::Host)?;
                Ok(or_root(normalize(&join(&cgroup, below))?))
            }
        }
    }

    /// For a unit, the one path among those `known` that has its name, in whatever slice.
    pub(crate) fn path_among(&self, known: &[&String]) -> Option<String> {
        let Self::Unit(unit, below) = self else {
            return None;
        };
        let end = format!("/{}{below}", unit.directory());
        let mut paths = known.iter().filter(|path| path.ends_with(&end));
        let first = paths.next()?;
        paths.all(|path| path == first).then(|| first.to_string())
    }

    /// Like [`Self::resolve`], but a unit that has ended, and that systemd has forgotten, keeps
    /// the path that it has among those `known`.
    pub(crate) fn resolve_or_keep(&self, known: &[&String]) -> Result<String> {
        self.resolve()
            .or_else(|error| self.path_among(known).ok_or(error))
    }

    /// Its cgroup, if that is not there and may be mistyped. The name of any other unit than a
    /// slice is checked against systemd.
    pub(crate) fn absent_cgroup(&self) -> Option<String> {
        match self {
            Self::Unit(unit, below) if !unit.is_slice() && matches!(&**below, "" | "/*") => None,
            _ => self.resolve().ok().filter(|path| is_absent_cgroup(path)),
        }
    }
}

pub(crate) fn absence_warning(path: &str) -> String {
    let path = printable(path);
    format!("{path} does not exist yet; the rule holds once it does")
}

/// Whether a resolved subject is a cgroup that is not there.
pub(crate) fn is_absent_cgroup(subject: &str) -> bool {
    let directory = format!("{MOUNT_POINT}{}", subject.trim_end_matches('*'));
    subject.starts_with('/') && !Path::new(&directory).exists()
}

fn join(cgroup: &str, below: &str) -> String {
    format!("{}{below}", cgroup.trim_end_matches('/'))
}

fn or_root(path: String) -> String {
    format!("/{}", path.trim_start_matches('/'))
}

/// Each component of `path` after one slash. Refuses what the kernel would.
fn normalize(path: &str) -> Result<String> {
    let shown = quoted(path);
    ensure!(
        path.len() <= MAX_PATH_BYTES,
        "{shown} is longer than {MAX_PATH_BYTES} bytes"
    );
    ensure!(
        !path.contains(char::is_control),
        "{shown} has a control character"
    );
    let components = path.split('/').filter(|name| !name.is_empty());
    ensure!(
        !components.clone().any(|name| matches!(name, "." | "..")),
        "{shown} has a . or .. component"
    );
    let normal = String::from_iter(components.flat_map(|name| ["/", name]));
    ensure!(
        !normal.strip_suffix("/*").unwrap_or(&normal).contains('*'),
        "{shown} may have * only as its whole last component"
    );
    Ok(normal)
}
