// SPDX-License-Identifier: GPL-2.0

//! Follows suspend and hibernation.

use super::World;
use crate::counters::Counter;

impl World {
    pub(crate) fn set_asleep(&mut self, asleep: bool) {
        if asleep {
            self.tracker.counters.bump(Counter::Suspends);
        }
    }
}
