// SPDX-License-Identifier: GPL-2.0

//! The list of commands. All are checked before the first runs, and none is kept in memory.

use crate::command_list;
use anyhow::{Context, Result};
use std::{
    ffi::OsString,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    os::unix::ffi::OsStringExt,
    path::Path,
};

pub(super) struct Job {
    pub(super) line: u64,
    pub(super) command: OsString,
}

/// Reads from a copy, so that a pipe can be counted and a file can be edited meanwhile.
pub(super) struct JobList {
    pub(super) jobs: u64,
    /// Each job's line number in 8 bytes, then its command and a NUL.
    copy: BufReader<File>,
}

impl JobList {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            if path == Path::new("-") {
                return Self::copy_from(io::stdin().lock());
            }
            Self::copy_from(BufReader::new(File::open(path)?))
        };
        read().with_context(|| format!("cannot read {path:?}"))
    }

    fn copy_from(source: impl BufRead) -> Result<Self> {
        let copy = tempfile::tempfile().context("cannot make a temporary file")?;
        let (mut copy, mut jobs) = (BufWriter::new(copy), 0);
        command_list::read(source, |line, command| {
            jobs += 1;
            Ok(copy.write_all(&[&line.to_ne_bytes(), command, b"\0"].concat())?)
        })?;
        let mut copy = copy.into_inner()?;
        copy.rewind()?;
        let copy = BufReader::new(copy);
        Ok(Self { jobs, copy })
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Job>> {
        if self.copy.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (mut line, mut command) = ([0; 8], Vec::new());
        self.copy.read_exact(&mut line)?;
        self.copy.read_until(0, &mut command)?;
        command.pop();
        let (line, command) = (u64::from_ne_bytes(line), OsString::from_vec(command));
        Ok(Some(Job { line, command }))
    }
}
