// SPDX-License-Identifier: GPL-2.0

//! Fits the allotments on one cache into the classes of service that it has.

use super::{monitors::Monitored, registers::Class, subgroups::Subgroup};
use crate::{
    counters::{Counter, Counters},
    processor::{CpuInfo, Throttling},
    trace,
};
use corral_policy::{Allotment, ApplicationId, CacheId, List, Plan, WayMask};
use kernel::prelude::*;

/// The unit of [`Throttling::Absolute`].
const LIMIT_UNIT_MBPS: u32 = 125;

/// An application, or the subgroup of it that has a number.
pub(super) type Member = (ApplicationId, Option<u64>);
/// A mask, and who has it to itself for the sake of its cap.
type Key = (WayMask, Option<Member>);
/// The class of each member that needs one, in order of member.
pub(super) type Assignments = List<(Member, Key)>;
type Wanted = List<(Key, Option<Cap>)>;

#[derive(Clone, Copy)]
pub(super) struct Members<'a> {
    pub(super) applications: &'a Monitored,
    pub(super) subgroups: &'a [Subgroup],
}

impl Members<'_> {
    /// Where each class has a limit of its own, an application's cap is divided between it and its
    /// subgroups. This is the most that `subgroup` gets of `cap_mbps`.
    fn part(&self, subgroup: &Subgroup, cap_mbps: u32) -> u32 {
        let is_sibling = |other: &&Subgroup| other.application.id == subgroup.application.id;
        let siblings = self.subgroups.iter().filter(is_sibling).count() as u32;
        (cap_mbps / (siblings + 1)).min(subgroup.limits.cap_mbps.unwrap_or(u32::MAX))
    }
}

/// The classes of one cache, from 1 up. Class 0, with all ways and no limit, takes everyone else.
///
/// A class keeps its CLOSID from plan to plan, because threads that run hold on to theirs.
pub(super) struct Classes(KVec<ClassSlot>);

#[derive(Clone, Default)]
struct ClassSlot {
    holder: Option<Key>,
    cap: Option<Cap>,
    /// The last plan used it, so it is the last choice for another holder.
    was_held: bool,
    /// What its registers are known to hold, and for which cap.
    written: Option<(Class, Option<Cap>)>,
    /// Its registers may differ from the default.
    is_dirty: bool,
}

/// A cap on bandwidth, and the register's value for it.
#[derive(Clone, Copy, PartialEq)]
struct Cap {
    mbps: u32,
    throttle: Option<u32>,
}

impl Cap {
    fn new(mbps: u32, throttling: Option<Throttling>, delay_percent: u32) -> Self {
        let throttle = throttling.and_then(|throttling| match throttling {
            Throttling::Absolute { unlimited, .. } => {
                Some((mbps / LIMIT_UNIT_MBPS).max(1)).filter(|&limit| limit < unlimited)
            }
            Throttling::Delay { .. } => Some(delay_percent).filter(|&delay| delay != 0),
        });
        Self { mbps, throttle }
    }
}

/// Takes a subgroup's `cap` out of the absolute limit of its application, if that leaves any.
fn subtract(wanted: &mut Wanted, application: ApplicationId, cap: Option<Cap>) -> bool {
    let owner = Some((application, None));
    let whole = wanted.iter_mut().find(|(key, _)| key.1 == owner);
    let Some(limit) = whole.and_then(|(_, cap)| cap.as_mut()?.throttle.as_mut()) else {
        return true;
    };
    let part = cap.and_then(|cap| cap.throttle);
    let part = part.filter(|part| *part < *limit);
    *limit -= part.unwrap_or(0);
    part.is_some()
}

fn is_wanted(wanted: &[(Key, Option<Cap>)], key: Key) -> bool {
    wanted.iter().any(|(other, _)| *other == key)
}

/// What the hardware of one cache has to give.
struct Capacity {
    classes: usize,
    throttles: usize,
    throttling: Option<Throttling>,
    all_ways: WayMask,
}

