// SPDX-License-Identifier: GPL-2.0

//! Each application's cache occupancy and bandwidth, and the feedback that holds it to its cap.

use super::World;
use crate::{
    counters::Counter,
    hardware::{
        meter::scaled,
        ports::{Reading, Ticket},
        Throttling,
    },
    tracker::now_ns,
};
use corral_policy::{Fixed, List, Sample};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use kernel_ext::perf;

/// Traffic arrives a tick at a time, so a shorter interval would be noisy.
const INTERVAL_NS: u64 = 250_000_000;
/// An application that has not run on a cache for this long is taken to hold none of it.
const STALE_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub(super) struct Monitors {
    /// RMIDs are handed out in a circle, so that the lines of a previous owner have time to go.
    last_given: u32,
}

/// What is known of one application's use of memory.
#[derive(Default)]
pub(super) struct Usage {
    pub(super) occupancy_bytes: Option<u64>,
    pub(super) bandwidth_mbps: Option<u32>,
    /// What [`Throttling::Delay`] is set to for it.
    pub(super) delay_percent: u32,
    is_active: bool,
}

/// The delay that brings `measured_mbps` under `cap_mbps`, if bandwidth follows the share of its
/// requests that a core keeps.
fn next_delay(delay_percent: u32, measured_mbps: u32, cap_mbps: u32, step: u32) -> u32 {
    // Without the margin, noise would flap between two steps when the cap falls on one.
    let allowed = Fixed::ratio(u64::from(cap_mbps) * 105, u64::from(measured_mbps) * 100);
    let share = allowed.of((100 - delay_percent).into()).min(100) as u32;
    (100 - share)
        .next_multiple_of(step)
        .min((100 - step) / step * step)
}

/// The bytes since the last call: as monitored, and as estimated from misses.
fn take_traffic(ticket: &Ticket) -> (Option<u64>, Option<u64>) {
    let take = |total: &Atomic<u64>| total.xchg(0, Relaxed);
    let monitored = take(&ticket.traffic_bytes);
    let misses = perf::Reading {
        count: take(&ticket.misses),
        running_ns: take(&ticket.counted_ns),
    };
    let misses = scaled(misses, take(&ticket.run_time_ns));
    (
        (ticket.readings.xchg(0, Relaxed) >= 0).then_some(monitored),
        misses.map(|misses| misses.saturating_mul(Sample::LINE_BYTES)),
    )
}

impl World {
    /// Forgets what was measured for the last owner of memory, or before a suspend.
    pub(super) fn restart_measuring(&mut self) {
        self.measured_ns = now_ns();
        for application in self.applications.by_id.values_mut() {
            take_traffic(&application.account.ticket);
            application.usage = Usage::default();
        }
    }

    /// Brings each application's [`Usage`] up to date, if a plugin owns memory and it is time.
    /// The new delays are written with the plan that follows.
    pub(super) fn measure(&mut self, now_ns: u64) -> Result {
        let elapsed_ns = now_ns.saturating_sub(self.measured_ns);
        if self.tenures.memory().is_none() || self.is_asleep() || elapsed_ns < INTERVAL_NS {
            return Ok(());
        }
        self.follow_registers()?;
        self.measured_ns = now_ns;
        self.read_tickets(now_ns, elapsed_ns);
        self.follow_caps();
        self.hand_out_monitors()
    }

