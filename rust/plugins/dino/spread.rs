// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Evens out the classes of threads between groups, one exchange at a time.

use super::class::MissClass;
use core::{cmp::Reverse, iter};
use corral_algorithms::placement::{Hold, Mapping, Reach, Worker};
use corral_policy::{Budget, Fixed, List, Result};

/// An exchange must narrow the gap between two groups by this many misses per 1,000 instructions
/// and slot.
const MIN_GAIN: Fixed = Fixed::ratio(1, 2);
/// A miss to remote memory costs about this much more, so the gap must also narrow by this part of
/// the misses that the exchange takes away from their memory.
const REMOTE_SURCHARGE: Fixed = Fixed::ratio(1, 2);
/// A shift narrows a gap of more than half its size. The rest allows for rounding.
const OVER_HALF: Fixed = Fixed::ratio(51, 100);
/// The index of the superdevils in [`GroupLoad::buckets`].
const SUPERDEVIL_BUCKET: usize = 3;
/// The steps that it takes to price every exchange between two groups.
const STEPS_PER_PAIR: usize = 32;

/// The threads of one class that may leave a group, or its free slots. The last goes first.
#[derive(Default)]
struct Bucket<'m, 'a> {
    /// What each adds to the group's total.
    weight: Fixed,
    members: List<Option<&'m mut Worker<'a>>>,
}

struct GroupLoad<'m, 'a> {
    domain: usize,
    slots: Fixed,
    total: Fixed,
    superdevils: u32,
    /// The free slots, then each of [`MissClass::ALL`].
    buckets: [Bucket<'m, 'a>; 4],
}

/// A thread or a free slot that a group could give to another.
#[derive(Clone, Copy)]
struct Offer {
    bucket: usize,
    /// Its index in the bucket.
    member: usize,
    weight: Fixed,
    /// What its move costs, in the unit of the weight.
    surcharge: Fixed,
}

/// Exchanges threads until no two groups can be made more even: first within each node, and then
/// between all. `threads` has the class and the miss rate of each worker.
pub(super) fn spread(
    mapping: &mut Mapping<'_>,
    threads: &[(MissClass, Fixed)],
    budget: &mut Budget,
) -> Result {
    let held = mapping.occupancy()?;
    let Mapping {
        workers,
        slots,
        reach,
    } = mapping;
    let mut groups = group_loads(workers, slots, &held, threads)?;
    for crosses_nodes in [false, true] {
        let mut moved = true;
        while core::mem::take(&mut moved) {
            let mut rest = &mut *groups;
            while let Some((one, others)) = rest.split_first_mut() {
                budget.spend(others.len())?;
                for other in others.iter_mut() {
                    let is_near = reach.domains.share_node(one.domain, other.domain);
                    if is_near || (crosses_nodes && one.differs_in_superdevils(other)) {
                        budget.spend(STEPS_PER_PAIR)?;
                        moved |= exchange(one, other, reach)?;
                    }
                }
                rest = others;
            }
        }
    }
    Ok(())
}

/// Sorts the workers by group and class. Each weighs the mean miss rate of its class.
fn group_loads<'m, 'a>(
    workers: &'m mut [Worker<'a>],
    slots: &[u32],
    held: &[u32],
    threads: &[(MissClass, Fixed)],
) -> Result<List<GroupLoad<'m, 'a>>> {
    let [turtle, devil, superdevil] = MissClass::ALL.map(|class| {
        let rates = threads
            .iter()
            .filter_map(|&(own, rate)| (own == class).then_some(rate));
        rates.clone().sum::<Fixed>() / Fixed::whole(rates.count() as u32)
    });
    let mut groups = List::new();
    for (domain, (&slots, &held)) in iter::zip(slots, held).enumerate() {
        let bucket = |weight| Bucket {
            weight,
            members: List::new(),
        };
        let mut buckets = [Fixed::ZERO, turtle, devil, superdevil].map(bucket);
        buckets[0].members = List::collect((held..slots).map(|_| None))?;
        let (slots, total) = (Fixed::whole(slots), Fixed::ZERO);
        groups.push(GroupLoad {
            domain,
            slots,
            total,
            superdevils: 0,
            buckets,
        })?;
    }

    let mut workers = List::collect(iter::zip(workers.iter_mut(), threads))?;
    // Single threads leave first, which keeps the threads of an application together. Among
    // them, those that miss least have the least to lose.
    workers.sort_by_key(|&(ref worker, &(_, rate))| {
        (worker.app_threads, rate, Reverse(worker.thread.id))
    });
    while let Some((worker, &(class, _))) = workers.pop() {
        let Some(group) = groups.get_mut(worker.domain) else {
            continue;
        };
        if let Some(bucket) = group.buckets.iter_mut().skip(1).nth(class as usize) {
            group.total += bucket.weight;
            group.superdevils = group
                .superdevils
                .saturating_add((class == MissClass::Superdevil).into());
            if worker.hold == Hold::Free {
                bucket.members.push(Some(worker))?;
            }
        }
    }
    Ok(groups)
}

