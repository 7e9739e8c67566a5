// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps `fork` waiting while the preload holds a lock of the loader's, which a child would
//! inherit and never get.

use corral::sys;
use std::{
    cell::Cell,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
    time::Duration,
};

/// A fork that takes longer may be waiting in a later handler, for a lock that the caller holds.
const FORK_TIMEOUT: Duration = Duration::from_millis(200);

/// The threads that are in `fork`, and those that are in [`with_fork_lock`].
static FORKS: AtomicU32 = AtomicU32::new(0);
static HOLDERS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// True for a signal handler that has interrupted [`with_fork_lock`].
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

extern "C" fn prepare() {
    FORKS.fetch_add(1, SeqCst);
    while HOLDERS.load(SeqCst) != 0 && !IS_INSIDE.get() {
        thread::yield_now();
    }
}

extern "C" fn resume_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

extern "C" fn resume_child() {
    FORKS.store(0, SeqCst);
    HOLDERS.store(0, SeqCst);
}

/// Call this early: the handler then runs after the program's own have taken their locks.
pub(crate) fn register_fork_handlers() {
    // SAFETY: The handlers are async-signal-safe, and a preload is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare), Some(resume_parent), Some(resume_child)) };
}

fn unlock() {
    // The count is 0 in the child of a signal handler.
    let _ = HOLDERS.fetch_update(SeqCst, SeqCst, |holders| holders.checked_sub(1));
}

/// Runs `work` with `fork` held off. It must be brief, and must not call this function.
pub(super) fn with_fork_lock<T>(work: impl FnOnce() -> T) -> T {
    IS_INSIDE.set(true);
    HOLDERS.fetch_add(1, SeqCst);
    let mut deadline = None;
    while FORKS.load(SeqCst) != 0
        && sys::now() < *deadline.get_or_insert_with(|| sys::now() + FORK_TIMEOUT)
    {
        unlock();
        thread::yield_now();
        HOLDERS.fetch_add(1, SeqCst);
    }
    let result = work();
    unlock();
    IS_INSIDE.set(false);
    result
}
