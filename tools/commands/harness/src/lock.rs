// SPDX-License-Identifier: GPL-2.0

//! Keeps Corral's commands from spoiling a measurement.
//!
//! A measurement replaces the plugins and puts them back at its end, so it holds the lock
//! exclusively. A command that changes or saves the settings holds it shared. So does a recording,
//! which restarts the plugins but is meant to follow them through such changes.

use anyhow::{bail, Context, Result};
use corral_control::{builtin, sysfs};
use rustix::fs::{flock, FlockOperation};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// It holds the name of the last command that has locked it exclusively.
const PATH: &str = "/run/corral.lock";

/// Released on drop, or when the process ends.
#[must_use]
pub struct Lock {
    _file: Option<File>,
}

impl Lock {
    /// For `corralctl command`, which has the plugins to itself while it measures.
    pub fn for_measurement(command: &str) -> Result<Self> {
        let lock = Self::exclusive(Path::new(PATH), command)?;
        require_no_instrument().map(|()| lock)
    }

    /// For a command that switches, restarts or saves the plugins.
    pub fn for_plugins() -> Result<Self> {
        let lock = Self::for_rules()?;
        require_no_instrument().map(|()| lock)
    }

    /// For a command that changes the rules.
    pub fn for_rules() -> Result<Self> {
        Self::shared(Path::new(PATH))
    }

    fn exclusive(path: &Path, command: &str) -> Result<Self> {
        let context = || format!("cannot lock {}", path.display());
        let mut file = open(path).with_context(context)?;
        if !try_lock(&file, FlockOperation::NonBlockingLockExclusive).with_context(context)? {
            // This fails with the measurement's name, if it is one that holds the lock.
            drop(Self::shared(path)?);
            bail!("a recording or a change of Corral's settings is in progress; wait for it, or end it");
        }
        file.set_len(0).with_context(context)?;
        file.write_all(command.as_bytes()).with_context(context)?;
        Ok(Self { _file: Some(file) })
    }

    fn shared(path: &Path) -> Result<Self> {
        // Ordinary users cannot open the file, and can change nothing that a measurement needs.
        let Ok(file) = open(path) else {
            return Ok(Self { _file: None });
        };
        if !try_lock(&file, FlockOperation::NonBlockingLockShared)? {
            bail!(
                "`corralctl {}` is running, and this would spoil its measurement or be undone by \
                 it; wait for it, or end it",
                io::read_to_string(&file)?
            );
        }
        Ok(Self { _file: Some(file) })
    }
}

/// The file is private, so that no other user can hold the lock against root.
fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).append(true).create(true).mode(0o600);
    options.open(path)
}

fn try_lock(file: &File, operation: FlockOperation) -> io::Result<bool> {
    match flock(file, operation) {
        Ok(()) => Ok(true),
        Err(Errno::WOULDBLOCK) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// An instrument can be active without the lock: loaded by hand, or left by a killed command.
fn require_no_instrument() -> Result<()> {
    let active = sysfs::plugins().unwrap_or_default();
    let is_instrument = |plugin: &&String| builtin::is_instrument(plugin);
    if let Some(busy) = active.iter().find(is_instrument) {
        bail!("the {busy} is in use; if nothing is being measured, run `rmmod corral_{busy}`");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(lock: Result<Lock>) -> String {
        lock.err().unwrap().to_string()
    }

    #[test]
    fn a_measurement_excludes_everything_and_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let _lock = Lock::exclusive(file.path(), "train").unwrap();
        for lock in [Lock::exclusive(file.path(), "x"), Lock::shared(file.path())] {
            assert!(refusal(lock).starts_with("`corralctl train` is running"));
        }
    }

    #[test]
    fn a_recording_excludes_only_measurements() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let _recording = Lock::shared(file.path()).unwrap();
        assert!(Lock::shared(file.path()).is_ok());
        assert!(refusal(Lock::exclusive(file.path(), "train")).starts_with("a recording"));
    }
}
