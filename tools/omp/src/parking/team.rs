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
    /// The last loop that has a keeper.
    kept: AtomicU64,
    /// The last loop that has run out or was cancelled.
    drained: AtomicU64,
    /// Odd while a parked thread asks for a sign of life. Running threads write only to answer.
    pulse: AtomicU64,
}

impl Team {
    pub(super) fn has_keeper(&self, number: u64) -> bool {
        self.kept.load(SeqCst) >= number
    }

    /// Returns true to one caller for each loop.
    pub(super) fn elect_keeper(&self, number: u64) -> bool {
        self.kept.fetch_max(number, SeqCst) < number
    }

    pub(super) fn is_drained(&self, number: u64) -> bool {
        self.drained.load(SeqCst) >= number
    }

    pub(super) fn set_drained(&self, number: u64) {
        if !self.is_drained(number) {
            self.drained.fetch_max(number, SeqCst);
        }
    }

    /// Asks for a sign of life. The result stays the same until there is one.
    pub(super) fn ask(&self) -> u64 {
        self.pulse.fetch_or(1, Relaxed) | 1
    }

    #[inline]
    pub(super) fn is_asked(&self) -> bool {
        self.pulse.load(Relaxed) & 1 == 1
    }

    pub(super) fn answer(&self) {
        let answer = |pulse| (pulse & 1 == 1).then_some(pulse + 1);
        // An error means that nobody asked.
        let _ = self.pulse.fetch_update(Relaxed, Relaxed, answer);
    }
}
