// SPDX-License-Identifier: GPL-2.0

//! Text that passes between a plugin's thread and sysfs.

use core::fmt;
use corral_policy::TextFile;
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
};

/// One version of a text. No plugin code runs under the lock, so a reader takes a reference.
#[derive(Clone, Default)]
pub(crate) struct TextSnapshot(Option<Arc<KVec<u8>>>);

impl TextSnapshot {
    /// What `write` writes, up to the last whole line that fits in a file.
    pub(crate) fn new(write: &dyn Fn(&mut dyn fmt::Write) -> fmt::Result) -> Result<Self> {
        let mut page = Page(KVec::with_capacity(TextFile::MOST_BYTES, GFP_KERNEL)?);
        if write(&mut page).is_err() {
            let last_break = page.0.iter().rposition(|&byte| byte == b'\n');
            page.0.truncate(last_break.map_or(0, |at| at + 1));
        }
        Ok(Self(Some(Arc::new(page.0, GFP_KERNEL)?)))
    }

    pub(crate) fn text(&self) -> Option<&str> {
        core::str::from_utf8(self.0.as_ref()?).ok()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

struct Page(KVec<u8>);

impl fmt::Write for Page {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > TextFile::MOST_BYTES {
            return Err(fmt::Error);
        }
        let written = self.0.extend_from_slice(text.as_bytes(), GFP_KERNEL);
        written.map_err(|_| fmt::Error)
    }
}

/// The latest version of a text. Under a mutex, a reader who was preempted would stall the plugin.
pub(crate) struct Text(Pin<KBox<SpinLock<TextSnapshot>>>);

impl Text {
    // Not inlined, so that the lock's class stays in this module.
    #[inline(never)]
    pub(super) fn new() -> Result<Self> {
        KBox::pin_init(new_spinlock!(TextSnapshot::default()), GFP_KERNEL).map(Self)
    }

    pub(crate) fn get(&self) -> TextSnapshot {
        self.0.lock().clone()
    }

    pub(crate) fn set(&self, snapshot: TextSnapshot) {
        let outdated = core::mem::replace(&mut *self.0.lock(), snapshot);
        drop(outdated);
    }
}
