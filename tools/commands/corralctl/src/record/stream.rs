// SPDX-License-Identifier: GPL-2.0

//! The kernel's stream of records.

use crate::{failure::LOAD_A_PLUGIN, sysfs};
use anyhow::{anyhow, Context, Result};
use corral_policy::recording::Owned;
use corral_sim::replay::Reader;
use rustix::fs::OFlags;
use std::{
    fs::File,
    io::{self, BufReader, ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    thread,
    time::Duration,
};

const DEVICE: &str = "/dev/corral-record";
/// Reading in batches spares the plugin a wake-up for each record.
const PAUSE: Duration = Duration::from_millis(50);
const BATCH_BYTES: usize = 64 << 10;

/// A recording in progress. Dropping it ends that.
pub(super) struct RecordStream {
    reader: Reader<BufReader<Device>>,
    /// How much may have been queued when the recording was over. Without this limit, a disk that
    /// is slower than the plugins would keep it from ever ending.
    backlog_bytes: usize,
}

impl RecordStream {
    pub(super) fn open() -> Result<Self> {
        let opened = File::options()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32)
            .open(DEVICE);
        let device = Device(opened.map_err(explain)?);
        let reader = Reader::new(BufReader::with_capacity(BATCH_BYTES, device));
        Ok(Self {
            reader: reader.context(DEVICE)?,
            backlog_bytes: sysfs::read::<usize>("record_buffer_kb")? * 1024 + BATCH_BYTES,
        })
    }

    /// Waits for a record, and says whether one came. Once the recording `is_over`, those that the
    /// kernel still holds come.
    pub(super) fn advance(&mut self, is_over: &mut dyn FnMut() -> bool) -> Result<bool> {
        while self.backlog_bytes > 0 {
            let is_over = is_over();
            if self.reader.advance().context(DEVICE)? {
                let drained = usize::from(is_over) * self.latest_bytes().len();
                self.backlog_bytes = self.backlog_bytes.saturating_sub(drained);
                return Ok(true);
            } else if is_over {
                break;
            }
            thread::sleep(PAUSE);
        }
        Ok(false)
    }

    /// That record, or `None` for a question, whose view would take most of the time to decode.
    pub(super) fn decode_unless_question(&mut self) -> Result<Option<Owned>> {
        if self.reader.is_at_question() {
            return Ok(None);
        }
        Ok(Some(self.reader.decode().context(DEVICE)?.1))
    }

    /// The header, and later the record that came last.
    pub(super) fn latest_bytes(&self) -> &[u8] {
        self.reader.latest_bytes()
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        _ if !Path::new(sysfs::ROOT).exists() => {
            anyhow!("Corral is not loaded; to load it: {LOAD_A_PLUGIN}")
        }
        ErrorKind::PermissionDenied => {
            anyhow!("only root may record, because views show every user's tasks; use sudo")
        }
        ErrorKind::ResourceBusy => anyhow!("another recording is in progress"),
        _ => anyhow!("cannot open {DEVICE}: {error}"),
    }
}

/// Ends whenever the kernel has nothing. That is between two records, since it queues whole ones.
struct Device(File);

impl Read for Device {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
            result => result,
        }
    }
}
