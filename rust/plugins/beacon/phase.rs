// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One loop of one thread, from its beacon to its completion.

use super::{Parameters, FOLLOW_UP_NS, MS};
use corral_policy::{Beacon, Cpu, Fixed, PerfEvent, Sample, Thread};

/// A loop keeps its share for at least this long, whatever its forecast.
const MIN_LEASE_NS: u64 = 1000 * MS;
/// A loop without a forecast keeps its share for this long.
const UNTIMED_LEASE_NS: u64 = 60_000 * MS;
/// Misses that are further apart than this cost a loop next to nothing.
const RARE_MISS_NS: u64 = 20_000;

/// A group is named by one of its CPUs, since groups are renumbered when CPUs come and go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// In its beacon, or suspended.
    Waiting,
    /// It runs in this group, and has a share there.
    Sharing(Cpu),
    /// It runs in this group, though it does not fit.
    Overflowing(Cpu),
    /// It runs anywhere, and may never complete.
    Uncounted,
    /// It runs anywhere, and needs no share. The paper calls it a filler.
    Light,
}

#[derive(Clone, Copy)]
pub(super) struct Phase {
    pub(super) beacon: Beacon,
    pub(super) stage: Stage,
    pub(super) announced_ns: u64,
    /// When it last got a share.
    pub(super) shared_ns: u64,
    /// The cache that it needs, if it reuses its data.
    pub(super) cache_bytes: u64,
    /// Its traffic, if it streams.
    pub(super) mbps: u64,
    /// It has passed its beacon, so only a suspension can hold it.
    pub(super) has_begun: bool,
    /// As of the last decision.
    pub(super) was_running: bool,
    /// As of the last decision, other loops leave it too little cache.
    pub(super) is_crowded: bool,
    pub(super) waited_ns: u64,
    /// The time for which it has been allowed to run.
    pub(super) ran_ns: u64,
    /// Its CPU time with room in the cache, and crowded.
    pub(super) with_room_ns: u64,
    pub(super) crowded_ns: u64,
    /// That of its thread at the last decision.
    run_time_ns: u64,
    /// The part of its references to the shared cache that missed, once that has settled.
    pub(super) miss_ratio: Option<Fixed>,
    /// Its next sample has the misses with which it fills the cache after a change.
    is_warming: bool,
}

impl Phase {
    /// What `thread` is in now, after `known`.
    pub(super) fn current(known: Option<Self>, thread: &Thread, now_ns: u64) -> Option<Self> {
        let beacon = thread.hints.beacon?;
        // The beacon stops waiting once it is admitted, and is still the same one.
        let waits = known.map_or(beacon.waits, |known| known.beacon.waits);
        let same = known.filter(|known| known.beacon == Beacon { waits, ..beacon });
        let mut phase = same.unwrap_or_else(|| Self::new(beacon, thread, now_ns));
        let before_ns = core::mem::replace(&mut phase.run_time_ns, thread.run_time_ns);
        phase.add_cpu_time(thread.run_time_ns.saturating_sub(before_ns));
        // It never asked, or began before the plugin did.
        if !phase.has_begun && !beacon.waits {
            phase.share(thread.cpu, now_ns);
            (phase.has_begun, phase.was_running) = (true, true);
        }
        Some(phase)
    }

    fn new(beacon: Beacon, thread: &Thread, now_ns: u64) -> Self {
        let bytes = beacon.footprint_bytes;
        let mbps = bytes.saturating_mul(1000).checked_div(beacon.duration_ns);
        Self {
            beacon,
            stage: Stage::Waiting,
            announced_ns: now_ns,
            shared_ns: now_ns,
            cache_bytes: bytes,
            mbps: mbps.unwrap_or(0),
            has_begun: false,
            was_running: false,
            is_crowded: false,
            waited_ns: 0,
            ran_ns: 0,
            with_room_ns: 0,
            crowded_ns: 0,
            run_time_ns: thread.run_time_ns,
            miss_ratio: None,
            is_warming: true,
        }
    }

    pub(super) fn share(&mut self, cpu: Cpu, now_ns: u64) {
        (self.stage, self.shared_ns) = (Stage::Sharing(cpu), now_ns);
        self.forget_misses();
    }

