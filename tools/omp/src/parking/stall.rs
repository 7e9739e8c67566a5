// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lets a parked thread notice that the running ones may be waiting for it.

use super::Host;
use std::time::Duration;

/// How often a parked thread checks for a stall.
pub(super) const PERIOD: Duration = Duration::from_millis(250);

/// A process that uses less CPU time than this in a period is blocked.
const MIN_CPU_TIME: Duration = Duration::from_millis(25);

/// Spinning on a lock looks just like a long chunk, so a busy team gets this many periods.
const MAX_BUSY_PERIODS: u32 = 40;

/// One parked thread's record of how long its team has left a ping unanswered.
pub(super) struct StallDetector {
    ping: u64,
    next_check: Duration,
    silent_periods: u32,
    cpu_time: Option<Duration>,
}

impl StallDetector {
    pub(super) fn new(host: &impl Host, ping: u64) -> Self {
        Self {
            ping,
            next_check: host.now() + PERIOD,
            silent_periods: 0,
            cpu_time: None,
        }
    }

    /// Returns whether the thread should go on without a permit.
    pub(super) fn is_stalled(&mut self, host: &impl Host, ping: u64) -> bool {
        if ping != self.ping {
            *self = Self::new(host, ping);
            return false;
        }
        let now = host.now();
        if now < self.next_check {
            return false;
        }
        self.next_check = now + PERIOD;
        self.silent_periods += 1;
        let cpu_time = host.cpu_time();
        let earlier = self.cpu_time.replace(cpu_time);
        earlier.is_some_and(|earlier| cpu_time < earlier + MIN_CPU_TIME)
            || self.silent_periods >= MAX_BUSY_PERIODS
    }
}
