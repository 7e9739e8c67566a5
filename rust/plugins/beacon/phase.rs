// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One loop of one thread, from its beacon to its completion.

use super::{Parameters, MS};
use corral_policy::{Beacon, Cpu, Fixed, Sample, Thread};

/// A loop whose IPC is below this part of its best has slowed down.
const SLOWED: Fixed = Fixed::ratio(4, 5);
/// A loop keeps its share for at least this long, whatever its forecast.
const MIN_LEASE_NS: u64 = 1000 * MS;
/// A loop without a forecast keeps its share for this long.
const UNTIMED_LEASE_NS: u64 = 60_000 * MS;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Waiting,
    /// In the group that has this CPU. Groups are renumbered when CPUs come and go.
    Running(Cpu),
    /// It runs, and has no share.
    Uncounted,
    /// It runs, and needs none. The paper calls it a filler.
    Light,
}

#[derive(Clone, Copy)]
pub(super) struct Phase {
    pub(super) beacon: Beacon,
    pub(super) stage: Stage,
    pub(super) announced_ns: u64,
    pub(super) began_ns: u64,
    /// Bytes of cache for a reuse loop, and MB/s for a stream.
    pub(super) demand: u64,
    /// Its forecast is doubtful, so counters check it.
    pub(super) is_watched: bool,
    best_ipc: Fixed,
    has_slowed: bool,
}

impl Phase {
    /// What `thread` is in now, after `known`.
    pub(super) fn current(known: Option<Self>, thread: &Thread, now_ns: u64) -> Option<Self> {
        let beacon = thread.hints.beacon?;
        // The beacon stops waiting once it is admitted, and is still the same one.
        let waits = known.map_or(beacon.waits, |known| known.beacon.waits);
        let same = known.filter(|known| known.beacon == Beacon { waits, ..beacon });
        let mut phase = same.unwrap_or_else(|| Self::new(beacon, now_ns));
        // It never asked, or began before the plugin did.
        if phase.stage == Stage::Waiting && !beacon.waits {
            phase.begin(thread.cpu, now_ns);
        }
        Some(phase)
    }

    fn new(beacon: Beacon, now_ns: u64) -> Self {
        let bytes = beacon.footprint_bytes;
        let mbps = bytes.saturating_mul(1000).checked_div(beacon.duration_ns);
        let mbps = mbps.unwrap_or(0);
        Self {
            beacon,
            stage: Stage::Waiting,
            announced_ns: now_ns,
            began_ns: now_ns,
            demand: if beacon.reuses { bytes } else { mbps },
            is_watched: beacon.is_expected,
            best_ipc: Fixed::ZERO,
            has_slowed: false,
        }
    }

    pub(super) fn begin(&mut self, cpu: Cpu, now_ns: u64) {
        (self.stage, self.began_ns) = (Stage::Running(cpu), now_ns);
    }

    pub(super) fn cpu(&self) -> Option<Cpu> {
        match self.stage {
            Stage::Running(cpu) => Some(cpu),
            Stage::Waiting | Stage::Uncounted | Stage::Light => None,
        }
    }

    pub(super) fn end_ns(&self) -> u64 {
        self.began_ns.saturating_add(self.beacon.duration_ns)
    }

    /// The part of its time that is too short to matter.
    pub(super) fn overlap_ns(&self, parameters: &Parameters) -> u64 {
        (self.beacon.duration_ns).saturating_mul(parameters.overlap_percent) / 100
    }

    /// Says whether it has just become light. A footprint that is only expected may be far off.
    pub(super) fn exempt_if_light(&mut self, parameters: &Parameters) -> bool {
        let is_small = self.beacon.footprint_bytes < parameters.light_kb.saturating_mul(1024);
        let becomes_light = is_small && !self.beacon.is_expected && self.stage != Stage::Light;
        if becomes_light {
            (self.stage, self.is_watched) = (Stage::Light, false);
        }
        becomes_light
    }

    /// Takes the share of a loop that may never complete. Says whether it did.
    pub(super) fn expire(&mut self, now_ns: u64, parameters: &Parameters) -> bool {
        let lease_ns = match self.beacon.duration_ns {
            0 => UNTIMED_LEASE_NS,
            ns => ns.saturating_mul(parameters.overrun).max(MIN_LEASE_NS),
        };
        let has_expired = self.cpu().is_some() && now_ns.saturating_sub(self.began_ns) > lease_ns;
        if has_expired {
            self.stage = Stage::Uncounted;
        }
        has_expired
    }

    pub(super) fn measure(&mut self, sample: &Sample) {
        if self.cpu().is_none() {
            return;
        }
        if let (Some(ipc), true) = (sample.ipc(), self.beacon.reuses) {
            self.best_ipc = self.best_ipc.max(ipc);
            self.has_slowed = ipc < SLOWED * self.best_ipc;
        } else if self.is_watched && !self.beacon.reuses {
            let mbps = sample.miss_bandwidth_mbps();
            self.demand = mbps.map_or(self.demand, |mbps| mbps.round().into());
        }
    }

    /// Where it runs, if it has slowed down since the last call.
    pub(super) fn take_slowdown(&mut self) -> Option<Cpu> {
        core::mem::take(&mut self.has_slowed).then(|| self.cpu())?
    }

    pub(super) fn class(self) -> &'static str {
        match self.stage {
            Stage::Waiting => "waiting",
            Stage::Uncounted => "overrun",
            Stage::Light => "light",
            Stage::Running(_) if self.beacon.reuses => "reuse",
            Stage::Running(_) => "stream",
        }
    }
}
