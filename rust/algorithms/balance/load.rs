// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The contention indicators of applications and groups, and when they call for balancing.

use super::{
    pair::{Both, Job},
    peak_mbps, Settings,
};
use crate::{class::critical_ways, learn::Program, Class};
use corral_policy::{Cache, Fixed};

/// The fall in imbalance that is worth a migration.
const MIN_GAIN: Fixed = Fixed::ratio(1, 100);

/// What one application asks of the group that it runs in.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub(super) class: Class,
    /// Its LLC load in ways, however many threads it has there.
    pub(super) llc: u32,
    /// The bandwidth load of each thread, in MB/s.
    pub(super) bandwidth: Fixed,
    /// Its slowdown with one way, which orders equal LLC loads.
    pub(super) sensitivity: Fixed,
    /// Its misses per 1,000 cycles with as many ways as its LLC load.
    pub(super) misses: Fixed,
}

impl Demand {
    pub(super) fn of(program: &Program<'_>, streaming_ways: u32) -> Self {
        let Program {
            busy,
            profile,
            class,
            ..
        } = *program;
        let llc = match class {
            Class::Light => 1,
            Class::Streaming => streaming_ways,
            Class::Sensitive => critical_ways(profile),
        };
        let per_thread = |mbps: u32| Fixed::ratio(mbps.into(), busy.threads.len() as u64);
        let monitored = busy.app.bandwidth_mbps.map(per_thread);
        Self {
            class,
            llc,
            bandwidth: monitored.unwrap_or(profile.bandwidth_mbps.at(llc)),
            sensitivity: profile.slowdown.at(1),
            misses: profile.misses_per_kilocycle.at(llc),
        }
    }
}

/// The aggregate loads of a group.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) llc: u32,
    pub(super) bandwidth: Fixed,
}

impl Load {
    /// The load with that many `threads` of another application.
    pub(super) fn with(self, demand: &Demand, threads: u32) -> Self {
        Self {
            llc: self
                .llc
                .saturating_add(if threads > 0 { demand.llc } else { 0 }),
            bandwidth: self.bandwidth + demand.bandwidth * Fixed::whole(threads),
        }
    }
}

impl Both<Load> {
    /// The loads with those of `job` added.
    pub(super) fn with(self, job: &Job) -> Self {
        Self {
            local: self.local.with(&job.demand, job.threads.local),
            remote: self.remote.with(&job.demand, job.threads.remote),
        }
    }

    pub(super) fn bandwidth_gap(self) -> Fixed {
        (self.local.bandwidth - self.remote.bandwidth).abs()
    }
}

/// The thresholds of algorithm 3, for one pair of groups.
///
/// A bandwidth load is that of the group's whole socket, since that is what saturates.
pub(super) struct Thresholds {
    llc_ways: u32,
    llc_load: u32,
    /// `None` if the peak is unknown, or if the groups share a socket, so that no move changes it.
    bandwidth: Option<BandwidthThresholds>,
    /// The traffic of the sockets' other groups, in MB/s.
    pub(super) elsewhere: Both<Fixed>,
}

#[derive(Clone, Copy)]
struct BandwidthThresholds {
    peak: Fixed,
    low: Fixed,
    gap: Fixed,
}

impl Thresholds {
    pub(super) fn new(caches: Both<&Cache>, elsewhere: Both<Fixed>, settings: &Settings) -> Self {
        let Both { local, remote } = caches;
        let peak = peak_mbps(local, settings.peak_mbps).min(peak_mbps(remote, settings.peak_mbps));
        let peak = if local.socket == remote.socket {
            None
        } else {
            peak.map(Fixed::whole)
        };
        let percent = |percent: u32| Fixed::ratio(percent.into(), 100);
        Self {
            llc_ways: local.ways.min(remote.ways),
            llc_load: settings.llc_load_threshold(local),
            bandwidth: peak.map(|peak| BandwidthThresholds {
                peak,
                low: peak * percent(settings.low_bandwidth_percent),
                gap: peak * percent(settings.bandwidth_load_percent),
            }),
            elsewhere,
        }
    }

    /// The aggregate loads with `jobs` in the two groups.
    pub(super) fn loads(&self, jobs: &[Job]) -> Both<Load> {
        let empty = self.elsewhere.map(|bandwidth| Load { llc: 0, bandwidth });
        jobs.iter().fold(empty, Both::with)
    }

    /// Whether the applications of either group want more ways than it has.
    pub(super) fn is_cache_short(&self, loads: Both<Load>) -> bool {
        loads.local.llc.max(loads.remote.llc) > self.llc_ways
    }

    pub(super) fn is_bandwidth_uneven(&self, loads: Both<Load>) -> bool {
        (self.bandwidth).is_some_and(|bandwidth| loads.bandwidth_gap() > bandwidth.gap)
    }

    /// Whether the pressure on the cache or on memory is both high and uneven.
    pub(super) fn are_exceeded(&self, loads: Both<Load>) -> bool {
        let (one, other) = (loads.local, loads.remote);
        let is_busy =
            |bandwidth: BandwidthThresholds| one.bandwidth.max(other.bandwidth) > bandwidth.low;
        (self.is_cache_short(loads) && one.llc.abs_diff(other.llc) > self.llc_load)
            || (self.bandwidth.is_some_and(is_busy) && self.is_bandwidth_uneven(loads))
    }

    /// Whether the thresholds are exceeded `now`, and the loads would be more even `then`.
    pub(super) fn call_for(&self, now: Both<Load>, then: Both<Load>) -> bool {
        self.are_exceeded(now) && self.imbalance(then) + MIN_GAIN <= self.imbalance(now)
    }

    /// The differences in both loads, each as a part of what there is.
    fn imbalance(&self, loads: Both<Load>) -> Fixed {
        let llc_gap = loads.local.llc.abs_diff(loads.remote.llc);
        let bandwidth = self
            .bandwidth
            .map(|bandwidth| loads.bandwidth_gap() / bandwidth.peak);
        Fixed::ratio(llc_gap.into(), self.llc_ways.into()) + bandwidth.unwrap_or_default()
    }
}
