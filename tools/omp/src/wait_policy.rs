// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lets threads spin at a barrier while each has a core to itself, and makes them sleep otherwise.
//!
//! The master decides as it starts a region. A region can last for the whole run, so the watcher
//! decides again whenever the page changes.

use crate::{openmp::SpinControl, parking::Host, process::Process};
use std::{
    ptr,
    sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU32,
        Ordering::{Relaxed, SeqCst},
    },
    thread,
};

#[derive(Default)]
pub(crate) struct WaitPolicy {
    /// Null, or the control of the library of a running region, which keeps the library loaded.
    current: AtomicPtr<SpinControl>,
    /// The threads that the process was to have with that region.
    threads: AtomicU32,
    /// The watcher may be using `current`.
    is_reviewing: AtomicBool,
}

/// Lets the watcher change how a region waits, until it is dropped.
pub(crate) struct WaitPolicyGuard {
    process: &'static Process,
    spinning: &'static SpinControl,
}

fn may_spin(process: &Process, threads: u32) -> bool {
    let device = process.device();
    let has_room = match device.mapped().spin_limit() {
        Some(limit) => threads <= limit.get().min(device.target()),
        // A plugin that gives only a target may have put the threads anywhere.
        None => device.target() == u32::MAX,
    };
    // A measurement of efficiency would take spinning for work.
    has_room && !process.estimator.is_on(device)
}

impl WaitPolicy {
    /// Sets how a team of `team_size` waits, before it starts in the library of `spinning`.
    ///
    /// # Safety
    ///
    /// That library must stay loaded until the result is dropped.
    #[inline]
    pub(crate) unsafe fn open(
        process: &'static Process,
        spinning: &'static SpinControl,
        team_size: u32,
    ) -> Option<WaitPolicyGuard> {
        let threads = process.threads().saturating_add(team_size);
        // SAFETY: The caller keeps the library loaded.
        unsafe { spinning.allow(may_spin(process, threads)) };
        if !spinning.is_global() || team_size == 1 {
            return None;
        }
        process.wait_policy.threads.store(threads, Relaxed);
        let current = ptr::from_ref(spinning).cast_mut();
        process.wait_policy.current.store(current, SeqCst);
        process.watcher.ensure_running(process);
        Some(WaitPolicyGuard { process, spinning })
    }

    /// Decides again for the running region. The watcher calls this when the page changes.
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

impl Drop for WaitPolicyGuard {
    #[inline]
    fn drop(&mut self) {
        let wait_policy = &self.process.wait_policy;
        let own = ptr::from_ref(self.spinning).cast_mut();
        let current = &wait_policy.current;
        let _ = current.compare_exchange(own, ptr::null_mut(), SeqCst, SeqCst);
        // A forked child has no watcher that would clear the flag.
        while wait_policy.is_reviewing.load(SeqCst) && !self.process.device().is_inherited() {
            thread::yield_now();
        }
    }
}
