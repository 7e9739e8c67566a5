// SPDX-License-Identifier: GPL-2.0

//! Keeps what a program writes to its standard output or error.
//!
//! It is a file in memory, since a pipe would wake a reader that competes with the programs.

use anyhow::{anyhow, Context, Error, Result};
use corral_io::escape::printable;
use rustix::fs::{fallocate, fcntl_setfl, memfd_create, FallocateFlags, MemfdFlags, OFlags};
use std::{fs::File, os::unix::fs::FileExt};

const TAIL_BYTES: u64 = 2000;
const TAIL_LINES: usize = 10;

pub(super) struct Capture {
    file: File,
    /// What an error message calls it.
    title: &'static str,
}

impl Capture {
    pub(super) fn new(title: &'static str) -> Result<Self> {
        let file = memfd_create("output", MemfdFlags::CLOEXEC);
        let file = File::from(file.context("cannot make a file for a program's output")?);
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Self { file, title })
    }

    pub(super) fn stdout() -> Result<Self> {
        Self::new("its standard output")
    }

    pub(super) fn stderr() -> Result<Self> {
        Self::new("its standard error")
    }

    /// Empties it, and returns it for the next run.
    pub(super) fn reset(&self) -> Result<File> {
        self.file.set_len(0)?;
        Ok(self.file.try_clone()?)
    }

    /// In bytes.
    pub(super) fn length(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// Up to `limit` bytes, of a capture that has not been trimmed.
    pub(super) fn head(&self, limit: u64) -> Result<String> {
        let mut bytes = vec![0; self.length().min(limit) as usize];
        self.file.read_exact_at(&mut bytes, 0)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn tail_offset(&self) -> u64 {
        self.length().saturating_sub(TAIL_BYTES)
    }

    /// Frees the memory of all but the end.
    pub(super) fn trim(&self) {
        let length = self.tail_offset();
        if length > 0 {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // If this fails, the memory is freed at the end of the run.
            let _ = fallocate(&self.file, hole, 0, length);
        }
    }

    /// `error`, followed by the last lines, fit to print.
    pub(super) fn explain(&self, error: Error) -> Error {
        let mut bytes = [0; TAIL_BYTES as usize];
        let length = self.file.read_at(&mut bytes, self.tail_offset());
        let text = String::from_utf8_lossy(&bytes[..length.unwrap_or(0)]);
        let lines = Vec::from_iter(text.trim_end().lines().map(printable));
        let (message, title) = (format!("{error:#}"), self.title);
        let separator = if message.contains('\n') { "\n" } else { "; " };
        match &lines[lines.len().saturating_sub(TAIL_LINES)..] {
            [] => anyhow!(message),
            last => anyhow!("{message}{separator}{title} ends:\n  {}", last.join("\n  ")),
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
        let stderr = Capture::stderr().unwrap();
        let explained = || stderr.explain(anyhow!("failed")).to_string();
        let text = "x\n".repeat(1 << 22) + "\x1b[2J\n";
        stderr.reset().unwrap().write_all(text.as_bytes()).unwrap();
        stderr.trim();
        assert!(stderr.file.metadata().unwrap().blocks() * 512 <= 1 << 22);
        assert!(explained().ends_with("x\n  \\u{1b}[2J"));
        assert_eq!(explained().lines().count(), 1 + TAIL_LINES);
        stderr.reset().unwrap().write_all(b"new").unwrap();
        assert_eq!(explained(), "failed; its standard error ends:\n  new");
    }
}
