// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the program's signals from the preload's own threads and children.

use std::{mem::MaybeUninit, ptr};

/// Runs `work` with all signals blocked. Threads and children that it starts inherit that mask.
pub(crate) fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `all` is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
    }
    let result = work();
    // SAFETY: `previous` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), ptr::null_mut()) };
    result
}
