// SPDX-License-Identifier: GPL-2.0

//! Each application's cache occupancy and bandwidth, and the feedback that holds it to its cap.

use super::{partitions::Partition, pqr::Reading, subgroups::Subgroup, Rdt, State};
use crate::{
    counters::{Counter, Counters},
    processor::Throttling,
    tasks::{scaled, Application, RdtGroup},
    time::now_ns,
};
use corral_policy::{ApplicationId, Fixed, List, Sample};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kernel_ext::perf;

/// Traffic arrives a tick at a time, so a shorter interval would be noisy.
const INTERVAL_NS: u64 = 250_000_000;
/// An application that has not run on a cache for this long is taken to hold none of it.
const STALE_NS: u64 = 1_000_000_000;
/// After this long without running or an allotment, it loses its monitor and costs nothing more.
/// One that has no monitor to lose is dropped after [`INTERVAL_NS`], so that few sleepers are kept.
const IDLE_NS: u64 = 5_000_000_000;

/// The applications that have run lately or have an allotment. No other has a class or a monitor.
#[derive(Default)]
pub(super) struct Monitored {
    /// In order of id.
    list: List<Entry>,
    /// When their bandwidth was last worked out.
    measured_ns: u64,
    /// Whether some were added since the monitors were last handed out.
    has_newcomers: bool,
}

struct Entry {
    application: Arc<Application>,
    usage: Usage,
    /// When it was last added.
    wanted_ns: u64,
}

/// What is known of one group's use of memory.
#[derive(Default)]
pub(super) struct Usage {
    pub(super) occupancy_bytes: Option<u64>,
    pub(super) bandwidth_mbps: Option<u32>,
    /// What [`Throttling::Delay`] is set to for it.
    pub(super) delay_percent: u32,
    is_active: bool,
    /// The bandwidth is from a monitor, which does not see the application's subgroups.
    is_monitored: bool,
}

/// What the monitors have seen in one interval.
struct Interval<'a> {
    caches: &'a [Partition],
    monitors_traffic: bool,
    now_ns: u64,
    elapsed_ns: u64,
}

impl Monitored {
    fn position(&self, id: ApplicationId) -> Result<usize, usize> {
        let id_of = |entry: &Entry| entry.application.id;
        self.list.binary_search_by_key(&id, id_of)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Application> {
        self.list.iter().map(|entry| &*entry.application)
    }

    pub(super) fn usage(&self, id: ApplicationId) -> Option<&Usage> {
        Some(&self.list.get(self.position(id).ok()?)?.usage)
    }

    pub(super) fn add(&mut self, application: &Arc<Application>, wanted_ns: u64) -> Result {
        match self.position(application.id) {
            Ok(index) => self.list[index].wanted_ns = wanted_ns,
            Err(index) => {
                self.has_newcomers = true;
                let entry = Entry {
                    application: application.clone(),
                    usage: Usage {
                        is_active: true,
                        ..Usage::default()
                    },
                    wanted_ns,
                };
                self.list.insert(index, entry)?;
            }
        }
        Ok(())
    }

    /// Drops those that have ended, and those that are idle and in the default class.
    fn prune(&mut self, now_ns: u64) {
        self.list.retain(|entry| {
            let group = &entry.application.rdt;
            let has_class = || {
                let mut domains = group.domains().iter();
                domains.any(|state| state.closid.load(Relaxed) != 0)
            };
            let has_monitor = group.rmid.load(Relaxed) != 0;
            let kept_ns = if has_monitor { IDLE_NS } else { INTERVAL_NS };
            let is_recent = now_ns < entry.wanted_ns + kept_ns;
            let stays = entry.application.threads() > 0 && (is_recent || has_class());
            if !stays {
                group.rmid.store(0, Relaxed);
            }
            stays
        });
    }
}

impl Usage {
    fn read(&mut self, group: &RdtGroup, interval: &Interval<'_>) {
        let rmid = group.rmid.load(Relaxed);
        let (traffic_bytes, miss_bytes) = take_traffic(group);
        let traffic_bytes = traffic_bytes.filter(|_| interval.monitors_traffic && rmid != 0);
        let mbps =
            |bytes: u64| Fixed::ratio(bytes.saturating_mul(1000), interval.elapsed_ns).round();
        self.bandwidth_mbps = traffic_bytes.or(miss_bytes).map(mbps);
        self.is_monitored = traffic_bytes.is_some();
        self.is_active = group.ran.xchg(false, Relaxed);

        let caches = interval.caches.iter();
        let monitors = caches.flat_map(|cache| cache.domain.monitors(rmid));
        let held = monitors.filter_map(|monitor| {
            let monitor = monitor.reading.lock();
            let is_fresh = interval.now_ns.saturating_sub(monitor.read_ns) < STALE_NS;
            is_fresh.then_some(monitor.occupancy_bytes?)
        });
        self.occupancy_bytes = held.reduce(u64::saturating_add);
    }

