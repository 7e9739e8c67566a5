// SPDX-License-Identifier: GPL-2.0

//! Reads the records of an untrusted file, one at a time.

use anyhow::{anyhow, bail, ensure, Result};
use corral_policy::recording::{
    frame::{Prefix, HEADER, MAGIC, MOST_BODY_BYTES},
    Decoder, Owned, Record, VERSION,
};
use std::io::Read;

/// A recording, read from its start.
pub struct Reader<R> {
    input: R,
    decoder: Decoder,
    /// The bytes that were read last, and how many came before them.
    latest: Vec<u8>,
    offset: u64,
    records: u64,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    /// Checks the header of `input`.
    pub fn new(input: R) -> Result<Self> {
        let mut this = Self {
            input,
            decoder: Decoder::new(VERSION),
            latest: Vec::new(),
            offset: 0,
            records: 0,
            has_ended: false,
        };
        this.append(HEADER.len())?;
        this.decoder = Decoder::new(version_in(&this.latest)?);
        Ok(this)
    }

    /// The next record and its run, or `None` after [`Record::End`].
    pub fn read(&mut self) -> Result<Option<(u64, Owned)>> {
        let record = self.read_unclosed()?;
        ensure!(
            record.is_some() || self.has_ended,
            "it was never closed: its recorder was killed or is still running, or it was cut short"
        );
        Ok(record)
    }

    /// The same, but the input may end after any record, and go on later.
    pub fn read_unclosed(&mut self) -> Result<Option<(u64, Owned)>> {
        self.offset += self.latest.len() as u64;
        self.latest.clear();
        let (number, offset) = (self.records + 1, self.offset);
        let damaged = |cause: &dyn std::fmt::Display| {
            anyhow!("it is damaged: record {number}, at byte {offset}, {cause}")
        };
        let cut = || anyhow!("it is cut short in record {number}, which starts at byte {offset}");

        self.append(Prefix::BYTES)?;
        if self.latest.is_empty() {
            return Ok(None);
        }
        ensure!(
            !self.has_ended,
            "it goes on after its end, at byte {offset}"
        );
        let prefix = Prefix(*self.latest.first_chunk().ok_or_else(cut)?);
        let length = prefix.body_bytes();
        let length = length.ok_or_else(|| damaged(&"has a corrupt length"))?;
        if length > MOST_BODY_BYTES {
            return Err(damaged(&"is longer than the limit of 16 MiB"));
        }

        self.append(length)?;
        let body = &self.latest[Prefix::BYTES..];
        if body.len() < length {
            return Err(cut());
        }
        // `Prefix::of` is written for the kernel, and would take a third of a replay's time.
        if !prefix.0.ends_with(&crc32fast::hash(body).to_le_bytes()) {
            return Err(damaged(&"does not match its checksum"));
        }
        let (run, record) = self.decoder.decode(body).map_err(|error| damaged(&error))?;
        self.records = number;
        self.has_ended = matches!(record, Record::End);
        Ok(Some((run, record)))
    }

    /// The header or the frame that was read last.
    pub fn latest_bytes(&self) -> &[u8] {
        &self.latest
    }

    /// Memory grows with the bytes that are there, not with the `count` that is claimed.
    fn append(&mut self, count: usize) -> Result<()> {
        let mut part = self.input.by_ref().take(count as u64);
        let read = part.read_to_end(&mut self.latest);
        read.map_err(|error| anyhow!("cannot read it: {error}"))?;
        Ok(())
    }
}

fn version_in(header: &[u8]) -> Result<u32> {
    ensure!(!header.is_empty(), "it is empty");
    let Some(version) = header.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk) else {
        if header.len() < HEADER.len() && HEADER.starts_with(header) {
            bail!("it is cut short in its header");
        } else if header.windows(6).any(|word| word == b"CORRAL") {
            bail!("it has been changed as if it were text; copy the recording again, as binary");
        }
        bail!("it is not a recording from `corralctl record`; if it is compressed, unpack it");
    };
    match u32::from_le_bytes(*version) {
        0 => bail!("it is damaged: there is no version 0"),
        known @ 1..=VERSION => Ok(known),
        newer => bail!(
            "it has version {newer} of the format, and this release reads up to version \
             {VERSION}; use a newer one"
        ),
    }
}
