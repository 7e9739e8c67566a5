// SPDX-License-Identifier: GPL-2.0

//! Fits the allotments on one cache into the classes of service that it has.

use super::applications::Applications;
use crate::{
    counters::{Counter, Counters},
    hardware::{Class, Registers, Throttling},
};
use corral_policy::{ApplicationId, CacheId, List, Plan};
use kernel::prelude::*;

/// The unit of [`Throttling::Absolute`].
const LIMIT_UNIT_MBPS: u32 = 125;

/// Who is in which class. Class 0, with all the ways and no limit, takes everyone else.
#[derive(Default)]
pub(super) struct Seating {
    /// The classes from 1 up, each with the application that has it to itself, if one does.
    classes: List<(Class, Option<ApplicationId>)>,
    /// In order of application.
    members: List<(ApplicationId, Class)>,
}

impl Seating {
    pub(super) fn class(&self, number: u32) -> Option<Class> {
        let (class, _) = self.classes.get((number as usize).checked_sub(1)?)?;
        Some(*class)
    }

    pub(super) fn number_of(&self, application: ApplicationId) -> u32 {
        let member = self
            .members
            .binary_search_by_key(&application, |(id, _)| *id);
        let member = member.ok().and_then(|index| self.members.get(index));
        let index = member.and_then(|&(_, class)| {
            let owner = class.throttle.map(|_| application);
            self.classes.iter().position(|it| *it == (class, owner))
        });
        index.map_or(0, |index| index as u32 + 1)
    }
}

/// Gives each mask a class first, because a cap matters less, and then each cap one of its own.
pub(super) fn seat(
    plan: &Plan,
    cache: CacheId,
    applications: &Applications,
    registers: &Registers,
    counters: &Counters,
) -> Result<Seating> {
    let room = registers.classes().saturating_sub(1) as usize;
    let throttling = registers.capabilities.throttling.ok();
    let mut throttles_left = throttling.map_or(0, |it| it.classes() - 1);
    let (mut seating, mut capped) = (Seating::default(), List::new());

    for (id, _, allotment) in plan.allotments().filter(|(_, on, _)| *on == cache) {
        let Some(application) = applications.by_id.get(&id) else {
            continue;
        };
        let class = Class {
            ways: allotment.ways,
            throttle: None,
        };
        if class != registers.default_class() && !seating.classes.contains(&(class, None)) {
            if seating.classes.len() == room {
                counters.bump(Counter::ClassShortages);
                continue;
            }
            seating.classes.push((class, None))?;
        }
        let throttle = match (allotment.cap_mbps, throttling) {
            (None, _) => None,
            (Some(mbps), Some(Throttling::Absolute { unlimited, .. })) => {
                Some((mbps / LIMIT_UNIT_MBPS).max(1)).filter(|&limit| limit < unlimited)
            }
            (Some(_), Some(Throttling::Delay { .. })) => {
                Some(application.usage.delay_percent).filter(|&delay| delay != 0)
            }
            (Some(_), None) => {
                counters.bump(Counter::DroppedCaps);
                None
            }
        };
        if throttle.is_some() {
            capped.push((seating.members.len(), throttle))?;
        }
        seating.members.push((id, class))?;
    }

    for &(index, throttle) in &capped {
        let &(id, shared) = seating.members.get(index).ok_or(EINVAL)?;
        let is_alone = shared != registers.default_class()
            && seating.members.iter().filter(|it| it.1 == shared).count() == 1;
        if throttles_left == 0 || (!is_alone && seating.classes.len() == room) {
            counters.bump(Counter::DroppedCaps);
            continue;
        }
        throttles_left -= 1;
        let own = Class { throttle, ..shared };
        seating
            .classes
            .retain(|it| !(is_alone && *it == (shared, None)));
        // Only the first classes have a throttle.
        seating.classes.insert(0, (own, Some(id)))?;
        *seating.members.get_mut(index).ok_or(EINVAL)? = (id, own);
    }
    Ok(seating)
}
