// SPDX-License-Identifier: GPL-2.0

//! The parts of pages that belong to one thread.

use super::{Area, LONGEST_NS};
use core::mem::offset_of;
use corral_policy::{Beacon, CoreType, ThreadHints};
use corral_uapi::{self as uapi, corral_page_slot as RawSlot};
use kernel::{prelude::*, sync::Arc, task::Task};
use kernel_ext::memcg;

const LARGEST_FOOTPRINT_BYTES: u64 = 1 << 48;

/// What a thread has asked to be held to. Threads of an application with the same share it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct MemoryLimits {
    pub(crate) ways: Option<u32>,
    pub(crate) mbps: Option<u32>,
    group: Option<u32>,
}

impl MemoryLimits {
    /// The limit on ways alone, if there is one.
    pub(crate) fn without_bandwidth(self) -> Option<Self> {
        self.ways.map(|_| Self { mbps: None, ..self })
    }
}

type SlotArray = [Option<Slot>; uapi::CORRAL_MAX_OPEN_PAGES as usize];

/// A thread's slots, one at most in each page, in the order in which those were opened. Its
/// methods work in any context.
#[derive(Default)]
pub(crate) struct Slots(Option<KBox<SlotArray>>);

impl Slots {
    /// Allocates, at the cost of `task`, only if any were `found`.
    pub(crate) fn new(task: &Task, found: impl Iterator<Item = Slot>) -> Result<Self> {
        let mut found = found.peekable();
        if found.peek().is_none() {
            return Ok(Self::default());
        }
        Self::boxed(task, core::array::from_fn(|_| found.next()))
    }

    /// Not in the generic code, whose iterator would make the closure's symbol too long for objtool.
    fn boxed(task: &Task, slots: SlotArray) -> Result<Self> {
        memcg::charge(task, |flags| KBox::new(slots, flags)).map(|it| Self(Some(it)))
    }

    fn iter(&self) -> impl Iterator<Item = &Slot> {
        let slots = self.0.as_deref().map_or(&[][..], |slots| slots);
        slots.iter().map_while(Option::as_ref)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether all are in pages that were opened with privilege.
    pub(crate) fn are_privileged(&self) -> bool {
        self.iter().all(|slot| slot.area.holding.is_none())
    }

    pub(crate) fn set_core_type(&self, core_type: Option<CoreType>) {
        self.iter().for_each(|slot| slot.set_core_type(core_type));
    }

    /// Has those that are not `kept` say that their core type is unknown.
    pub(crate) fn abandon_all_but(&self, kept: &Self) {
        for slot in self.iter() {
            if !kept.iter().any(|kept| kept.is(slot)) {
                slot.set_core_type(None);
            }
        }
    }

    pub(crate) fn memory_limits(&self) -> Option<MemoryLimits> {
        let hints = self.hints();
        let (ways, mbps) = (hints.cache_ways_limit, hints.bandwidth_limit_mbps);
        ways.or(mbps)?;
        let group = self.iter().find_map(Slot::limit_group);
        Some(MemoryLimits { ways, mbps, group })
    }

    /// Each hint is that of the first slot that states it.
    pub(crate) fn hints(&self) -> ThreadHints {
        let merged = self
            .iter()
            .map(Slot::hints)
            .reduce(|first, next| ThreadHints {
                big_core_priority: match first.big_core_priority {
                    0 => next.big_core_priority,
                    stated => stated,
                },
                cache_ways_limit: first.cache_ways_limit.or(next.cache_ways_limit),
                bandwidth_limit_mbps: first.bandwidth_limit_mbps.or(next.bandwidth_limit_mbps),
                beacon: first.beacon.or(next.beacon),
            });
        merged.unwrap_or_default()
    }
}

/// One thread's part of a page. Its methods work in any context.
pub(crate) struct Slot {
    pub(super) area: Arc<Area>,
    pub(super) start: usize,
}

impl Slot {
    pub(crate) fn clear(&self) {
        for offset in (0..size_of::<RawSlot>()).step_by(size_of::<u32>()) {
            self.area.store(self.start + offset, 0);
        }
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.area, &other.area) && self.start == other.start
    }

    fn set_core_type(&self, core_type: Option<CoreType>) {
        let value = match core_type {
            None => uapi::CORRAL_CORE_UNKNOWN,
            Some(CoreType::Big) => uapi::CORRAL_CORE_BIG,
            Some(CoreType::Small) => uapi::CORRAL_CORE_SMALL,
        };
        let offset = self.start + offset_of!(RawSlot, core_type);
        self.area.store(offset, value);
    }

    fn limit_group(&self) -> Option<u32> {
        (self.area).stated(self.start + offset_of!(RawSlot, limit_group), u32::MAX)
    }

    fn hints(&self) -> ThreadHints {
        let stated = |offset: usize, max| self.area.stated(self.start + offset, max);
        let wide = |offset: usize, max| self.area.wide(self.start + offset, max);
        let beacon = stated(offset_of!(RawSlot, beacon), u32::MAX)
            .filter(|&kind| matches!(kind, uapi::CORRAL_BEACON_REUSE | uapi::CORRAL_BEACON_STREAM))
            // After the kind, which is written last.
            .map(|kind| {
                (
                    kind,
                    stated(offset_of!(RawSlot, beacon_flags), u32::MAX).unwrap_or(0),
                )
            })
            .map(|(kind, flags)| Beacon {
                reuses: kind == uapi::CORRAL_BEACON_REUSE,
                footprint_bytes: wide(
                    offset_of!(RawSlot, beacon_footprint_bytes),
                    LARGEST_FOOTPRINT_BYTES,
                ),
                duration_ns: wide(offset_of!(RawSlot, beacon_duration_ns), LONGEST_NS),
                is_expected: flags & uapi::CORRAL_BEACON_EXPECTED != 0,
                waits: flags & uapi::CORRAL_BEACON_WAITS != 0,
                serial: stated(offset_of!(RawSlot, beacon_serial), u32::MAX).unwrap_or(0),
            });
        let priority = stated(offset_of!(RawSlot, big_core_priority), u8::MAX.into());
        ThreadHints {
            big_core_priority: priority.unwrap_or(0) as u8,
            cache_ways_limit: stated(offset_of!(RawSlot, cache_ways_limit), 32),
            bandwidth_limit_mbps: stated(offset_of!(RawSlot, bandwidth_limit_mbps), u32::MAX),
            beacon,
        }
    }
}
