// SPDX-License-Identifier: GPL-2.0

//! The commands. All are checked before the first runs, and none is kept in memory.

use anyhow::{ensure, Context, Result};
use std::{
    ffi::OsString,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    os::unix::ffi::OsStringExt,
    path::Path,
};

/// Linux takes twice as much as one argument.
const MOST_LINE_BYTES: usize = 64 << 10;
const MOST_BYTES: usize = 1 << 30;

pub(super) struct Job {
    pub(super) line: u64,
    pub(super) command: OsString,
}

/// Reads from a copy, so that a pipe can be counted and a file can be edited meanwhile.
pub(super) struct List {
    pub(super) jobs: u64,
    copy: BufReader<File>,
    line: u64,
    taken: u64,
    returned: Option<Job>,
}

impl List {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let read = || match path == Path::new("-") {
            true => Self::from(io::stdin().lock()),
            false => Self::from(BufReader::new(File::open(path)?)),
        };
        read().with_context(|| format!("cannot read {path:?}"))
    }

    fn from(mut source: impl BufRead) -> Result<Self> {
        let copy = tempfile::tempfile().context("cannot make a temporary file")?;
        let (mut copy, mut line, mut jobs, mut bytes) = (BufWriter::new(copy), Vec::new(), 0, 0);
        for number in 1u64.. {
            line.clear();
            if source
                .by_ref()
                .take(MOST_LINE_BYTES as u64 + 1)
                .read_until(b'\n', &mut line)?
                == 0
            {
                break;
            }
            bytes += line.len();
            ensure!(bytes <= MOST_BYTES, "it has more than 1 GiB");
            ensure!(
                !line.contains(&0),
                "line {number} has a NUL; the list must be text such as UTF-8"
            );
            ensure!(
                line.len() <= MOST_LINE_BYTES,
                "line {number} has more than 64 KiB"
            );
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            let text = text.strip_suffix(b"\n").unwrap_or(text);
            let text = text.strip_suffix(b"\r").unwrap_or(text);
            ensure!(
                !text.contains(&b'\r'),
                "line {number} has a carriage return within it"
            );
            if text
                .trim_ascii_start()
                .first()
                .is_some_and(|&first| first != b'#')
            {
                copy.write_all(text)?;
                jobs += 1;
            }
            copy.write_all(b"\n")?;
        }
        let mut copy = copy.into_inner()?;
        copy.rewind()?;
        Ok(Self {
            jobs,
            copy: BufReader::new(copy),
            line: 0,
            taken: 0,
            returned: None,
        })
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.taken == self.jobs && self.returned.is_none()
    }

    /// Makes it the next one again.
    pub(super) fn put_back(&mut self, job: Job) {
        self.returned = Some(job);
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Job>> {
        if self.returned.is_some() {
            return Ok(self.returned.take());
        }
        for command in self.copy.by_ref().split(b'\n') {
            let command = OsString::from_vec(command?);
            self.line += 1;
            if !command.is_empty() {
                self.taken += 1;
                return Ok(Some(Job {
                    line: self.line,
                    command,
                }));
            }
        }
        Ok(None)
    }
}
