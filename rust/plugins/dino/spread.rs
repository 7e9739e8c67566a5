// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Evens out the classes of threads between groups, one exchange at a time.

use super::Parameters;
use core::{cmp::Reverse, iter};
use corral_algorithms::placement::{Hold, Mapping, Worker};
use corral_policy::{Budget, Fixed, List, Result};

/// An exchange must narrow the gap between two groups by this many misses per 1,000 instructions
/// and slot.
const MIN_GAIN: Fixed = Fixed::ratio(1, 2);
/// The steps that it takes to price every exchange between two groups.
const STEPS_PER_PAIR: usize = 32;

/// The class of a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MissClass {
    Turtle,
    Devil,
    Superdevil,
}

impl MissClass {
    pub(super) const ALL: [Self; 3] = [Self::Turtle, Self::Devil, Self::Superdevil];

    pub(super) fn of(misses_per_kiloinstruction: Fixed, parameters: &Parameters) -> Self {
        match misses_per_kiloinstruction.floor() {
            rate if rate >= parameters.superdevil_threshold => Self::Superdevil,
            rate if rate >= parameters.devil_threshold => Self::Devil,
            _ => Self::Turtle,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Turtle => "turtle",
            Self::Devil => "devil",
            Self::Superdevil => "superdevil",
        }
    }
}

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
    /// The free slots, then each of [`MissClass::ALL`].
    buckets: [Bucket<'m, 'a>; 4],
}

/// Exchanges threads until no two groups can be made more even. `threads` has the class and the
/// miss rate of each worker.
pub(super) fn spread(
    mapping: &mut Mapping<'_>,
    threads: &[(MissClass, Fixed)],
    budget: &mut Budget,
) -> Result {
    let mut groups = group_loads(mapping, threads)?;
    let mut moved = true;
    while core::mem::take(&mut moved) {
        let mut rest = &mut *groups;
        while let Some((one, others)) = rest.split_first_mut() {
            for other in others.iter_mut() {
                budget.spend(STEPS_PER_PAIR)?;
                moved |= exchange(one, other)?;
            }
            rest = others;
        }
    }
    Ok(())
}

/// Sorts the workers by group and class. Each weighs the mean miss rate of its class.
fn group_loads<'m, 'a>(
    mapping: &'m mut Mapping<'a>,
    threads: &[(MissClass, Fixed)],
) -> Result<List<GroupLoad<'m, 'a>>> {
    let [turtle, devil, superdevil] = MissClass::ALL.map(|class| {
        let rates = threads
            .iter()
            .filter_map(|&(own, rate)| (own == class).then_some(rate));
        rates.clone().sum::<Fixed>() / Fixed::whole(rates.count() as u32)
    });
    let mut groups = List::new();
    for (domain, (&slots, &held)) in iter::zip(&mapping.slots, &mapping.occupancy()?).enumerate() {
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
            buckets,
        })?;
    }

    let mut workers = List::collect(iter::zip(mapping.workers.iter_mut(), threads))?;
    // Single threads leave first, which keeps the threads of an application together.
    workers.sort_by_key(|(worker, _)| (worker.app_threads, Reverse(worker.thread.id)));
    while let Some((worker, &(class, _))) = workers.pop() {
        let Some(group) = groups.get_mut(worker.domain) else {
            continue;
        };
        if let Some(bucket) = group.buckets.iter_mut().skip(1).nth(class as usize) {
            group.total += bucket.weight;
            if worker.hold == Hold::Free {
                bucket.members.push(Some(worker))?;
            }
        }
    }
    Ok(groups)
}

/// Makes the exchange that leaves two groups most even, if there is one that is worth it.
fn exchange<'m, 'a>(one: &mut GroupLoad<'m, 'a>, other: &mut GroupLoad<'m, 'a>) -> Result<bool> {
    let gap = |shifted: Fixed| {
        ((one.total - shifted) / one.slots - (other.total + shifted) / other.slots).abs()
    };
    let choices = one.offers().flat_map(|(ours, given)| {
        (other.offers()).map(move |(theirs, taken)| (gap(given - taken), ours, theirs))
    });
    let worthwhile = choices
        .min()
        .filter(|&(narrowed, ..)| narrowed + MIN_GAIN <= gap(Fixed::ZERO));
    let Some((_, ours, theirs)) = worthwhile else {
        return Ok(false);
    };
    one.hand_over(ours, other)?;
    other.hand_over(theirs, one)?;
    Ok(true)
}

impl GroupLoad<'_, '_> {
    /// The index and the weight of each bucket that has a member.
    fn offers(&self) -> impl Iterator<Item = (usize, Fixed)> {
        let weights =
            (self.buckets.each_ref()).map(|bucket| bucket.members.first().map(|_| bucket.weight));
        (0..)
            .zip(weights)
            .filter_map(|(index, weight)| Some((index, weight?)))
    }

    fn hand_over(&mut self, bucket: usize, to: &mut Self) -> Result {
        let Some((ours, theirs)) = self.buckets.get_mut(bucket).zip(to.buckets.get_mut(bucket))
        else {
            return Ok(());
        };
        let mut member = ours.members.pop().flatten();
        if let Some(worker) = &mut member {
            worker.domain = to.domain;
        }
        self.total -= ours.weight;
        to.total += ours.weight;
        theirs.members.push(member)
    }
}
