// SPDX-License-Identifier: GPL-2.0

//! Fits the allotments on one cache into the classes of service that it has.

use super::applications::Applications;
use crate::{
    counters::{Counter, Counters},
    hardware::{Class, Registers, Throttling},
    trace,
};
use corral_policy::{ApplicationId, CacheId, List, Plan, WayMask};
use kernel::prelude::*;

/// The unit of [`Throttling::Absolute`].
const LIMIT_UNIT_MBPS: u32 = 125;

/// A mask, and the application that has it to itself for the sake of its cap.
type Key = (WayMask, Option<ApplicationId>);
/// The class of each application that needs one, in order of application.
pub(super) type Members = List<(ApplicationId, Key)>;

/// The classes of one cache, from 1 up. Class 0, with all ways and no limit, takes everyone else.
///
/// A class keeps its number from plan to plan, because threads that run hold on to theirs.
pub(super) struct Classes(KVec<Slot>);

#[derive(Clone, Default)]
struct Slot {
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

fn throttle(throttling: Throttling, cap_mbps: u32, delay_percent: u32) -> Option<u32> {
    match throttling {
        Throttling::Absolute { unlimited, .. } => {
            Some((cap_mbps / LIMIT_UNIT_MBPS).max(1)).filter(|&limit| limit < unlimited)
        }
        Throttling::Delay { .. } => Some(delay_percent).filter(|&delay| delay != 0),
    }
}

impl Classes {
    pub(super) fn new(registers: &Registers) -> Result<Self> {
        let count = registers.classes().saturating_sub(1) as usize;
        Ok(Self(KVec::from_elem(Slot::default(), count, GFP_KERNEL)?))
    }

    /// The registers may have been reset.
    pub(super) fn forget_writes(&mut self) {
        self.0.iter_mut().for_each(|slot| slot.written = None);
    }

    /// The registers of `cache` have been reset.
    pub(super) fn note_reset(&mut self, cache: CacheId, registers: &Registers) {
        self.forget_writes();
        for (number, slot) in (1..).zip(self.0.iter_mut()) {
            if core::mem::take(&mut slot.is_dirty) {
                trace::partition(cache, number, registers.default_class(), None);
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
        for (number, slot) in (1..).zip(self.0.iter_mut()) {
            let (cap, throttle) = (slot.cap, slot.cap.and_then(|it| it.throttle));
            let wanted = slot.holder.map(|(ways, _)| (Class { ways, throttle }, cap));
            if let Some((class, _)) = wanted.filter(|_| wanted != slot.written) {
                let held = program(number, class)?;
                slot.written = held.and(wanted);
                if let Some(held) = held {
                    slot.is_dirty = true;
                    trace::partition(cache, number, held, cap.map(|it| it.mbps));
                }
            }
        }
        Ok(())
    }

    pub(super) fn number_of(&self, members: &Members, application: ApplicationId) -> u32 {
        let member = members.binary_search_by_key(&application, |(id, _)| *id);
        let member = member.ok().and_then(|index| members.get(index));
        let index =
            member.and_then(|(_, key)| self.0.iter().position(|it| it.holder == Some(*key)));
        index.map_or(0, |index| index as u32 + 1)
    }

    /// Gives each mask a class first, because a cap matters less, and then each cap one of its own.
    pub(super) fn seat(
        &mut self,
        plan: &Plan,
        cache: CacheId,
        applications: &Applications,
        registers: &Registers,
        counters: &Counters,
    ) -> Result<Members> {
        let (room, all_ways) = (self.0.len(), registers.default_class().ways);
        let (mut members, mut capped) = (Members::new(), List::new());
        let mut wanted = List::<(Key, Option<Cap>)>::new();
        for (id, _, allotment) in plan.allotments().filter(|(_, on, _)| *on == cache) {
            let Some(application) = applications.by_id.get(&id) else {
                continue;
            };
            let key = (allotment.ways, None);
            if allotment.ways != all_ways && !wanted.contains(&(key, None)) {
                if wanted.len() == room {
                    counters.bump(Counter::ClassShortages);
                    continue;
                }
                wanted.push((key, None))?;
            }
            if let Some(cap_mbps) = allotment.cap_mbps {
                capped.push((members.len(), cap_mbps, application.usage.delay_percent))?;
            }
            members.push((id, key))?;
        }

        let throttling = registers.capabilities.throttling.ok();
        let throttles = throttling
            .map_or(0, |it| it.classes() as usize - 1)
            .min(room);
        let mut dropped = capped.len() as u64;
        for &(index, mbps, delay_percent) in capped.iter().take(throttles) {
            let &(id, shared) = members.get(index).ok_or(EINVAL)?;
            if members.iter().filter(|it| it.1 == shared).nth(1).is_none() {
                wanted.retain(|(key, _)| *key != shared);
            }
            if wanted.len() < room {
                let own = (shared.0, Some(id));
                let throttle = throttling.and_then(|it| throttle(it, mbps, delay_percent));
                wanted.insert(0, (own, Some(Cap { mbps, throttle })))?;
                *members.get_mut(index).ok_or(EINVAL)? = (id, own);
                dropped -= 1;
            }
        }
        counters.add(Counter::DroppedCaps, dropped);
        self.number(&wanted, throttles);
        Ok(members)
    }

    /// Finds a slot for each of `wanted`. Those with an owner come first, and need one of the
    /// first `throttles`.
    fn number(&mut self, wanted: &[(Key, Option<Cap>)], throttles: usize) {
        for slot in &mut self.0 {
            slot.was_held = slot.holder.is_some();
            slot.holder = slot
                .holder
                .filter(|&key| wanted.iter().any(|it| it.0 == key));
        }
        for &(key, cap) in wanted {
            let has_owner = key.1.is_some();
            let slots = self
                .0
                .iter_mut()
                .take(if has_owner { throttles } else { usize::MAX });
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
