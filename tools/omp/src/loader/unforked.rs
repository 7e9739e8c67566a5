// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps `fork` waiting while the preload holds a lock of the loader's, which a child would
//! inherit and never get.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

static IS_HELD: AtomicBool = AtomicBool::new(false);
static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);

extern "C" fn hold() {
    while IS_HELD.swap(true, SeqCst) {
        thread::yield_now();
    }
}

extern "C" fn release() {
    IS_HELD.store(false, SeqCst);
}

/// `work` must be brief, and must not come here again.
pub(super) fn unforked<T>(work: impl FnOnce() -> T) -> T {
    if !HAS_HANDLERS.swap(true, SeqCst) {
        // SAFETY: The handlers are async-signal-safe, and a preload is never unloaded.
        unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release)) };
    }
    hold();
    let result = work();
    release();
    result
}
