// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the threads of one loop share.

use super::{
    timing::{Timing, TimingSum},
    Schedule, Space,
};
use corral_policy::{CoreType, Fixed};
use std::{
    ops::Range,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

/// The iterations of a loop, and what is known of their speed.
pub(crate) struct Pool {
    pub(super) schedule: Schedule,
    pub(super) count: u64,
    pub(super) space: Space,
    /// The first iteration that no thread has taken. It never passes `count`.
    front: AtomicU64,
    big: TimingSum,
    small: TimingSum,
    /// The threads that have run for long enough to be timed.
    pub(super) sampled: AtomicU32,
}

impl Pool {
    pub(crate) fn new(space: Space, schedule: Schedule) -> Self {
        Self {
            schedule,
            count: space.count(),
            space,
            front: AtomicU64::new(0),
            big: TimingSum::default(),
            small: TimingSum::default(),
            sampled: AtomicU32::new(0),
        }
    }

    /// Takes `wanted(iterations left)` iterations, rounded down to whole chunks but at least one.
    pub(super) fn take(&self, wanted: impl Fn(u64) -> u64) -> Option<Range<u64>> {
        let chunk = self.schedule.chunk.get();
        let mut taken = None;
        let advance = |front| {
            let left = self.count - front;
            let size = (wanted(left) / chunk).max(1) * chunk;
            let end = front + size.min(left);
            taken = (left != 0).then_some(front..end);
            (left != 0).then_some(end)
        };
        self.front.fetch_update(Relaxed, Relaxed, advance).ok()?;
        taken
    }

    pub(super) fn record(&self, core: CoreType, timing: Timing) {
        match core {
            CoreType::Big => self.big.add(timing),
            CoreType::Small => self.small.add(timing),
        }
    }

    /// The loop's speedup factor so far: 1 until both kinds of core have been timed.
    pub(super) fn factor(&self) -> Fixed {
        let (small, big) = (self.small.ns_per_iteration(), self.big.ns_per_iteration());
        small
            .zip(big)
            .map_or(Fixed::ONE, |(small, big)| small / big)
    }
}
