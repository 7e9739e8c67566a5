// SPDX-License-Identifier: GPL-2.0

//! Whether a type of filesystem is in use.

use crate::bindings;
use kernel::{prelude::*, task::might_sleep};

/// Whether a filesystem of the type `name` is mounted in any namespace. If the kernel has no such
/// type, this gives `None` after running `modprobe` for it, which is slow.
pub fn is_mounted(name: &CStr) -> Option<bool> {
    might_sleep();
    // SAFETY: `name` is a C string.
    let mounted = unsafe { bindings::shim_filesystem_mounted(name.as_char_ptr()) };
    (mounted >= 0).then_some(mounted > 0)
}
