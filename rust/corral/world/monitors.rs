// SPDX-License-Identifier: GPL-2.0

//! Each application's cache occupancy and bandwidth, and the feedback that holds it to its cap.

use super::{partitions::Programmed, World};
use crate::{
    counters::{Counter, Counters},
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
    /// The bandwidth is from a monitor, which does not see the application's enclaves.
    is_monitored: bool,
}

/// What the monitors have seen in one interval.
struct Interval<'a> {
    caches: &'a [Programmed],
    monitors_traffic: bool,
    now_ns: u64,
    elapsed_ns: u64,
}

impl Usage {
    fn read(&mut self, ticket: &Ticket, interval: &Interval<'_>) {
        let number = ticket.monitor.load(Relaxed) as usize;
        let (traffic_bytes, miss_bytes) = take_traffic(ticket);
        let traffic_bytes = traffic_bytes.filter(|_| interval.monitors_traffic && number != 0);
        let mbps = |bytes: u64| Fixed::ratio(bytes.saturating_mul(1000), interval.elapsed_ns);
        self.bandwidth_mbps = traffic_bytes.or(miss_bytes).map(|it| mbps(it).round());
        self.is_monitored = traffic_bytes.is_some();
        self.is_active = ticket.ran.xchg(false, Relaxed);

        let monitors = (interval.caches.iter()).filter_map(|it| it.domain.monitors.get(number));
        let held = monitors.filter_map(|monitor| {
            let monitor = monitor.reading.lock();
            let is_fresh = interval.now_ns.saturating_sub(monitor.read_ns) < STALE_NS;
            monitor.occupancy_bytes.filter(|_| is_fresh)
        });
        self.occupancy_bytes = held.reduce(u64::saturating_add);
    }

    /// Counts what an enclave has used as its application's too.
    fn include(&mut self, enclave: &Self) {
        self.is_active |= enclave.is_active;
        if let Some(bytes) = enclave.occupancy_bytes {
            self.occupancy_bytes = Some(bytes.saturating_add(self.occupancy_bytes.unwrap_or(0)));
        }
        if let Some(total) = self.bandwidth_mbps.as_mut().filter(|_| self.is_monitored) {
            *total = total.saturating_add(enclave.bandwidth_mbps.unwrap_or(0));
        }
    }

    fn follow_cap(&mut self, cap_mbps: Option<u32>, step_percent: u32, counters: &Counters) {
        self.delay_percent = match (cap_mbps, self.bandwidth_mbps) {
            (Some(cap), Some(mbps)) => next_delay(self.delay_percent, mbps, cap, step_percent),
            (Some(_), None) => {
                counters.bump(Counter::DroppedCaps);
                0
            }
            (None, _) => 0,
        };
    }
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
        for enclave in &mut self.enclaves.list {
            take_traffic(&enclave.ticket);
            enclave.usage = Usage::default();
        }
    }

    /// Brings each application's [`Usage`] up to date, if a plugin owns memory and it is time.
    /// The new delays are written with the plan that follows.
    pub(super) fn measure(&mut self, now_ns: u64) -> Result {
        let elapsed_ns = now_ns.saturating_sub(self.measured_ns);
        if self.tenures.memory().is_none() || self.is_asleep() || elapsed_ns < INTERVAL_NS {
            return Ok(());
        }
        // No plugin has to be started again when a rival has let go of them.
        if self.partitions.is_none() && self.tenures.0.iter().all(|it| !it.owns_memory) {
            self.probe_registers();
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
        let interval = Interval {
            caches,
            monitors_traffic,
            now_ns,
            elapsed_ns,
        };
        for application in self.applications.by_id.values_mut() {
            (application.usage).read(&application.account.ticket, &interval);
        }
        for enclave in &mut self.enclaves.list {
            enclave.usage.read(&enclave.ticket, &interval);
            let Some(application) = self.applications.by_id.get_mut(&enclave.application) else {
                continue;
            };
            application.usage.include(&enclave.usage);
            enclave.note_caches_in(&application.account.ticket);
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
            usage.follow_cap(cap, step_percent, &self.tracker.counters);
        }
        for enclave in (self.enclaves.list.iter_mut()).filter(|it| it.usage.is_active) {
            (enclave.usage).follow_cap(enclave.limits.mbps, step_percent, &self.tracker.counters);
        }
    }

    /// Gives each application and enclave that runs an RMID; if need be, that of one which does not.
    fn hand_out_monitors(&mut self) -> Result {
        let monitoring = self.platform.registers().capabilities.monitoring;
        let (Ok(monitoring), Some(partitions)) = (monitoring, &mut self.partitions) else {
            return Ok(());
        };
        let mut users = List::new();
        for it in self.applications.by_id.values() {
            users.push((it.usage.is_active, &it.account.ticket.monitor))?;
        }
        for it in &self.enclaves.list {
            users.push((it.usage.is_active, &it.ticket.monitor))?;
        }
        let with = |is_active| {
            users
                .iter()
                .filter(move |it| it.0 == is_active)
                .map(|it| it.1)
        };
        if with(true).all(|monitor| monitor.load(Relaxed) != 0) {
            return Ok(());
        }
        let mut taken = List::collect(users.iter().map(|it| it.1.load(Relaxed)))?;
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
