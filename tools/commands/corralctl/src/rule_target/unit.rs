// SPDX-License-Identifier: GPL-2.0

//! Finds the cgroup that a systemd unit has, or will have when it runs.

use super::{join, systemd::Manager};
use anyhow::{anyhow, bail, ensure, Error, Result};
use corral_io::escape::{printable, quoted};

const KINDS: [&str; 6] = ["service", "scope", "slice", "socket", "mount", "swap"];
const KINDS_WITHOUT_PROCESSES: [&str; 5] = ["target", "timer", "path", "device", "automount"];
const MAX_NAME_BYTES: usize = 255;
/// systemd puts `_` before a name that could be taken for a file of one of these.
const CONTROLLERS: [&str; 9] = [
    "cgroup", "cpu", "cpuacct", "cpuset", "io", "blkio", "memory", "devices", "pids",
];

#[derive(Debug, PartialEq)]
pub(crate) struct Unit {
    stem: String,
    kind: &'static str,
    /// The user left out `.service`, so it may as well be a mistyped pid or path.
    is_abbreviated: bool,
}

impl Unit {
    pub(super) fn parse(name: &str) -> Result<Self> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":-_.\\@".contains(&byte);
        let (stem, suffix) = name.rsplit_once('.').unwrap_or((name, ""));
        let kind = KINDS.into_iter().find(|&kind| kind == suffix);
        let is_slice_name = || stem == "-" || !stem.split('-').any(str::is_empty);
        ensure!(
            !stem.is_empty()
                && name.len() <= MAX_NAME_BYTES
                && name.bytes().all(is_allowed)
                && (kind != Some("slice") || is_slice_name()),
            "{} is not a pid, a cgroup's path from /, or a unit such as db.service",
            quoted(name)
        );
        ensure!(
            !KINDS_WITHOUT_PROCESSES.contains(&suffix),
            "{name} has no processes of its own; name a service, scope or slice"
        );
        Ok(Self {
            stem: if kind.is_some() { stem } else { name }.into(),
            kind: kind.unwrap_or("service"),
            is_abbreviated: kind.is_none(),
        })
    }

    fn name(&self) -> String {
        format!("{}.{}", self.stem, self.kind)
    }

    pub(super) fn is_slice(&self) -> bool {
        self.kind == "slice"
    }

    /// The last component of its cgroup.
    pub(super) fn directory(&self) -> String {
        directory(&self.name())
    }

    /// The slice of a unit that names none. The instances of a template have one to themselves.
    fn default_slice(&self) -> String {
        match self.stem.split_once('@') {
            Some((template, _)) => {
                let escaped = template.replace('\\', "\\x5c").replace('-', "\\x2d");
                format!("system-{escaped}.slice")
            }
            None => "system.slice".into(),
        }
    }

    pub(super) fn cgroup(&self, manager: &dyn Manager) -> Result<String> {
        let name = self.name();
        if self.stem.ends_with('@') {
            return self.instances(manager);
        } else if self.is_slice() {
            return Ok(slice_path(&name));
        } else if let Some(known) = manager.describe(&name) {
            if !known.cgroup.is_empty() {
                return Ok(known.cgroup);
            }
            let below = format!("/{}", directory(&known.id));
            return Ok(join(&slice_path(&known.slice), &below));
        }
        // A user's units are unknown to the system's manager.
        match &manager.find_cgroups(&self.directory())[..] {
            [only] => Ok(only.clone()),
            [] => Err(self.unknown(&self.directory())),
            several => bail!(
                "{name} has several cgroups; name one of: {}",
                printable(&several.join(" "))
            ),
        }
    }

    /// The error for a unit that neither systemd nor the cgroup tree has. Its cgroup would
    /// probably end in `last_component`.
    fn unknown(&self, last_component: &str) -> Error {
        let what = if self.is_abbreviated {
            format!(
                "{} is not a pid, a cgroup's path from /, or a unit that systemd knows",
                quoted(&self.stem)
            )
        } else {
            format!("systemd knows no {}", self.name())
        };
        anyhow!(
            "{what}; for a user's unit or one that is yet to be installed, write its cgroup, \
             such as {}/{last_component}",
            slice_path(&self.default_slice())
        )
    }

    /// The rule that makes each instance of this template an application.
    fn instances(&self, manager: &dyn Manager) -> Result<String> {
        let own = self.default_slice();
        // systemd describes only instances, but any will do.
        let sample = manager.describe(&format!("{}0.{}", self.stem, self.kind));
        match sample.map(|instance| instance.slice) {
            Some(slice) if slice != own => bail!(
                "the instances of {} have no slice to themselves, but run in the likes of {}; \
                 name an instance, or SLICE/* for every unit of a slice",
                self.name(),
                printable(&slice)
            ),
            None if manager.find_cgroups(&directory(&own)).is_empty() => Err(self.unknown("*")),
            _ => Ok(format!("{}/*", slice_path(&own))),
        }
    }
}

fn directory(name: &str) -> String {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let is_reserved =
        name.starts_with(['_', '.']) || name.starts_with("cgroup.") || CONTROLLERS.contains(&stem);
    format!("{}{name}", if is_reserved { "_" } else { "" })
}

/// `a-b.slice` lies in `a.slice`, and `-.slice` is the root.
fn slice_path(slice: &str) -> String {
    let stem = slice.trim_end_matches(".slice");
    if matches!(stem, "-" | "") {
        return "/".into();
    }
    let parents = stem.match_indices('-').map(|(end, _)| &stem[..end]);
    let names = parents.chain([stem]).map(|stem| format!("{stem}.slice"));
    String::from_iter(names.map(|name| format!("/{}", directory(&name))))
}
