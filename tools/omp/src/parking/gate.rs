// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The permits of a process.

use super::{bell::Bell, history::History};
use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    time::Duration,
};

/// What parking needs from the world.
pub(crate) trait Host {
    /// How many threads should run; `u32::MAX` without a limit, and never 0.
    fn target(&self) -> u32;
    /// A monotonic clock.
    fn now(&self) -> Duration;
    /// The CPU time of the whole process.
    fn cpu_time(&self) -> Duration;
}

/// Counts the threads that are working in loops, across all teams.
pub(crate) struct Gate<H> {
    pub(crate) host: H,
    permits: AtomicU32,
    is_capped: AtomicBool,
    pub(super) bell: Bell,
    pub(super) history: History,
}

impl<H: Host> Gate<H> {
    pub(crate) fn new(host: H) -> Self {
        Self {
            host,
            permits: AtomicU32::new(0),
            is_capped: AtomicBool::new(false),
            bell: Bell::default(),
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

    /// Holds the process to one thread, even in short loops, or lets go of it.
    pub(crate) fn cap(&self, is_capped: bool) {
        self.is_capped.store(is_capped, SeqCst);
        self.review();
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
    pub(crate) fn review(&self) {
        if self.permits() < self.target() {
            self.bell.ring();
        }
    }

    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        self.permits() > self.target()
    }

    /// Takes a permit even if that exceeds the target.
    pub(super) fn take(&self) {
        self.permits.fetch_add(1, SeqCst);
    }

    pub(super) fn try_take(&self) -> bool {
        let take = |permits| (permits < self.target()).then(|| permits + 1);
        self.permits.fetch_update(SeqCst, SeqCst, take).is_ok()
    }

    /// Gives up a permit only if enough stay in use, so that no parked thread need replace it.
    pub(super) fn try_shed(&self) -> bool {
        let shed = |permits| (permits > self.target()).then(|| permits - 1);
        self.permits.fetch_update(SeqCst, SeqCst, shed).is_ok()
    }

    /// Gives up a permit. The caller rings the bell.
    pub(super) fn release(&self) {
        self.permits.fetch_sub(1, SeqCst);
    }
}
