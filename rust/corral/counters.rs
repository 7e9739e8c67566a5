// SPDX-License-Identifier: GPL-2.0

//! The counters under `events/`: one for each fallback.

use kernel::sync::atomic::{Atomic, Relaxed};

/// `Documentation/ABI/testing/sysfs-kernel-corral` says what each one means.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    DroppedEvents,
    EmptyPlacements,
    FailedAllocations,
    FailedDecisions,
    FailedPlacements,
    HotplugRescues,
    RacedPlacements,
    UntrackedForks,
}

impl Counter {
    pub(crate) const ALL: [(Self, &'static str); 8] = [
        (Self::DroppedEvents, "dropped_events"),
        (Self::EmptyPlacements, "empty_placements"),
        (Self::FailedAllocations, "failed_allocations"),
        (Self::FailedDecisions, "failed_decisions"),
        (Self::FailedPlacements, "failed_placements"),
        (Self::HotplugRescues, "hotplug_rescues"),
        (Self::RacedPlacements, "raced_placements"),
        (Self::UntrackedForks, "untracked_forks"),
    ];
}

pub(crate) struct Counters([Atomic<u64>; Counter::ALL.len()]);

impl Counters {
    pub(crate) fn new() -> Self {
        Self(Counter::ALL.map(|_| Atomic::new(0)))
    }

    pub(crate) fn add(&self, counter: Counter, amount: u64) {
        self.0[counter as usize].add(amount, Relaxed);
    }

    pub(crate) fn bump(&self, counter: Counter) {
        self.add(counter, 1);
    }

    pub(crate) fn read(&self, counter: Counter) -> u64 {
        self.0[counter as usize].load(Relaxed)
    }
}
