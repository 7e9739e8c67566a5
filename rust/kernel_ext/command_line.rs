// SPDX-License-Identifier: GPL-2.0

//! The kernel's command line.

use crate::bindings;
use kernel::{prelude::*, task::might_sleep};

/// Room for the boot loader's 2 KiB, and for what a bootconfig of 32 KiB adds.
const MAX_BYTES: usize = 64 << 10;

/// What `/proc/cmdline` shows.
pub fn read() -> Result<KVVec<u8>> {
    might_sleep();
    let mut text = KVVec::from_elem(0u8, MAX_BYTES, GFP_KERNEL)?;
    // SAFETY: `text` has `MAX_BYTES` writable bytes.
    let length = unsafe { bindings::shim_read_command_line(text.as_mut_ptr().cast(), MAX_BYTES) };
    text.truncate(usize::try_from(length).map_err(|_| Error::from_errno(length as i32))?);
    Ok(text)
}
