// SPDX-License-Identifier: GPL-2.0

//! `groups/<n>/`: the topology.

use corral_policy::{CoreType, Group};
use kernel::{prelude::*, static_lock_class, str::CString};
use kernel_ext::sysfs::Directory;

/// Each file holds a copy of its value, and takes no lock.
pub(crate) struct GroupFiles {
    groups: KVec<(Group, Directory)>,
    directory: Directory,
}

impl GroupFiles {
    pub(crate) fn new(root: &Directory) -> Result<Self> {
        Ok(Self {
            groups: KVec::new(),
            directory: root.child(c"groups", static_lock_class!())?,
        })
    }

    /// Replaces the directories that differ from `groups`.
    pub(crate) fn show(&mut self, groups: &[Group]) -> Result {
        self.groups
            .retain(|(shown, _)| groups.get(shown.id.0 as usize) == Some(shown));
        for group in groups {
            if !self.groups.iter().any(|(shown, _)| shown.id == group.id) {
                let directory = self.describe(group)?;
                self.groups.push((*group, directory), GFP_KERNEL)?;
            }
        }
        Ok(())
    }

    fn describe(&self, group: &Group) -> Result<Directory> {
        let name = CString::try_from_fmt(format_args!("{}", group.id.0))?;
        let mut directory = self.directory.child(&name, static_lock_class!())?;
        let (cpus, location) = (group.cpus, group.location);
        directory.add_read_only("cpus", move |out| Ok(writeln!(out, "{cpus}")?))?;
        for (name, id) in [
            ("cache", location.cache),
            ("node", location.node),
            ("socket", location.socket),
        ] {
            let id = id.map_or(-1, i64::from);
            directory.add_read_only(name, move |out| Ok(writeln!(out, "{id}")?))?;
        }
        let core_type = match location.core_type {
            Some(CoreType::Big) => "big",
            Some(CoreType::Small) => "small",
            None => "mixed",
        };
        directory.add_read_only("core_type", move |out| Ok(writeln!(out, "{core_type}")?))?;
        Ok(directory)
    }
}
