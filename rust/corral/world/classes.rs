// SPDX-License-Identifier: GPL-2.0

//! Fits the allotments on one cache into the classes of service that it has.

use super::{applications::Applications, enclaves::Enclave};
use crate::{
    counters::{Counter, Counters},
    hardware::{Class, Registers, Throttling},
    trace,
};
use corral_policy::{Allotment, ApplicationId, CacheId, List, Plan, WayMask};
use kernel::prelude::*;

/// The unit of [`Throttling::Absolute`].
const LIMIT_UNIT_MBPS: u32 = 125;

/// An application, or the enclave of it that has a number.
pub(super) type Tenant = (ApplicationId, Option<u64>);
/// A mask, and who has it to itself for the sake of its cap.
type Key = (WayMask, Option<Tenant>);
/// The class of each tenant that needs one, in order of tenant.
pub(super) type Members = List<(Tenant, Key)>;
type Wanted = List<(Key, Option<Cap>)>;

#[derive(Clone, Copy)]
pub(super) struct Tenants<'a> {
    pub(super) applications: &'a Applications,
    pub(super) enclaves: &'a [Enclave],
}

impl Tenants<'_> {
    /// Where each class has a limit of its own, an application's cap is divided between it and its
    /// enclaves. This is the most that `enclave` gets of `cap_mbps`.
    fn part(&self, enclave: &Enclave, cap_mbps: u32) -> u32 {
        let is_sibling = |it: &&Enclave| it.application == enclave.application;
        let siblings = self.enclaves.iter().filter(is_sibling).count() as u32;
        (cap_mbps / (siblings + 1)).min(enclave.limits.mbps.unwrap_or(u32::MAX))
    }
}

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

/// Takes an enclave's `cap` out of the absolute limit of its application, if that leaves any.
fn carve(wanted: &mut Wanted, application: ApplicationId, cap: Option<Cap>) -> bool {
    let whole = wanted
        .iter_mut()
        .find(|(key, _)| key.1 == Some((application, None)));
    let Some(limit) = whole.and_then(|(_, cap)| cap.as_mut()?.throttle.as_mut()) else {
        return true;
    };
    let part = cap.and_then(|it| it.throttle).filter(|part| *part < *limit);
    *limit -= part.unwrap_or(0);
    part.is_some()
}

/// What the hardware of one cache has to give.
struct Supply {
    classes: usize,
    throttles: usize,
    throttling: Option<Throttling>,
    all_ways: WayMask,
}

impl Supply {
    /// Adds the class of `enclave` to `wanted`, within its application's `allotment`. Without one
    /// of its own, it stays in its application's.
    fn seat(
        &self,
        enclave: &Enclave,
        allotment: Option<Allotment>,
        tenants: Tenants<'_>,
        wanted: &mut Wanted,
        counters: &Counters,
    ) -> Result<Option<Key>> {
        let ways = allotment.map_or(self.all_ways, |it| it.ways);
        let ways = ways.lowest(enclave.limits.ways.unwrap_or(WayMask::LIMIT));
        let imposed = allotment.and_then(|it| it.cap_mbps);
        let mbps = imposed.map(|it| tenants.part(enclave, it));
        let mut cap = mbps.or(enclave.limits.mbps).map(|mbps| {
            let application = tenants.applications.by_id.get(&enclave.application);
            let delay = application.map_or(0, |it| it.usage.delay_percent);
            let delay = delay.max(enclave.usage.delay_percent);
            let throttle = self.throttling.and_then(|it| throttle(it, mbps, delay));
            Cap { mbps, throttle }
        });
        if cap.is_some() && wanted.iter().filter(|it| it.1.is_some()).count() >= self.throttles {
            counters.bump(Counter::DroppedCaps);
            // A class without a cap would be a way out of its application's.
            if imposed.is_some() {
                return Ok(None);
            }
            cap = None;
        }
        let tenant = (enclave.application, Some(enclave.number));
        let key = (ways, cap.and(Some(tenant)));
        if key != (self.all_ways, None) && !wanted.iter().any(|it| it.0 == key) {
            if wanted.len() >= self.classes {
                counters.bump(Counter::ClassShortages);
                return Ok(None);
            }
            let is_absolute = matches!(self.throttling, Some(Throttling::Absolute { .. }));
            if is_absolute && !carve(wanted, enclave.application, cap) {
                counters.bump(Counter::DroppedCaps);
                return Ok(None);
            }
            wanted.insert(if cap.is_some() { 0 } else { self.classes }, (key, cap))?;
        }
        Ok(Some(key))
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

    pub(super) fn number_of(&self, members: &Members, tenant: Tenant) -> Option<u32> {
        let (_, key) = members.get(members.binary_search_by_key(&tenant, |it| it.0).ok()?)?;
        let index = self.0.iter().position(|it| it.holder == Some(*key));
        index.map(|index| index as u32 + 1)
    }

    /// Gives each mask a class first, because a cap matters less, and then each cap one of its own.
    /// Enclaves get what is left.
    pub(super) fn seat(
        &mut self,
        plan: &Plan,
        cache: CacheId,
        tenants: Tenants<'_>,
        registers: &Registers,
        counters: &Counters,
    ) -> Result<Members> {
        let (room, all_ways) = (self.0.len(), registers.default_class().ways);
        let (mut members, mut capped) = (Members::new(), List::new());
        let mut wanted = Wanted::new();
        for (id, _, allotment) in plan.allotments().filter(|(_, on, _)| *on == cache) {
            let Some(application) = tenants.applications.by_id.get(&id) else {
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
            members.push(((id, None), key))?;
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

        let supply = Supply {
            classes: room,
            throttles,
            throttling,
            all_ways,
        };
        for enclave in tenants.enclaves {
            let allotment = plan.allotment(enclave.application, cache);
            if let Some(key) = supply.seat(enclave, allotment, tenants, &mut wanted, counters)? {
                members.push(((enclave.application, Some(enclave.number)), key))?;
            }
        }
        members.sort_by_key(|it| it.0);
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
