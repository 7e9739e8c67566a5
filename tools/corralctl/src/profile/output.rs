// SPDX-License-Identifier: GPL-2.0

//! Adds a program to a file of profiles, and leaves the file alone if that would spoil it.

use anyhow::{ensure, Context, Result};
use corral_sim::profiles::{self, Measurement};
use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

pub(super) struct Output {
    path: PathBuf,
    name: String,
}

impl Output {
    /// Tries the whole change on a copy, so that a fault shows before the long measurement.
    pub(super) fn prepare(path: &Path, name: &str, ways: u32) -> Result<Self> {
        if fs::metadata(path).is_ok_and(|file| file.len() > 0 || !file.is_file()) {
            ensure!(
                path.is_file(),
                "{path:?} is not a regular file; choose another --output"
            );
            let present = profiles::read(path).context("cannot add to the output")?;
            ensure!(
                !present.contains(name),
                "{path:?} has {name:?} already; choose another --name or --output"
            );
            ensure!(
                present.ways() == ways,
                "{path:?} is for a cache of {} ways, not {ways}; choose another --output",
                present.ways()
            );
        }
        let this = Self {
            path: fs::canonicalize(path).unwrap_or_else(|_| path.into()),
            name: name.into(),
        };
        let blank = |ways| Measurement {
            name: name.into(),
            ways,
            ipc: 1.0,
            ..Measurement::default()
        };
        this.extended(&Vec::from_iter((1..=ways).map(blank)))?;
        Ok(this)
    }

    pub(super) fn add(&self, measurements: &[Measurement]) -> Result<()> {
        let replaced = self.extended(measurements)?.persist(&self.path);
        replaced
            .map(drop)
            .with_context(|| format!("cannot write {:?}", self.path))
    }

    /// A copy of the file with `measurements` added, which is known to read back.
    fn extended(&self, measurements: &[Measurement]) -> Result<NamedTempFile> {
        let Self { path, name } = self;
        let copy = self.copy().and_then(|mut copy| {
            profiles::write(&mut copy, measurements)?;
            Ok(copy)
        });
        let copy = copy.with_context(|| format!("cannot write {path:?}"))?;
        ensure!(
            profiles::read(copy.path()).is_ok_and(|read| read.contains(name)),
            "{name:?} would not read back from {path:?}; choose a plain --name, or an --output \
             that is new or has UTF-8 and commas"
        );
        Ok(copy)
    }

    fn copy(&self) -> io::Result<NamedTempFile> {
        use std::os::unix::fs::{chown, MetadataExt, PermissionsExt};

        let folder = self.path.parent().filter(|it| *it != Path::new(""));
        let mut copy = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder.unwrap_or(Path::new(".")))?;
        match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            text => {
                let (text, file) = (text?, fs::metadata(&self.path)?);
                copy.write_all(&text)?;
                if text.last().is_some_and(|&last| last != b'\n') {
                    copy.write_all(b"\n")?;
                }
                chown(copy.path(), Some(file.uid()), Some(file.gid()))?;
                fs::set_permissions(copy.path(), file.permissions())?;
            }
        }
        Ok(copy)
    }
}