impl Capacity {
    /// Adds the class of `subgroup` to `wanted`, within its application's `allotment`. Without one
    /// of its own, it stays in its application's.
    fn add_subgroup(
        &self,
        subgroup: &Subgroup,
        allotment: Option<Allotment>,
        members: Members<'_>,
        wanted: &mut Wanted,
        counters: &Counters,
    ) -> Result<Option<Key>> {
        let (id, limits) = (subgroup.application.id, subgroup.limits);
        let ways = limits.ways.or(allotment.map(|allotment| allotment.ways));
        let max_ways = limits.max_ways.unwrap_or(WayMask::LIMIT);
        let ways = ways.unwrap_or(self.all_ways).lowest(max_ways);
        let imposed = allotment.and_then(|allotment| allotment.cap_mbps);
        let mbps = imposed.map(|mbps| members.part(subgroup, mbps));
        let mut cap = mbps.or(limits.cap_mbps).map(|mbps| {
            let usage = members.applications.usage(id);
            let delay = usage.map_or(0, |usage| usage.delay_percent);
            let delay = delay.max(subgroup.usage.delay_percent);
            Cap::new(mbps, self.throttling, delay)
        });
        let capped = wanted.iter().filter(|(_, cap)| cap.is_some());
        if cap.is_some() && capped.count() >= self.throttles {
            counters.bump(Counter::DroppedCaps);
            // A class without a cap would be a way out of its application's.
            if imposed.is_some() {
                return Ok(None);
            }
            cap = None;
        }

        let key = (ways, cap.and(Some((id, Some(subgroup.number)))));
        if key != (self.all_ways, None) && !is_wanted(wanted, key) {
            if wanted.len() >= self.classes {
                counters.bump(Counter::ClassShortages);
                return Ok(None);
            }
            let is_absolute = matches!(self.throttling, Some(Throttling::Absolute { .. }));
            if is_absolute && !subtract(wanted, id, cap) {
                counters.bump(Counter::DroppedCaps);
                return Ok(None);
            }
            wanted.insert(if cap.is_some() { 0 } else { self.classes }, (key, cap))?;
        }
        Ok(Some(key))
    }
}

impl Classes {
    pub(super) fn new(processor: &CpuInfo) -> Result<Self> {
        let count = processor.classes().saturating_sub(1) as usize;
        let slots = KVec::from_elem(ClassSlot::default(), count, GFP_KERNEL)?;
        Ok(Self(slots))
    }

    /// The registers may have been reset.
    pub(super) fn forget_writes(&mut self) {
        self.0.iter_mut().for_each(|slot| slot.written = None);
    }

    /// The registers of `cache` have been reset.
    pub(super) fn note_reset(&mut self, cache: CacheId, processor: &CpuInfo) {
        self.forget_writes();
        for (closid, slot) in (1..).zip(self.0.iter_mut()) {
            if core::mem::take(&mut slot.is_dirty) {
                trace::partition(cache, closid, processor.default_class().ways, None, None);
            }
        }
    }

    /// Calls `program` for each class of `cache` that is out of date. If that wrote, it returns
    /// what the registers then hold.
    pub(super) fn write(
        &mut self,
        cache: CacheId,
        program: impl Fn(u32, Class) -> Result<Option<Class>>,
    ) -> Result {
        for (closid, slot) in (1..).zip(self.0.iter_mut()) {
            let (cap, throttle) = (slot.cap, slot.cap.and_then(|cap| cap.throttle));
            let wanted = slot.holder.map(|(ways, _)| (Class { ways, throttle }, cap));
            if let Some((class, _)) = wanted.filter(|_| wanted != slot.written) {
                let held = program(closid, class)?;
                slot.written = held.and(wanted);
                if let Some(held) = held {
                    slot.is_dirty = true;
                    let cap_mbps = cap.map(|cap| cap.mbps);
                    trace::partition(cache, closid, held.ways, held.throttle, cap_mbps);
                }
            }
        }
        Ok(())
    }

