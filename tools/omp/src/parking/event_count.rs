// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An event count on a futex.

use corral::sys::{preserve_errno, timespec};
use std::{
    ffi::c_int,
    ptr,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

/// Wakes threads that wait for a condition, and costs one load while none does.
///
/// A waiter calls `prepare_wait`, tests its condition and calls `wait`. The word is odd while there
/// may be a waiter, and `notify_all` makes it even again.
#[derive(Default)]
pub(super) struct EventCount(AtomicU32);

impl EventCount {
    pub(super) fn prepare_wait(&self) -> u32 {
        self.0.fetch_or(1, SeqCst) | 1
    }

    /// Sleeps unless there was a notification since `prepare_wait` gave `key`. It may return early.
    pub(super) fn wait(&self, key: u32, timeout: Duration) {
        self.futex(libc::FUTEX_WAIT, key, Some(&timespec(timeout)));
    }

    pub(super) fn notify_all(&self) {
        let make_even = |word: u32| (word & 1 == 1).then(|| word.wrapping_add(1));
        if self.0.fetch_update(SeqCst, SeqCst, make_even).is_ok() {
            self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
    }

    #[cfg(test)]
    pub(super) fn has_waiter(&self) -> bool {
        self.0.load(SeqCst) & 1 == 1
    }

    fn futex(&self, operation: c_int, value: u32, timeout: Option<&libc::timespec>) {
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        let timeout = timeout.map_or(ptr::null(), ptr::from_ref);
        // SAFETY: The word and the timeout outlive the call.
        preserve_errno(|| unsafe {
            libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, timeout)
        });
    }
}
