// SPDX-License-Identifier: GPL-2.0

//! Remembers which cgroup rules belong to the configuration, so that `apply` removes no others.

use super::DEFAULT_PATH;
use anyhow::{Context, Result};
use corral_control::{rules::Rule, sysfs};
use corral_io::AtomicFile;
use indexmap::IndexSet;
use rustix::fs::{flock, FlockOperation};
use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{symlink, DirBuilderExt, MetadataExt},
    path::Path,
};

const DIRECTORY: &str = "/run/corral-apply";
const FILE: &str = "/run/corral-apply/rules";
/// A symbolic link to the file that was last applied.
const SOURCE: &str = "/run/corral-apply/source";

/// The rules of the configuration in force. Others wait while one of these exists.
pub(super) struct AppliedRules {
    pub(super) rules: IndexSet<Rule>,
    _lock: File,
}

impl AppliedRules {
    pub(super) fn lock() -> Result<Self> {
        Self::try_lock().with_context(|| format!("cannot use {DIRECTORY}"))
    }

    fn try_lock() -> io::Result<Self> {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700).create(DIRECTORY)?;
        let lock = File::open(DIRECTORY)?;
        flock(&lock, FlockOperation::LockExclusive)?;
        let mut rules = IndexSet::new();
        if sysfs::is_present() && Path::new(FILE).exists() {
            let text = fs::read_to_string(FILE)?;
            let lines = text.strip_prefix(&header()?).unwrap_or_default().lines();
            rules.extend(lines.filter_map(Rule::parse));
        }
        Ok(Self { rules, _lock: lock })
    }

    /// Notes that `source` has been applied, and has `rules`.
    pub(super) fn apply(&self, source: &Path, rules: &IndexSet<Rule>) -> Result<()> {
        // There may be no link yet, and a pipe has no path to link to.
        let _ = fs::remove_file(SOURCE);
        if let Ok(source) = fs::canonicalize(source) {
            symlink(source, SOURCE).with_context(|| format!("cannot write {SOURCE}"))?;
        }
        self.replace(rules)
    }

    /// Notes that `rules` have been saved in `path`. They become the configuration's only if that
    /// is the file in force or the default one, since a backup must not expose them to a reload.
    pub(super) fn save(&self, path: &Path, rules: &IndexSet<Rule>) -> Result<()> {
        let path = fs::canonicalize(path).ok();
        let is_same = |other| path.is_some() && fs::canonicalize(other).ok() == path;
        if is_same(SOURCE) || is_same(DEFAULT_PATH) {
            self.replace(rules)?;
        }
        Ok(())
    }

    fn replace(&self, rules: &IndexSet<Rule>) -> Result<()> {
        let lines = String::from_iter(rules.iter().map(|rule| format!("{rule}\n")));
        AtomicFile::new(FILE.as_ref())?.write((header()? + &lines).as_bytes())
    }
}

/// Unloading the module ends the rules. Its directory has a new inode number after each load, so
/// a list from before does not start with this line.
fn header() -> io::Result<String> {
    Ok(format!("# inode {}\n", fs::metadata(sysfs::ROOT)?.ino()))
}