    pub(super) fn closid_of(&self, assignments: &Assignments, member: Member) -> Option<u32> {
        let index = assignments.binary_search_by_key(&member, |(member, _)| *member);
        let (_, key) = assignments.get(index.ok()?)?;
        let index = self.0.iter().position(|slot| slot.holder == Some(*key));
        index.map(|index| index as u32 + 1)
    }

    /// Gives each mask a class first, because a cap matters less, and then each cap one of its own.
    /// Subgroups get what is left.
    pub(super) fn assign(
        &mut self,
        plan: &Plan,
        cache: CacheId,
        members: Members<'_>,
        processor: &CpuInfo,
        counters: &Counters,
    ) -> Result<Assignments> {
        let (classes, all_ways) = (self.0.len(), processor.default_class().ways);
        let (mut assignments, mut capped) = (Assignments::new(), List::new());
        let mut wanted = Wanted::new();
        for (id, _, allotment) in plan.allotments().filter(|(_, on, _)| *on == cache) {
            let Some(usage) = members.applications.usage(id) else {
                continue;
            };
            let key = (allotment.ways, None);
            if allotment.ways != all_ways && !is_wanted(&wanted, key) {
                if wanted.len() == classes {
                    counters.bump(Counter::ClassShortages);
                    continue;
                }
                wanted.push((key, None))?;
            }
            if let Some(cap_mbps) = allotment.cap_mbps {
                capped.push((assignments.len(), cap_mbps, usage.delay_percent))?;
            }
            assignments.push(((id, None), key))?;
        }

        let throttling = processor.capabilities.throttling.ok();
        let throttles = throttling.map_or(0, |throttling| throttling.classes() as usize - 1);
        let throttles = throttles.min(classes);
        let mut dropped = capped.len() as u64;
        for &(index, mbps, delay_percent) in capped.iter().take(throttles) {
            let &(member, shared) = assignments.get(index).ok_or(EINVAL)?;
            let mut sharers = assignments.iter().filter(|(_, key)| *key == shared);
            if sharers.nth(1).is_none() {
                wanted.retain(|(key, _)| *key != shared);
            }
            if wanted.len() < classes {
                let own = (shared.0, Some(member));
                wanted.insert(0, (own, Some(Cap::new(mbps, throttling, delay_percent))))?;
                *assignments.get_mut(index).ok_or(EINVAL)? = (member, own);
                dropped -= 1;
            }
        }
        counters.add(Counter::DroppedCaps, dropped);

        let capacity = Capacity {
            classes,
            throttles,
            throttling,
            all_ways,
        };
        for subgroup in members.subgroups {
            let id = subgroup.application.id;
            let allotment = plan.allotment(id, cache);
            let key = capacity.add_subgroup(subgroup, allotment, members, &mut wanted, counters)?;
            if let Some(key) = key {
                assignments.push(((id, Some(subgroup.number)), key))?;
            }
        }
        assignments.sort_by_key(|(member, _)| *member);
        self.place(&wanted, throttles);
        Ok(assignments)
    }

    /// Finds a slot for each of `wanted`. Those with an owner come first, and need one of the
    /// first `throttles`.
    fn place(&mut self, wanted: &[(Key, Option<Cap>)], throttles: usize) {
        for slot in &mut self.0 {
            slot.was_held = slot.holder.is_some();
            slot.holder = slot.holder.filter(|&key| is_wanted(wanted, key));
        }
        for &(key, cap) in wanted {
            let has_owner = key.1.is_some();
            let eligible = if has_owner { throttles } else { usize::MAX };
            let slots = self.0.iter_mut().take(eligible);
            let best = slots.rev().min_by_key(|slot| match slot.holder {
                Some(holder) if holder == key => 0,
                None => 1 + u8::from(slot.was_held),
                // It is displaced, and finds a free slot when its turn comes.
                Some((_, None)) if has_owner => 3,
                Some(_) => 4,
            });
            if let Some(slot) = best {
                (slot.holder, slot.cap) = (Some(key), cap);
            }
        }
    }
}
