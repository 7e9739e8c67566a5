// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The permits that limit how many threads of a process run chunks.

use super::{event_count::EventCount, history::History};
use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    time::Duration,
};

/// The target and the clocks, which tests replace.
pub(crate) trait Host {
    /// How many threads should run; `u32::MAX` without a limit, and never 0.
    fn target(&self) -> u32;
    /// A monotonic clock.
    fn now(&self) -> Duration;
    /// The CPU time of the whole process.
    fn cpu_time(&self) -> Duration;
}

/// Counts the threads that are working in loops, across all teams.
pub(crate) struct Semaphore<H> {
    pub(crate) host: H,
    permits: AtomicU32,
    is_capped: AtomicBool,
    pub(super) wakeups: EventCount,
    pub(super) history: History,
}

impl<H: Host> Semaphore<H> {
    pub(crate) fn new(host: H) -> Self {
        Self {
            host,
            permits: AtomicU32::new(0),
            is_capped: AtomicBool::new(false),
            wakeups: EventCount::default(),
            history: History::new(),
        }
    }

    /// The host's target, or 1 under a cap. Without a target a cap is void.
    #[inline]
    pub(crate) fn target(&self) -> u32 {
        match self.host.target() {
            target if self.is_capped() && target != u32::MAX => 1,
            target => target,
        }
    }

    /// Caps the process to one thread, even in short loops, or lifts the cap.
    pub(crate) fn cap(&self, is_capped: bool) {
        self.is_capped.store(is_capped, SeqCst);
        self.wake_if_free();
    }

    #[inline]
    pub(crate) fn is_capped(&self) -> bool {
        self.is_capped.load(SeqCst)
    }

    /// The permits in use.
    pub(crate) fn permits(&self) -> u32 {
        self.permits.load(SeqCst)
    }

    /// Wakes the parked threads if there is room for one. Call it when the target has changed.
    pub(crate) fn wake_if_free(&self) {
        if self.permits() < self.target() {
            self.wakeups.notify_all();
        }
    }

    #[inline]
    pub(crate) fn is_oversubscribed(&self) -> bool {
        self.permits() > self.target()
    }

    /// Takes a permit even if that exceeds the target.
    pub(super) fn force_acquire(&self) {
        self.permits.fetch_add(1, SeqCst);
    }

    pub(super) fn try_acquire(&self) -> bool {
        let acquire = |permits| (permits < self.target()).then(|| permits + 1);
        self.permits.fetch_update(SeqCst, SeqCst, acquire).is_ok()
    }

    /// Gives up a permit only if enough stay in use, so that no parked thread need replace it.
    pub(super) fn try_release_surplus(&self) -> bool {
        let release = |permits| (permits > self.target()).then(|| permits - 1);
        self.permits.fetch_update(SeqCst, SeqCst, release).is_ok()
    }

    /// Gives up a permit. The caller must notify the parked threads.
    pub(super) fn release(&self) {
        self.permits.fetch_sub(1, SeqCst);
    }
}