    fn read_tickets(&mut self, now_ns: u64, elapsed_ns: u64) {
        let monitoring = self.platform.registers().capabilities.monitoring;
        let monitors_traffic = monitoring.is_ok_and(|it| it.traffic_bits.is_some());
        let caches = self
            .partitions
            .as_ref()
            .map_or(&[][..], |it| &it.caches[..]);

        for application in self.applications.by_id.values_mut() {
            let (ticket, usage) = (&application.account.ticket, &mut application.usage);
            let number = ticket.monitor.load(Relaxed) as usize;
            let (traffic_bytes, miss_bytes) = take_traffic(ticket);
            let traffic_bytes = traffic_bytes.filter(|_| monitors_traffic && number != 0);
            let bytes = traffic_bytes.or(miss_bytes);
            let mbps = |bytes: u64| Fixed::ratio(bytes.saturating_mul(1000), elapsed_ns).round();
            usage.bandwidth_mbps = bytes.map(mbps);
            usage.is_active = ticket.ran.xchg(false, Relaxed);

            let monitors = caches
                .iter()
                .filter_map(|it| it.domain.monitors.get(number));
            let held = monitors.filter_map(|monitor| {
                let monitor = monitor.reading.lock();
                let is_fresh = now_ns.saturating_sub(monitor.read_ns) < STALE_NS;
                monitor.occupancy_bytes.filter(|_| is_fresh)
            });
            usage.occupancy_bytes = held.reduce(u64::saturating_add);
        }
    }

    /// Intel limits a share of each core's requests, not MB/s, so the share is found by feedback.
    fn follow_caps(&mut self) {
        let throttling = self.platform.registers().capabilities.throttling;
        let (Ok(Throttling::Delay { step_percent, .. }), Some(plan)) =
            (throttling, self.tenures.memory())
        else {
            return;
        };
        let caches = self
            .partitions
            .as_ref()
            .map_or(&[][..], |it| &it.caches[..]);
        for (&id, application) in &mut self.applications.by_id {
            let usage = &mut application.usage;
            if !usage.is_active {
                continue;
            }
            // Its bandwidth is one figure, so that is held to the caps of the caches it used.
            let shares = caches.iter().zip(&application.account.ticket.shares);
            let used = shares.filter(|(_, share)| share.ran.xchg(false, Relaxed));
            let caps = used.map(|(cache, _)| plan.allotment(id, cache.domain.id)?.cap_mbps);
            let cap = caps
                .reduce(|sum, cap| Some(sum?.saturating_add(cap?)))
                .flatten();
            usage.delay_percent = match (cap, usage.bandwidth_mbps) {
                (Some(cap), Some(mbps)) => next_delay(usage.delay_percent, mbps, cap, step_percent),
                (Some(_), None) => {
                    self.tracker.counters.bump(Counter::DroppedCaps);
                    0
                }
                (None, _) => 0,
            };
        }
    }

    /// Gives each application that runs an RMID; if need be, that of one which does not.
    fn hand_out_monitors(&mut self) -> Result {
        let monitoring = self.platform.registers().capabilities.monitoring;
        let (Ok(monitoring), Some(partitions)) = (monitoring, &mut self.partitions) else {
            return Ok(());
        };
        let with = |is_active| {
            let applications = self.applications.by_id.values();
            let chosen = applications.filter(move |it| it.usage.is_active == is_active);
            chosen.map(|it| &it.account.ticket.monitor)
        };
        if with(true).all(|monitor| monitor.load(Relaxed) != 0) {
            return Ok(());
        }
        let mut taken =
            List::collect(Iterator::chain(with(true), with(false)).map(|it| it.load(Relaxed)))?;
        taken.sort_by_key(|number| *number);
        let last = partitions.monitors.last_given;
        let unused = Iterator::chain(last + 1..monitoring.monitors, 1..=last)
            .filter(|number| taken.binary_search(number).is_err());
        let idle = with(false)
            .map(|it| it.xchg(0, Relaxed))
            .filter(|&number| number != 0);
        let mut free = Iterator::chain(unused, idle);

        for monitor in with(true).filter(|it| it.load(Relaxed) == 0) {
            let Some(number) = free.next() else {
                self.tracker.counters.bump(Counter::MonitorShortages);
                break;
            };
            for cache in &partitions.caches {
                if let Some(reused) = cache.domain.monitors.get(number as usize) {
                    *reused.reading.lock() = Reading::default();
                }
            }
            monitor.store(number, Relaxed);
            partitions.monitors.last_given = number;
        }
        Ok(())
    }
}
