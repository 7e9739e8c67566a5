// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The contention indicators of applications and groups, and when they call for balancing.

use super::{pair::Both, peak_mbps, Settings};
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

/// The thresholds of algorithm 3, for one pair of groups.
pub(super) struct Thresholds {
    llc_ways: u32,
    peak: Fixed,
    llc_load: u32,
    low_bandwidth: Fixed,
    pub(super) bandwidth_load: Fixed,
}

impl Thresholds {
    pub(super) fn new(local: &Cache, remote: &Cache, settings: &Settings) -> Self {
        let peak = |cache| Fixed::whole(peak_mbps(cache, settings.peak_mbps).unwrap_or(u32::MAX));
        let peak = peak(local).min(peak(remote));
        let percent = |percent: u32| peak * Fixed::ratio(percent.into(), 100);
        Self {
            llc_ways: local.ways.min(remote.ways),
            peak,
            llc_load: settings.llc_load_threshold(local),
            low_bandwidth: percent(settings.low_bandwidth_percent),
            bandwidth_load: percent(settings.bandwidth_load_percent),
        }
    }

    /// Whether the pressure on the cache or on memory is both high and uneven.
    pub(super) fn are_exceeded(&self, loads: Both<Load>) -> bool {
        let (one, other) = (loads.local, loads.remote);
        let llc =
            one.llc.max(other.llc) > self.llc_ways && one.llc.abs_diff(other.llc) > self.llc_load;
        let bandwidth = one.bandwidth.max(other.bandwidth) > self.low_bandwidth
            && (one.bandwidth - other.bandwidth).abs() > self.bandwidth_load;
        llc || bandwidth
    }

    /// Whether the thresholds are exceeded `now`, and the loads would be more even `then`.
    pub(super) fn call_for(&self, now: Both<Load>, then: Both<Load>) -> bool {
        self.are_exceeded(now) && self.evens_out(now, then)
    }

    pub(super) fn evens_out(&self, now: Both<Load>, then: Both<Load>) -> bool {
        self.imbalance(then) + MIN_GAIN <= self.imbalance(now)
    }

    /// The differences in both loads, each as a part of what a group has.
    fn imbalance(&self, loads: Both<Load>) -> Fixed {
        let (one, other) = (loads.local, loads.remote);
        Fixed::ratio(one.llc.abs_diff(other.llc).into(), self.llc_ways.into())
            + (one.bandwidth - other.bandwidth).abs() / self.peak
    }
}
