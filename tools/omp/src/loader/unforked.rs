// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps `fork` waiting while the preload holds a lock of the loader's, which a child would
//! inherit and never get.

use crate::link;
use std::{
    cell::Cell,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
    time::Duration,
};

/// A fork that takes longer may be waiting in a later handler, for a lock that the caller holds.
const FORK_TIMEOUT: Duration = Duration::from_millis(200);

/// The threads that are in `fork`, and those that are in [`unforked`].
static FORKS: AtomicU32 = AtomicU32::new(0);
static HOLDERS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// True for a signal handler that has interrupted [`unforked`].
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

/// Call it early: the handler then runs after the program's own have taken their locks.
pub(crate) fn register_fork_handlers() {
    // SAFETY: The handlers are async-signal-safe, and a preload is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare), Some(resume_parent), Some(resume_child)) };
}

fn leave() {
    // The count is 0 in the child of a signal handler.
    let _ = HOLDERS.fetch_update(SeqCst, SeqCst, |holders| holders.checked_sub(1));
}

/// `work` must be brief, and must not come here again.
pub(super) fn unforked<T>(work: impl FnOnce() -> T) -> T {
    IS_INSIDE.set(true);
    HOLDERS.fetch_add(1, SeqCst);
    let mut deadline = None;
    while FORKS.load(SeqCst) != 0
        && link::now() < *deadline.get_or_insert_with(|| link::now() + FORK_TIMEOUT)
    {
        leave();
        thread::yield_now();
        HOLDERS.fetch_add(1, SeqCst);
    }
    let result = work();
    leave();
    IS_INSIDE.set(false);
    result
}
