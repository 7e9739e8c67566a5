// SPDX-License-Identifier: GPL-2.0

//! What a rule names: a process, a cgroup, or a systemd unit that stands for its cgroup.

mod systemd;
#[cfg(test)]
mod tests;
mod unit;

use anyhow::{bail, ensure, Result};
use corral_control::rules::Rule;
use corral_io::escape::{printable, quoted};
use corral_policy::parameters::parse_number;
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

    /// For a unit, the one path among `rules` that has its name, in whatever slice.
    pub(crate) fn path_among(&self, rules: &[Rule]) -> Option<String> {
        let Self::Unit(unit, below) = self else {
            return None;
        };
        let end = format!("/{}{below}", unit.folder());
        let mut paths =
            (rules.iter().map(|rule| &rule.subject)).filter(|path| path.ends_with(&end));
        let first = paths.next()?;
        paths.all(|other| other == first).then(|| first.clone())
    }

    /// Like [`Self::resolve`], but a unit that has ended, and that systemd has forgotten, keeps
    /// the path that it has among `rules`.
    pub(crate) fn resolve_or_keep(&self, rules: &[Rule]) -> Result<String> {
        self.resolve()
            .or_else(|error| self.path_among(rules).ok_or(error))
    }

    /// Whether it resolves even if it is mistyped. Any other name is checked against systemd.
    pub(crate) fn is_unchecked(&self) -> bool {
        match self {
            Self::Pid(_) => false,
            Self::Cgroup(_) => true,
            Self::Unit(unit, below) => unit.is_slice() || !matches!(below.as_str(), "" | "/*"),
        }
    }
}

pub(crate) fn absence_warning(path: &str) -> String {
    format!(
        "{} does not exist yet; the rule holds once it does",
        printable(path)
    )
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