/// Makes the exchange that leaves two groups most even, if there is one that is worth it.
fn exchange<'m, 'a>(
    one: &mut GroupLoad<'m, 'a>,
    other: &mut GroupLoad<'m, 'a>,
    reach: &Reach<'_>,
) -> Result<bool> {
    let gap = |shifted: Fixed| {
        ((one.total - shifted) / one.slots - (other.total + shifted) / other.slots).abs()
    };
    let cost = |given: Offer, taken: Offer| {
        let surcharge = given.surcharge / other.slots + taken.surcharge / one.slots;
        gap(given.weight - taken.weight) + surcharge
    };
    let (ours, theirs) = (
        one.offers(other.domain, reach),
        other.offers(one.domain, reach),
    );
    let choices = ours.iter().flatten().flat_map(|&given| {
        (theirs.iter().flatten()).map(move |&taken| (cost(given, taken), given, taken))
    });
    let worthwhile = choices
        .min_by_key(|&(cost, ..)| cost)
        .filter(|&(cost, ..)| cost + MIN_GAIN <= gap(Fixed::ZERO));
    let Some((_, given, taken)) = worthwhile else {
        return Ok(false);
    };
    one.hand_over(given, other)?;
    other.hand_over(taken, one)?;
    Ok(true)
}

impl GroupLoad<'_, '_> {
    /// Whether moving a superdevil would spread those of two groups more evenly. DINO cannot tell who
    /// gains from a move, so nothing less is worth remote memory.
    fn differs_in_superdevils(&self, other: &Self) -> bool {
        let density = |group: &Self| Fixed::whole(group.superdevils) / group.slots;
        let shift = Fixed::ONE / self.slots + Fixed::ONE / other.slots;
        (density(self) - density(other)).abs() > shift * OVER_HALF
    }

    /// From each bucket, the last member that may enter the group `to`.
    fn offers(&self, to: usize, reach: &Reach<'_>) -> [Option<Offer>; 4] {
        core::array::from_fn(|index| {
            let Bucket { weight, members } = self.buckets.get(index)?;
            let mut members = members.iter().map(Option::as_deref).enumerate();
            let (member, worker) = members
                .rfind(|(_, worker)| worker.is_none_or(|worker| reach.may_enter(worker, to)))?;
            let is_remote = worker.is_some_and(|worker| reach.is_remote(worker, to));
            Some(Offer {
                bucket: index,
                member,
                weight: *weight,
                surcharge: if is_remote {
                    *weight * REMOTE_SURCHARGE
                } else {
                    Fixed::ZERO
                },
            })
        })
    }

    fn hand_over(&mut self, offer: Offer, to: &mut Self) -> Result {
        let Some((ours, theirs)) = self
            .buckets
            .get_mut(offer.bucket)
            .zip(to.buckets.get_mut(offer.bucket))
        else {
            return Ok(());
        };
        let mut member = ours.members.get_mut(offer.member).and_then(Option::take);
        let mut indices = 0..;
        ours.members
            .retain(|_| indices.next() != Some(offer.member));
        if let Some(worker) = &mut member {
            worker.domain = to.domain;
        }
        self.total -= ours.weight;
        to.total += ours.weight;
        let superdevils = (offer.bucket == SUPERDEVIL_BUCKET).into();
        self.superdevils = self.superdevils.saturating_sub(superdevils);
        to.superdevils = to.superdevils.saturating_add(superdevils);
        theirs.members.push(member)
    }
}
