// SPDX-License-Identifier: GPL-2.0

//! The files from which the doctor learns about a machine. Any may be absent or unreadable.

use crate::sysfs;
use procfs::{FromRead, MountEntry};
use std::{fs, path::PathBuf};

/// A machine, by its root directory.
pub(super) struct System(pub(super) PathBuf);

impl System {
    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// A file's text without the blanks around it, or nothing if the file cannot be read.
    pub(super) fn text(&self, path: &str) -> String {
        let bytes = fs::read(self.path(path)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim().into()
    }

    /// The sorted names in a directory.
    pub(super) fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(path)).into_iter().flatten();
        let names = entries.flatten().map(|entry| entry.file_name());
        let mut names = Vec::from_iter(names.map(|name| name.to_string_lossy().into()));
        names.sort();
        names
    }

    pub(super) fn is_corral_loaded(&self) -> bool {
        self.has(sysfs::ROOT)
    }

    /// One of Corral's own files.
    pub(super) fn corral(&self, file: &str) -> String {
        self.text(&format!("{}/{file}", sysfs::ROOT))
    }

    /// Where a filesystem of this type is mounted.
    pub(super) fn mount_of(&self, kind: &str) -> Option<String> {
        // Line by line, or one mount that procfs cannot parse would hide all the others.
        let mounts = self.text("/proc/mounts");
        let mut lines = mounts.lines().filter(|line| line.contains(kind));
        lines.find_map(|line| {
            let mount: MountEntry = Vec::from_read(line.as_bytes()).ok()?.pop()?;
            (mount.fs_vfstype == kind).then_some(mount.fs_file)
        })
    }
}
