// SPDX-License-Identifier: GPL-2.0

//! Reads the records of an untrusted file, one at a time.

use anyhow::{anyhow, bail, ensure, Error, Result};
use corral_policy::recording::{
    frame::{Prefix, HEADER, MAGIC, MOST_BODY_BYTES},
    Decoder, Owned, Record, VERSION,
};
use std::{fmt::Display, io::Read};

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
        if self.advance()? {
            return self.decode().map(Some);
        }
        ensure!(
            self.has_ended,
            "it was never closed: its recorder was killed or is still running, or it was cut short"
        );
        Ok(None)
    }

    /// Reads the next frame, and says whether there was one. The input may go on later.
    pub fn advance(&mut self) -> Result<bool> {
        self.offset += self.latest.len() as u64;
        self.latest.clear();
        let (number, offset) = (self.records + 1, self.offset);
        let cut = || anyhow!("it is cut short in record {number}, which starts at byte {offset}");

        self.append(Prefix::BYTES)?;
        if self.latest.is_empty() {
            return Ok(false);
        }
        self.records = number;
        ensure!(
            !self.has_ended,
            "it goes on after its end, at byte {offset}"
        );
        let prefix = Prefix(*self.latest.first_chunk().ok_or_else(cut)?);
        let length = prefix.body_bytes();
        let length = length.ok_or_else(|| self.damaged("has a corrupt length"))?;
        if length > MOST_BODY_BYTES {
            return Err(self.damaged("is longer than the limit of 16 MiB"));
        }

        self.append(length)?;
        let body = &self.latest[Prefix::BYTES..];
        if body.len() < length {
            return Err(cut());
        }
        // `Prefix::of` is written for the kernel, and would take a third of a replay's time.
        if !prefix.0.ends_with(&crc32fast::hash(body).to_le_bytes()) {
            return Err(self.damaged("does not match its checksum"));
        }
        Ok(true)
    }

    /// Whether that frame holds a [`Record::Question`], which is costly to decode.
    pub fn is_at_question(&mut self) -> bool {
        self.decoder.is_question(&self.latest[Prefix::BYTES..])
    }

    /// The record in that frame, and its run.
    pub fn decode(&mut self) -> Result<(u64, Owned)> {
        let decoded = self.decoder.decode(&self.latest[Prefix::BYTES..]);
        let (run, record) = decoded.map_err(|damage| self.damaged(damage))?;
        self.has_ended = matches!(record, Record::End);
        Ok((run, record))
    }

    fn damaged(&self, cause: impl Display) -> Error {
        let (number, offset) = (self.records, self.offset);
        anyhow!("it is damaged: record {number}, at byte {offset}, {cause}")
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
