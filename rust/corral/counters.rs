// SPDX-License-Identifier: GPL-2.0

//! The counters under `events/`: one for each fallback.

use kernel::sync::atomic::{Atomic, Relaxed};

/// `Documentation/ABI/testing/sysfs-kernel-corral` says what each one means.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    AlteredMasks,
    ClassShortages,
    DroppedCaps,
    DroppedEvents,
    DroppedSamples,
    EmptyPlacements,
    FailedAllocations,
    FailedDecisions,
    FailedPlacements,
    HotplugRescues,
    MissingPerfEvents,
    MonitorShortages,
    PanickedCalls,
    RacedPlacements,
    RefusedRegisters,
    StalledCalls,
    StarvedCalls,
    Suspends,
    UntrackedForks,
}

impl Counter {
    pub(crate) const ALL: [(Self, &'static str); 19] = [
        (Self::AlteredMasks, "altered_masks"),
        (Self::ClassShortages, "class_shortages"),
        (Self::DroppedCaps, "dropped_caps"),
        (Self::DroppedEvents, "dropped_events"),
        (Self::DroppedSamples, "dropped_samples"),
        (Self::EmptyPlacements, "empty_placements"),
        (Self::FailedAllocations, "failed_allocations"),
        (Self::FailedDecisions, "failed_decisions"),
        (Self::FailedPlacements, "failed_placements"),
        (Self::HotplugRescues, "hotplug_rescues"),
        (Self::MissingPerfEvents, "missing_perf_events"),
        (Self::MonitorShortages, "monitor_shortages"),
        (Self::PanickedCalls, "panicked_calls"),
        (Self::RacedPlacements, "raced_placements"),
        (Self::RefusedRegisters, "refused_registers"),
        (Self::StalledCalls, "stalled_calls"),
        (Self::StarvedCalls, "starved_calls"),
        (Self::Suspends, "suspends"),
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