    /// Counts what a subgroup has used as its application's too.
    fn include(&mut self, subgroup: &Self) {
        self.is_active |= subgroup.is_active;
        if let Some(bytes) = subgroup.occupancy_bytes {
            self.occupancy_bytes = Some(bytes.saturating_add(self.occupancy_bytes.unwrap_or(0)));
        }
        if let (Some(total), true) = (&mut self.bandwidth_mbps, self.is_monitored) {
            *total = total.saturating_add(subgroup.bandwidth_mbps.unwrap_or(0));
        }
    }

    fn update_delay(&mut self, cap_mbps: Option<u32>, step_percent: u32, counters: &Counters) {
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
    let longest = (100 - step) / step * step;
    (100 - share).next_multiple_of(step).min(longest)
}

/// The bytes since the last call: as monitored, and as estimated from misses.
fn take_traffic(group: &RdtGroup) -> (Option<u64>, Option<u64>) {
    let take = |total: &Atomic<u64>| total.xchg(0, Relaxed);
    let monitored = take(&group.traffic_bytes);
    let misses = perf::Reading {
        count: take(&group.misses),
        running_ns: take(&group.counted_ns),
    };
    let misses = scaled(misses, take(&group.run_time_ns));
    let is_reliable = group.readings.xchg(0, Relaxed) >= 0;
    let estimated = misses.map(|misses| misses.saturating_mul(Sample::LINE_BYTES));
    (is_reliable.then_some(monitored), estimated)
}

impl Rdt {
    /// Monitors the applications that are `awake`, and brings each [`Usage`] up to date if it is
    /// time. The new delays are written with the plan that follows.
    pub(crate) fn measure(
        &self,
        now_ns: u64,
        awake: &mut dyn Iterator<Item = &Arc<Application>>,
    ) -> Result {
        let state = &mut *self.state.lock();
        if !self.is_in_use() || self.machine.must_reset_hardware() {
            return Ok(());
        }
        for application in awake {
            state.applications.add(application, now_ns)?;
        }
        state.applications.prune(now_ns);
        let elapsed_ns = now_ns.saturating_sub(state.applications.measured_ns);
        let has_newcomers = core::mem::take(&mut state.applications.has_newcomers);
        if elapsed_ns < INTERVAL_NS {
            // A line counts for the monitor that loaded it, so a newcomer must not wait for one.
            if has_newcomers {
                state.assign_rmids(&self.tasks.deferred.counters)?;
            }
            return Ok(());
        }
        // No plugin has to be started again when another program has let go of the registers.
        if state.partitions.is_none() && !self.has_owner.load(Relaxed) {
            self.probe_locked(state);
        }
        self.take_or_release(state)?;
        state.applications.measured_ns = now_ns;
        state.read_groups(now_ns, elapsed_ns);
        state.update_delays(&self.tasks.deferred.counters);
        state.assign_rmids(&self.tasks.deferred.counters)
    }
}

impl State {
    /// The groups of all applications and subgroups.
    pub(super) fn groups(&mut self) -> impl Iterator<Item = (&RdtGroup, &mut Usage)> {
        let entries = self.applications.list.iter_mut();
        let applications = entries.map(|entry| (&entry.application.rdt, &mut entry.usage));
        let subgroups = self.subgroups.list.iter_mut();
        let subgroups = subgroups.map(|subgroup| (&*subgroup.group, &mut subgroup.usage));
        Iterator::chain(applications, subgroups)
    }

