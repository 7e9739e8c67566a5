// SPDX-License-Identifier: GPL-2.0

//! Copies the page's fields into the hints of a view, and a plan's grant into the page.
//!
//! No other file of the framework knows these fields. What they mean is between the runtimes and
//! the plugins.

use super::{Area, Slot};
use core::mem::offset_of;
use corral_policy::{Answer, Beacon, Cpu, Deadline, Grant, ProcessHints, ThreadHints, WayMask};
use corral_uapi::{self as uapi, corral_page_header as Header, corral_page_slot as RawSlot};
use kernel::sync::atomic::{Acquire, Release};
use kernel_ext::compat::smp_mb;

/// No hinted time is longer than a day, so that policies can add them up.
const MAX_HINTED_NS: u64 = 86_400_000_000_000;
const MAX_FOOTPRINT_BYTES: u64 = 1 << 48;

/// What the kernel tells a process. The default is what one without a grant is told.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Reply {
    /// 0 is none.
    pub(crate) thread_target: u32,
    answer: Option<Answer>,
    held: u32,
    spin_limit: u32,
    cores: u32,
    requests: u32,
}

impl Reply {
    /// For a process that states `hints`, and has `thread_target` of its application's `grant`.
    /// The application has so many `pages`.
    pub(crate) fn new(grant: &Grant, hints: &ProcessHints, thread_target: u32, pages: u32) -> Self {
        // The page that states a demand need not be the one that follows the target.
        let is_asking = hints.deadline.is_some() || hints.is_changing_demand();
        let has_team = hints.malleable || hints.max_threads.is_some();
        let wants_efficiency = has_team && grant.wants_efficiency;
        let share = |total: u32| (total / pages.max(1)).max(1);
        Self {
            thread_target,
            answer: grant.answer.filter(|_| is_asking),
            held: grant.held,
            spin_limit: grant.spin_limit.map_or(0, share),
            cores: u32::from(wants_efficiency) * share(grant.cpus.count()),
            requests: u32::from(wants_efficiency) * uapi::CORRAL_REQUEST_EFFICIENCY,
        }
    }
}

impl Area {
    /// What the process `pid` says now.
    pub(crate) fn hints(&self, pid: u32) -> ProcessHints {
        let (deadline, demand_serial) = self.demand();
        let is_delegated = self.stated(offset_of!(Header, delegated), 1).is_some();
        let desire = self.stated(offset_of!(Header, desire), Cpu::LIMIT);
        ProcessHints {
            pid,
            malleable: self.stated(offset_of!(Header, malleable), 1).is_some(),
            max_threads: self.stated(offset_of!(Header, max_threads), Cpu::LIMIT),
            desire: if is_delegated { Some(0) } else { desire },
            efficiency: self.stated(offset_of!(Header, efficiency), uapi::CORRAL_FRACTION_ONE),
            deadline,
            efficiency_threads: self.stated(offset_of!(Header, efficiency_threads), Cpu::LIMIT),
            heartbeat: self.stated(offset_of!(Header, heartbeat), u32::MAX),
            demand_serial,
        }
    }

    /// The deadline demand and its serial number, which is odd if it changed meanwhile.
    fn demand(&self) -> (Option<Deadline>, u32) {
        let serial = self.memory.u32_at(offset_of!(Header, demand_serial));
        let serial = || serial.map_or(0, |word| word.load(Acquire));
        let before = serial();
        let work_ns = self.load_u64(offset_of!(Header, work_ns), MAX_HINTED_NS);
        let elasticity = self.stated(offset_of!(Header, elasticity), u16::MAX.into());
        let deadline = Deadline {
            work_ns,
            span_ns: self.load_u64(offset_of!(Header, span_ns), work_ns),
            period_ns: self.load_u64(offset_of!(Header, period_ns), MAX_HINTED_NS),
            longest_period_ns: self.load_u64(offset_of!(Header, longest_period_ns), MAX_HINTED_NS),
            elasticity: elasticity.unwrap_or(0),
        };
        smp_mb();
        let is_stated = work_ns != 0 && deadline.period_ns != 0;
        let is_torn = serial() != before;
        (is_stated.then_some(deadline), before | u32::from(is_torn))
    }

