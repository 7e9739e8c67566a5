// SPDX-License-Identifier: GPL-2.0

//! Keeps the end of what a program writes to its standard error.
//!
//! It is a file in memory, since a pipe would wake a reader that competes with the programs.

use anyhow::{Context, Result};
use corral_sim::untrusted::printable;
use rustix::fs::{fallocate, fcntl_setfl, memfd_create, FallocateFlags, MemfdFlags, OFlags};
use std::{fs::File, os::unix::fs::FileExt};

const KEPT_BYTES: u64 = 2000;
const SHOWN_LINES: usize = 10;

pub(super) struct Stderr(File);

impl Stderr {
    pub(super) fn new() -> Result<Self> {
        let file = memfd_create("stderr", MemfdFlags::CLOEXEC);
        let file = file.context("cannot make a file for a program's errors")?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Self(file.into()))
    }

    /// Empties it, and returns it for the next run.
    pub(super) fn afresh(&self) -> Result<File> {
        self.0.set_len(0)?;
        Ok(self.0.try_clone()?)
    }

    fn start_of_the_end(&self) -> u64 {
        let length = self.0.metadata().map_or(0, |it| it.len());
        length.saturating_sub(KEPT_BYTES)
    }

    /// Frees the memory of all but the end.
    pub(super) fn trim(&self) {
        let length = self.start_of_the_end();
        if length > 0 {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // If this fails, the memory is freed at the end of the run.
            let _ = fallocate(&self.0, hole, 0, length);
        }
    }

    /// The last lines, fit to follow an error message.
    pub(super) fn ending(&self) -> String {
        let mut bytes = [0; KEPT_BYTES as usize];
        let length = self.0.read_at(&mut bytes, self.start_of_the_end());
        let text = String::from_utf8_lossy(&bytes[..length.unwrap_or(0)]);
        let lines = Vec::from_iter(text.trim_end().lines().map(printable));
        match &lines[lines.len().saturating_sub(SHOWN_LINES)..] {
            [] => String::new(),
            last => format!("; its standard error ends:\n  {}", last.join("\n  ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;

    #[test]
    fn only_the_printable_end_of_the_last_run_is_kept() {
        let stderr = Stderr::new().unwrap();
        let text = "x\n".repeat(1 << 22) + "\x1b[2J\n";
        stderr.afresh().unwrap().write_all(text.as_bytes()).unwrap();
        stderr.trim();
        assert!(stderr.0.metadata().unwrap().blocks() * 512 <= 1 << 22);
        assert!(stderr.ending().ends_with("x\n  \\u{1b}[2J"));
        assert_eq!(stderr.ending().lines().count(), 1 + SHOWN_LINES);
        stderr.afresh().unwrap().write_all(b"new").unwrap();
        assert_eq!(stderr.ending(), "; its standard error ends:\n  new");
    }
}
