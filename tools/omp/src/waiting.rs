// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Has threads spin at a barrier while each has a core to itself, and sleep at once otherwise.
//!
//! The master decides as it starts a region. A region can last for the whole run, so the watcher
//! decides again whenever the page changes.

use crate::{openmp::Spinning, parking::Host, process::Process};
use std::{
    ptr,
    sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU32,
        Ordering::{Relaxed, SeqCst},
    },
    thread,
};

#[derive(Default)]
pub(crate) struct Waiting {
    /// Null, or that of the library of a region that is running, which keeps the library loaded.
    current: AtomicPtr<Spinning>,
    /// The threads that the process was to have with that region.
    threads: AtomicU32,
    /// The watcher may be using `current`.
    is_reviewing: AtomicBool,
}

/// Lets the watcher change how a region waits, until it is dropped.
pub(crate) struct Watched {
    process: &'static Process,
    spinning: &'static Spinning,
}

fn may_spin(process: &Process, threads: u32) -> bool {
    let link = &process.gate.host;
    let has_room = match link.spin_limit() {
        Some(limit) => threads <= limit.min(link.target()),
        // A plugin that gives only a target may have put the threads anywhere.
        None => link.target() == u32::MAX,
    };
    // A measurement of efficiency would take spinning for work.
    has_room && !process.estimator.is_on(link)
}

impl Waiting {
    /// Sets how a team of `team_size` waits, which the caller is about to start in the library that
    /// has `spinning`.
    ///
    /// # Safety
    ///
    /// That library must stay loaded until the result is dropped.
    #[inline]
    pub(crate) unsafe fn open(
        process: &'static Process,
        spinning: &'static Spinning,
        team_size: u32,
    ) -> Option<Watched> {
        let threads = process.threads().saturating_add(team_size);
        // SAFETY: The caller promises it.
        unsafe { spinning.allow(may_spin(process, threads)) };
        if !spinning.is_global() || team_size == 1 {
            return None;
        }
        process.waiting.threads.store(threads, Relaxed);
        (process.waiting.current).store(ptr::from_ref(spinning).cast_mut(), SeqCst);
        process.watcher.ensure_running(process);
        Some(Watched { process, spinning })
    }

    /// The watcher's part.
    pub(crate) fn review(&self, process: &Process) {
        self.is_reviewing.store(true, SeqCst);
        // SAFETY: `current` is null or never freed.
        if let Some(spinning) = unsafe { self.current.load(SeqCst).as_ref() } {
            let threads = process.threads().max(self.threads.load(Relaxed));
            // SAFETY: The region that has set it does not end while `is_reviewing` is set.
            unsafe { spinning.allow(may_spin(process, threads)) };
        }
        self.is_reviewing.store(false, SeqCst);
    }
}

impl Drop for Watched {
    #[inline]
    fn drop(&mut self) {
        let (waiting, own) = (
            &self.process.waiting,
            ptr::from_ref(self.spinning).cast_mut(),
        );
        let _ = (waiting.current).compare_exchange(own, ptr::null_mut(), SeqCst, SeqCst);
        // A forked child has no watcher that would clear the flag.
        while waiting.is_reviewing.load(SeqCst) && !self.process.gate.host.is_inherited() {
            thread::yield_now();
        }
    }
}