    /// Writes `reply` over `previous`. Says whether the process is to be woken for that.
    pub(crate) fn write_reply(&self, previous: &Reply, reply: &Reply) -> bool {
        self.store(offset_of!(Header, requests), reply.requests);
        self.store(offset_of!(Header, thread_target), reply.thread_target);
        self.store(offset_of!(Header, held), reply.held);
        self.store(offset_of!(Header, spin_limit), reply.spin_limit);
        self.store(offset_of!(Header, cores), reply.cores);
        if previous.answer != reply.answer {
            // A reader that finds its serial number before and after the period has the right one.
            let serial = offset_of!(Header, answered_serial);
            self.store(serial, 0);
            if let Some(word) = self.memory.u64_at(offset_of!(Header, granted_period_ns)) {
                let period_ns = reply.answer.and_then(|answer| answer.period_ns);
                word.store(period_ns.unwrap_or(0), Release);
            }
            self.store(serial, reply.answer.map_or(0, |answer| answer.serial));
        }
        Reply {
            requests: reply.requests,
            ..*previous
        } != *reply
    }
}

impl Slot {
    pub(super) fn hints(&self) -> ThreadHints {
        let stated = |offset: usize, max| self.area.stated(self.start + offset, max);
        let priority = stated(offset_of!(RawSlot, big_core_priority), u8::MAX.into());
        ThreadHints {
            big_core_priority: priority.unwrap_or(0) as u8,
            cache_ways_limit: stated(offset_of!(RawSlot, cache_ways_limit), WayMask::LIMIT),
            bandwidth_limit_mbps: stated(offset_of!(RawSlot, bandwidth_limit_mbps), u32::MAX),
            beacon: self.beacon(),
            limit_group: stated(offset_of!(RawSlot, limit_group), u32::MAX),
        }
    }

    fn beacon(&self) -> Option<Beacon> {
        let word = |offset: usize| self.area.stated(self.start + offset, u32::MAX).unwrap_or(0);
        let wide = |offset: usize, max| self.area.load_u64(self.start + offset, max);
        // The kind is written last, and so read first.
        let reuses = match word(offset_of!(RawSlot, beacon)) {
            uapi::CORRAL_BEACON_REUSE => true,
            uapi::CORRAL_BEACON_STREAM => false,
            _ => return None,
        };
        let flags = word(offset_of!(RawSlot, beacon_flags));
        let footprint = offset_of!(RawSlot, beacon_footprint_bytes);
        Some(Beacon {
            reuses,
            footprint_bytes: wide(footprint, MAX_FOOTPRINT_BYTES),
            duration_ns: wide(offset_of!(RawSlot, beacon_duration_ns), MAX_HINTED_NS),
            is_expected: flags & uapi::CORRAL_BEACON_EXPECTED != 0,
            waits: flags & uapi::CORRAL_BEACON_WAITS != 0,
            serial: word(offset_of!(RawSlot, beacon_serial)),
        })
    }
}

/// Each hint is that of `first`, if it states that.
pub(super) fn merge(first: ThreadHints, next: ThreadHints) -> ThreadHints {
    ThreadHints {
        big_core_priority: match first.big_core_priority {
            0 => next.big_core_priority,
            stated => stated,
        },
        cache_ways_limit: first.cache_ways_limit.or(next.cache_ways_limit),
        bandwidth_limit_mbps: first.bandwidth_limit_mbps.or(next.bandwidth_limit_mbps),
        beacon: first.beacon.or(next.beacon),
        limit_group: first.limit_group.or(next.limit_group),
    }
}

pub(super) fn gate_request(hints: &ThreadHints) -> Option<u32> {
    let beacon = hints.beacon?;
    beacon.waits.then_some(beacon.serial)
}