    /// Its group, if it runs in one.
    pub(super) fn cpu(&self) -> Option<Cpu> {
        match self.stage {
            Stage::Sharing(cpu) | Stage::Overflowing(cpu) => Some(cpu),
            Stage::Waiting | Stage::Uncounted | Stage::Light => None,
        }
    }

    pub(super) fn has_share(&self) -> bool {
        matches!(self.stage, Stage::Sharing(_))
    }

    pub(super) fn overflows(&self) -> bool {
        matches!(self.stage, Stage::Overflowing(_))
    }

    /// Whether it has a share or wants one.
    pub(super) fn is_heavy(&self) -> bool {
        !matches!(self.stage, Stage::Uncounted | Stage::Light)
    }

    /// Accounts for the time since the last decision.
    pub(super) fn spend(&mut self, passed_ns: u64) {
        let total = if self.was_running {
            &mut self.ran_ns
        } else {
            &mut self.waited_ns
        };
        *total = total.saturating_add(passed_ns);
    }

    pub(super) fn add_cpu_time(&mut self, cpu_ns: u64) {
        let total = if self.is_crowded {
            &mut self.crowded_ns
        } else {
            &mut self.with_room_ns
        };
        *total = total.saturating_add(cpu_ns);
    }

    /// Whether waiting for one more decision could take it beyond the operator's bound.
    pub(super) fn is_overdue(&self, parameters: &Parameters) -> bool {
        self.waited_ns.saturating_add(FOLLOW_UP_NS) >= parameters.max_wait_ms.saturating_mul(MS)
    }

    /// What is left of its forecast.
    pub(super) fn remaining_ns(&self) -> u64 {
        self.beacon.duration_ns.saturating_sub(self.ran_ns)
    }

    /// The part of its time that is too short to matter.
    pub(super) fn overlap_ns(&self, parameters: &Parameters) -> u64 {
        (self.beacon.duration_ns).saturating_mul(parameters.overlap_percent) / 100
    }

    /// Says whether it has just become light. A footprint that is only expected may be far off.
    pub(super) fn exempt_if_light(&mut self, light_bytes: u64) -> bool {
        let is_small = self.beacon.footprint_bytes < light_bytes;
        let becomes_light = is_small && !self.beacon.is_expected && self.stage != Stage::Light;
        if becomes_light {
            self.stage = Stage::Light;
        }
        becomes_light
    }

    /// Takes the share of a loop that may never complete. Says whether it did.
    pub(super) fn expire(&mut self, parameters: &Parameters) -> bool {
        let lease_ns = match self.beacon.duration_ns {
            0 => UNTIMED_LEASE_NS,
            ns => ns.saturating_mul(parameters.overrun).max(MIN_LEASE_NS),
        };
        let has_expired = self.cpu().is_some() && self.ran_ns > lease_ns;
        if has_expired {
            self.stage = Stage::Uncounted;
        }
        has_expired
    }

    pub(super) fn measure(&mut self, sample: &Sample) {
        if self.beacon.is_expected {
            let mbps = sample.miss_bandwidth_mbps();
            self.mbps = mbps.map_or(self.mbps, |mbps| mbps.round().into());
        }
        if core::mem::take(&mut self.is_warming) {
            return;
        }
        let misses = sample.count(PerfEvent::CacheMisses);
        let counts = misses.zip(sample.count(PerfEvent::CacheReferences));
        self.miss_ratio = counts.map(|(misses, references)| {
            if misses.saturating_mul(RARE_MISS_NS) <= sample.run_time_ns {
                Fixed::ZERO
            } else {
                Fixed::ratio(misses, references.max(misses))
            }
        });
    }

    /// Follows a change of what it shares the cache with.
    pub(super) fn forget_misses(&mut self) {
        (self.miss_ratio, self.is_warming) = (None, true);
    }

    pub(super) fn class(self) -> &'static str {
        match self.stage {
            Stage::Waiting => "waiting",
            Stage::Overflowing(_) => "overflow",
            Stage::Uncounted => "overrun",
            Stage::Light => "light",
            Stage::Sharing(_) if self.beacon.reuses => "reuse",
            Stage::Sharing(_) => "stream",
        }
    }
}
