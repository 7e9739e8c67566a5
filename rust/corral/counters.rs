// SPDX-License-Identifier: GPL-2.0

//! The counters under `events/`: one for each fallback.

use kernel::sync::atomic::{Atomic, Relaxed};

/// `Documentation/ABI/testing/sysfs-kernel-corral` says what each one means.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    AlteredMasks,
    ClassShortages,
    CpuChanges,
    DroppedCaps,
    DroppedEvents,
    DroppedSamples,
    EmptyPlacements,
    FailedAllocations,
    FailedDecisions,
    FailedPlacements,
    FullScans,
    HotplugRescues,
    IgnoredLimits,
    LostRules,
    MissingPerfEvents,
    MonitorShortages,
    PanickedCalls,
    QuotaRefusals,
    RacedPlacements,
    RefusedRegisters,
    SkippedDecisions,
    StalledCalls,
    StarvedCalls,
    StoppedRuntimes,
    Suspends,
    UntrackedForks,
    YieldedRegisters,
}

impl Counter {
    pub(crate) const ALL: [(Self, &'static str); 27] = [
        (Self::AlteredMasks, "altered_masks"),
        (Self::ClassShortages, "class_shortages"),
        (Self::CpuChanges, "cpu_changes"),
        (Self::DroppedCaps, "dropped_caps"),
        (Self::DroppedEvents, "dropped_events"),
        (Self::DroppedSamples, "dropped_samples"),
        (Self::EmptyPlacements, "empty_placements"),
        (Self::FailedAllocations, "failed_allocations"),
        (Self::FailedDecisions, "failed_decisions"),
        (Self::FailedPlacements, "failed_placements"),
        (Self::FullScans, "full_scans"),
        (Self::HotplugRescues, "hotplug_rescues"),
        (Self::IgnoredLimits, "ignored_limits"),
        (Self::LostRules, "lost_rules"),
        (Self::MissingPerfEvents, "missing_perf_events"),
        (Self::MonitorShortages, "monitor_shortages"),
        (Self::PanickedCalls, "panicked_calls"),
        (Self::QuotaRefusals, "quota_refusals"),
        (Self::RacedPlacements, "raced_placements"),
        (Self::RefusedRegisters, "refused_registers"),
        (Self::SkippedDecisions, "skipped_decisions"),
        (Self::StalledCalls, "stalled_calls"),
        (Self::StarvedCalls, "starved_calls"),
        (Self::StoppedRuntimes, "stopped_runtimes"),
        (Self::Suspends, "suspends"),
        (Self::UntrackedForks, "untracked_forks"),
        (Self::YieldedRegisters, "yielded_registers"),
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
