// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An event count on a futex.

use corral::unnoticed;
use std::{
    ffi::c_int,
    ptr,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

/// Wakes threads that wait for a condition, and costs one load while none does.
///
/// A waiter calls `listen`, tests its condition and calls `sleep`. The word is odd while somebody
/// listens, and ringing makes it even again.
#[derive(Default)]
pub(super) struct Bell(AtomicU32);

impl Bell {
    pub(super) fn listen(&self) -> u32 {
        self.0.fetch_or(1, SeqCst) | 1
    }

    /// Sleeps unless the bell has rung since `listen` gave `ticket`. It may return early.
    pub(super) fn sleep(&self, ticket: u32, timeout: Duration) {
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        self.futex(libc::FUTEX_WAIT, ticket, Some(&timeout));
    }

    pub(super) fn ring(&self) {
        let answer = |word: u32| (word & 1 == 1).then(|| word.wrapping_add(1));
        if self.0.fetch_update(SeqCst, SeqCst, answer).is_ok() {
            self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
    }

    #[cfg(test)]
    pub(super) fn has_listener(&self) -> bool {
        self.0.load(SeqCst) & 1 == 1
    }

    fn futex(&self, operation: c_int, value: u32, timeout: Option<&libc::timespec>) {
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        let timeout = timeout.map_or(ptr::null(), ptr::from_ref);
        // SAFETY: The word and the timeout outlive the call.
        unnoticed(|| unsafe {
            libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, timeout)
        });
    }
}
