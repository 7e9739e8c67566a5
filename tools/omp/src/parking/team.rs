// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the threads of one parallel region share.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};

/// The progress of a team through its loops.
///
/// All threads of a team meet the same loops in the same order, so a count from 1 names a loop.
#[derive(Default)]
pub(crate) struct Team {
    /// The last loop that has a leader.
    led: AtomicU64,
    /// The last loop that has run out or was cancelled.
    drained: AtomicU64,
    /// Odd while a parked thread's ping is unanswered. Running threads write only to answer.
    ping: AtomicU64,
}

impl Team {
    pub(super) fn has_leader(&self, number: u64) -> bool {
        self.led.load(SeqCst) >= number
    }

    /// Returns true to one caller for each loop.
    pub(super) fn elect_leader(&self, number: u64) -> bool {
        self.led.fetch_max(number, SeqCst) < number
    }

    pub(super) fn is_drained(&self, number: u64) -> bool {
        self.drained.load(SeqCst) >= number
    }

    pub(super) fn set_drained(&self, number: u64) {
        if !self.is_drained(number) {
            self.drained.fetch_max(number, SeqCst);
        }
    }

    /// Pings the running threads. The result stays the same until one of them answers.
    pub(super) fn send_ping(&self) -> u64 {
        self.ping.fetch_or(1, Relaxed) | 1
    }

    #[inline]
    pub(super) fn is_pinged(&self) -> bool {
        self.ping.load(Relaxed) & 1 == 1
    }

    pub(super) fn answer_ping(&self) {
        let answer = |ping| (ping & 1 == 1).then_some(ping + 1);
        // An error means that there was no ping.
        let _ = self.ping.fetch_update(Relaxed, Relaxed, answer);
    }
}
