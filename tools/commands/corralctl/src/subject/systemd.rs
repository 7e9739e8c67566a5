// SPDX-License-Identifier: GPL-2.0

//! What this machine says about units.

use super::MOUNT_POINT;
use std::{fs, path::PathBuf, process::Command};

/// A unit that systemd has a definition for.
pub(super) struct Description {
    /// Its main name, which differs from an alias.
    pub(super) id: String,
    pub(super) slice: String,
    /// Empty unless it runs.
    pub(super) cgroup: String,
}

impl Description {
    /// Reads the output of `systemctl show`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let property = |name: &str| {
            let value = (text.lines()).find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            value.unwrap_or_default().to_string()
        };
        let (id, slice, cgroup) = (property("Id"), property("Slice"), property("ControlGroup"));
        let is_defined = property("LoadState") == "loaded" && !slice.is_empty();
        (is_defined || !cgroup.is_empty()).then_some(Self { id, slice, cgroup })
    }
}

pub(super) trait Manager {
    fn describe(&self, unit: &str) -> Option<Description>;
    /// The paths of the cgroups whose last component is `name`.
    fn find_cgroups(&self, name: &str) -> Vec<String>;
}

/// The running system, which need not have systemd.
pub(super) struct Host;

impl Manager for Host {
    fn describe(&self, unit: &str) -> Option<Description> {
        let properties = "--property=Id,LoadState,Slice,ControlGroup";
        let mut systemctl = Command::new("systemctl");
        let output = systemctl.args(["show", properties, "--", unit]).output();
        Description::parse(&String::from_utf8_lossy(&output.ok()?.stdout))
    }

    fn find_cgroups(&self, name: &str) -> Vec<String> {
        let (mut found, mut pending) = (Vec::new(), vec![PathBuf::from(MOUNT_POINT)]);
        while let Some(folder) = pending.pop() {
            // A cgroup may vanish at any moment.
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            for entry in entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())) {
                let path = entry.path();
                match entry.file_name() == name {
                    true => found.extend(path.to_str().map(|it| it[MOUNT_POINT.len()..].into())),
                    false => pending.push(path),
                }
            }
        }
        found.sort();
        found
    }
}
