// SPDX-License-Identifier: GPL-2.0

//! Adds a program to a file of profiles, and leaves the file alone if that would spoil it.

use crate::destination::{self, AtomicFile};
use anyhow::{ensure, Context, Result};
use corral_sim::profiles::{self, Measurement};
use std::path::Path;
use tempfile::NamedTempFile;

pub(super) struct Output {
    file: AtomicFile,
    name: String,
}

impl Output {
    /// Tries the whole change on a copy, so that an error shows before the long measurement.
    pub(super) fn prepare(path: &Path, name: &str, ways: u32) -> Result<Self> {
        let file = destination::for_user(path)?;
        if file.has_content() {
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
            file,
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
        self.file.replace_with(self.extended(measurements)?)
    }

    /// A copy of the file with `measurements` added, which is known to read back.
    fn extended(&self, measurements: &[Measurement]) -> Result<NamedTempFile> {
        let (path, name, mut text) = (self.file.path(), &self.name, Vec::new());
        if self.file.has_content() {
            text = profiles::extended(path, measurements).context("cannot add to the output")?;
        } else {
            profiles::write(&mut text, measurements)?;
        }
        let copy = self.file.draft(&text)?;
        ensure!(
            profiles::read(copy.path()).is_ok_and(|read| read.contains(name)),
            "{name:?} would not read back from {path:?}; choose a plain --name or a new --output"
        );
        Ok(copy)
    }
}
