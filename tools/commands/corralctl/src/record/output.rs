// SPDX-License-Identifier: GPL-2.0

//! The file of a recording. An old one stays until there is something to put in its place.

use crate::destination::{self, AtomicFile};
use anyhow::{Context, Result};
use corral_policy::recording::Entry;
use std::{fs::File, io::Write, mem, path::Path};

pub(super) struct Output {
    destination: AtomicFile,
    /// What came before the commit.
    held: Vec<u8>,
    /// Not buffered, so that a recorder that is killed loses nothing that it has read whole.
    file: Option<File>,
}

impl Output {
    pub(super) fn prepare(path: &Path) -> Result<Self> {
        let destination = destination::for_user(path)?;
        destination.private_draft(&[])?;
        Ok(Self {
            destination,
            held: Vec::new(),
            file: None,
        })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.file {
            Some(file) => file.write_all(bytes),
            None => self.held.write_all(bytes),
        };
        written.with_context(|| self.cannot_write())
    }

    /// Replaces the old file, unless that has been done.
    pub(super) fn commit(&mut self) -> Result<()> {
        if self.file.is_none() {
            let draft = self.destination.private_draft(&mem::take(&mut self.held))?;
            let file = draft.as_file().try_clone()?;
            self.destination.replace_with(draft)?;
            self.file = Some(file);
        }
        Ok(())
    }

    pub(super) fn is_committed(&self) -> bool {
        self.file.is_some()
    }

    pub(super) fn close(&mut self) -> Result<()> {
        self.write(&Entry::End.to_frame(0).unwrap_or_default())?;
        let synced = self.file.iter().try_for_each(File::sync_all);
        synced.with_context(|| self.cannot_write())
    }

    /// What is left after a failure.
    pub(super) fn state(&self) -> &'static str {
        if self.is_committed() {
            "what the file holds so far can be replayed"
        } else {
            "nothing was written"
        }
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {:?}", self.destination.path())
    }
}
