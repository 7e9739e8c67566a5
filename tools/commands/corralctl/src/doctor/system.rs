// SPDX-License-Identifier: GPL-2.0

//! The files from which the doctor learns about a machine. Any may be absent or unreadable.

use crate::sysfs;
use std::{
    fs,
    path::{Path, PathBuf},
};

pub(super) struct System {
    root: PathBuf,
}

impl System {
    pub(super) fn at(root: impl AsRef<Path>) -> Self {
        let root = root.as_ref().into();
        Self { root }
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// Without the blanks around it, and empty if it cannot be read.
    pub(super) fn text(&self, path: &str) -> String {
        let bytes = fs::read(self.path(path)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim().into()
    }

    /// The sorted names in a folder.
    pub(super) fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(path))
            .into_iter()
            .flatten()
            .flatten();
        let mut names = Vec::from_iter(entries.map(|it| it.file_name().to_string_lossy().into()));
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
        self.text("/proc/mounts").lines().find_map(|line| {
            let mut words = line.split(' ').skip(1);
            let (place, found) = (words.next()?, words.next()?);
            (found == kind).then(|| place.into())
        })
    }
}
