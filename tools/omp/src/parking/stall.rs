// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lets a parked thread notice that the running ones may be waiting for it.

use super::Host;
use std::time::Duration;

/// How often a parked thread looks.
pub(super) const PERIOD: Duration = Duration::from_millis(250);

/// A process that uses less CPU time than this in a period is blocked.
const BLOCKED: Duration = Duration::from_millis(25);

/// Spinning on a lock looks just like a long chunk, so a busy team gets this many periods.
const BUSY_PERIODS: u32 = 40;

/// One parked thread's record of its team's silence.
pub(super) struct Stall {
    pulse: u64,
    next_look: Duration,
    silent_periods: u32,
    cpu_time: Option<Duration>,
}

impl Stall {
    pub(super) fn new(host: &impl Host, pulse: u64) -> Self {
        Self {
            pulse,
            next_look: host.now() + PERIOD,
            silent_periods: 0,
            cpu_time: None,
        }
    }

    /// Returns whether the thread should go on without a permit.
    pub(super) fn has_set_in(&mut self, host: &impl Host, pulse: u64) -> bool {
        if pulse != self.pulse {
            *self = Self::new(host, pulse);
            return false;
        }
        let now = host.now();
        if now < self.next_look {
            return false;
        }
        self.next_look = now + PERIOD;
        self.silent_periods += 1;
        let cpu_time = host.cpu_time();
        let earlier = self.cpu_time.replace(cpu_time);
        earlier.is_some_and(|earlier| cpu_time < earlier + BLOCKED)
            || self.silent_periods >= BUSY_PERIODS
    }
}
