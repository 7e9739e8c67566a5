// SPDX-License-Identifier: GPL-2.0

//! What this machine says about units.

use super::MOUNT_POINT;
use std::{collections::HashMap, process::Command, sync::LazyLock};
use walkdir::WalkDir;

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
            let mut lines = text.lines();
            let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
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
        // One walk serves all the units of a command.
        static CGROUPS: LazyLock<CgroupsByName> = LazyLock::new(|| cgroups_below(MOUNT_POINT));
        CGROUPS.get(name).cloned().unwrap_or_default()
    }
}

type CgroupsByName = HashMap<String, Vec<String>>;

/// A cgroup that lies within another of the same name is left out.
pub(super) fn cgroups_below(root: &str) -> CgroupsByName {
    let mut cgroups = CgroupsByName::new();
    let walk = WalkDir::new(root).into_iter();
    let directories = walk.filter_entry(|entry| entry.file_type().is_dir());
    // A cgroup may vanish at any moment, so errors are skipped.
    for entry in directories.flatten() {
        let path = entry.path().to_str().map_or("", |path| &path[root.len()..]);
        if let Some((parent, name)) = path.rsplit_once('/') {
            if !parent.split('/').any(|ancestor| ancestor == name) {
                cgroups.entry(name.into()).or_default().push(path.into());
            }
        }
    }
    cgroups.values_mut().for_each(|paths| paths.sort());
    cgroups
}