    /// Forgets what was measured for the last owner of memory, or before a suspend.
    pub(super) fn restart_measuring(&mut self) {
        self.applications.measured_ns = now_ns();
        self.applications.has_newcomers = true;
        for (group, usage) in self.groups() {
            take_traffic(group);
            *usage = Usage {
                is_active: usage.is_active,
                ..Usage::default()
            };
        }
    }

    fn read_groups(&mut self, now_ns: u64, elapsed_ns: u64) {
        let partitions = self.partitions.as_ref();
        let interval = Interval {
            caches: partitions.map_or(&[], |partitions| &partitions.caches),
            monitors_traffic: partitions.is_some() && self.processor.traffic_monitoring().is_ok(),
            now_ns,
            elapsed_ns,
        };
        for entry in self.applications.list.iter_mut() {
            entry.usage.read(&entry.application.rdt, &interval);
        }
        for subgroup in &mut self.subgroups.list {
            subgroup.usage.read(&subgroup.group, &interval);
            subgroup.report_caches_to_parent();
            if let Ok(index) = self.applications.position(subgroup.application.id) {
                self.applications.list[index].usage.include(&subgroup.usage);
            }
        }
    }

    /// Intel limits a share of each core's requests, not MB/s, so the share is found by feedback.
    fn update_delays(&mut self, counters: &Counters) {
        let (Ok(Throttling::Delay { step_percent, .. }), Some(partitions)) =
            (self.processor.capabilities.throttling, &self.partitions)
        else {
            return;
        };
        let plan = self.plan.as_ref();
        let entries = self.applications.list.iter_mut();
        for entry in entries.filter(|entry| entry.usage.is_active) {
            let (application, usage) = (&entry.application, &mut entry.usage);
            // Its bandwidth is one figure, so that is held to the caps of the caches it used.
            let domains = partitions.caches.iter().zip(application.rdt.domains());
            let used = domains.filter(|(_, state)| state.ran.xchg(false, Relaxed));
            let cap_on = |cache| plan?.allotment(application.id, cache)?.cap_mbps;
            let caps = used.map(|(cache, _)| cap_on(cache.domain.id));
            let cap = caps.reduce(|sum, cap| Some(sum?.saturating_add(cap?)));
            usage.update_delay(cap.flatten(), step_percent, counters);
        }
        for Subgroup { usage, limits, .. } in &mut self.subgroups.list {
            if usage.is_active {
                usage.update_delay(limits.cap_mbps, step_percent, counters);
            }
        }
    }

    /// Gives each group that runs an RMID; if need be, that of one which does not.
    fn assign_rmids(&mut self, counters: &Counters) -> Result {
        let (Ok(monitoring), Some(partitions)) =
            (self.processor.capabilities.monitoring, &mut self.partitions)
        else {
            return Ok(());
        };
        let mut groups = List::new();
        for entry in &self.applications.list {
            groups.push((entry.usage.is_active, &entry.application.rdt.rmid))?;
        }
        for subgroup in &self.subgroups.list {
            groups.push((subgroup.usage.is_active, &subgroup.group.rmid))?;
        }
        let rmids = |wanted| {
            let groups = groups.iter();
            groups.filter_map(move |&(is_active, rmid)| (is_active == wanted).then_some(rmid))
        };
        if rmids(true).all(|rmid| rmid.load(Relaxed) != 0) {
            return Ok(());
        }

        let mut taken = List::collect(groups.iter().map(|(_, rmid)| rmid.load(Relaxed)))?;
        taken.sort_by_key(|rmid| *rmid);
        let last = partitions.last_rmid;
        let unused = Iterator::chain(last + 1..monitoring.monitors, 1..=last)
            .filter(|rmid| taken.binary_search(rmid).is_err());
        let idle = rmids(false).map(|rmid| rmid.xchg(0, Relaxed));
        let mut free = Iterator::chain(unused, idle.filter(|&rmid| rmid != 0));
        for needy in rmids(true).filter(|rmid| rmid.load(Relaxed) == 0) {
            let Some(rmid) = free.next() else {
                counters.bump(Counter::MonitorShortages);
                break;
            };
            for cache in &partitions.caches {
                for reused in cache.domain.monitors(rmid) {
                    *reused.reading.lock() = Reading::default();
                }
            }
            needy.store(rmid, Relaxed);
            partitions.last_rmid = rmid;
        }
        Ok(())
    }
}
