// SPDX-License-Identifier: GPL-2.0

//! `/dev/corral-record`. A recording lasts while it is open, and reading it gives the file.

use super::{Frame, Recorder};
use crate::users::PRIVILEGE;
use corral_policy::recording::frame::HEADER;
use kernel::{
    fs::File,
    mm::virt::VmaNew,
    new_mutex,
    prelude::*,
    sync::{poll::PollTable, Arc, Mutex},
    uaccess::UserSliceWriter,
};
use kernel_ext::chardev::Device;

/// The frame that is being read, and how much of it has been.
pub(crate) struct Cursor {
    frame: Frame,
    offset: usize,
}

impl Cursor {
    fn rest(&self) -> &[u8] {
        self.frame.get(self.offset..).unwrap_or_default()
    }
}

impl Recorder {
    /// Copies what is queued, until `out` is full. Returns how many bytes.
    fn copy(&self, cursor: &mut Cursor, out: &mut UserSliceWriter) -> Result<usize> {
        let mut copied = 0;
        while !out.is_empty() {
            if cursor.rest().is_empty() {
                let Some(frame) = self.take() else { break };
                *cursor = Cursor { frame, offset: 0 };
            }
            let part = &cursor.rest()[..cursor.rest().len().min(out.len())];
            match out.write_slice(part) {
                Err(error) if copied == 0 => return Err(error),
                Err(_) => break,
                Ok(()) => copied += part.len(),
            }
            cursor.offset += part.len();
        }
        Ok(copied)
    }

    fn await_frame(&self) -> Result {
        let mut queue = self.queue.lock();
        while queue.frames.is_empty() {
            if self.readable.wait_interruptible_freezable(&mut queue) {
                return Err(ERESTARTSYS);
            }
        }
        Ok(())
    }
}

impl Device for Recorder {
    type Open = Mutex<Cursor>;

    const MODE: u16 = 0o600;

    fn open(&self) -> Result<Arc<Self::Open>> {
        // Views show every user's tasks, whatever mode the node has been given.
        PRIVILEGE.require()?;
        let mut frame = Frame::new();
        frame.extend_from_slice(&HEADER, GFP_KERNEL)?;
        let cursor = Arc::pin_init(new_mutex!(Cursor { frame, offset: 0 }), GFP_KERNEL)?;
        self.begin().map(|()| cursor)
    }

    fn release(&self, _: &Self::Open) {
        self.end();
    }

    fn read(
        &self,
        cursor: &Self::Open,
        mut out: UserSliceWriter,
        may_block: bool,
    ) -> Result<usize> {
        loop {
            let copied = self.copy(&mut cursor.lock(), &mut out)?;
            if copied > 0 || out.is_empty() {
                return Ok(copied);
            } else if !may_block {
                return Err(EAGAIN);
            }
            self.await_frame()?;
        }
    }

    fn poll(&self, cursor: &Self::Open, file: &File, table: &PollTable<'_>) -> bool {
        table.register_wait(file, &self.readable);
        let cursor = cursor.lock();
        !cursor.rest().is_empty() || !self.queue.lock().frames.is_empty()
    }

    fn mmap(&self, _: &Self::Open, _: &VmaNew) -> Result {
        Err(ENODEV)
    }

    fn ioctl(&self, _: &Self::Open, _: u32, _: UserPtr) -> Result<isize> {
        Err(ENOTTY)
    }
}
