// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The bytes that a nest touches, each counted once.
//!
//! An access of a rectangular nest touches a box, whose size is a product. Where accesses overlap or a
//! nest is triangular, evenly spread bytes of the box are tested: does this access touch it, and no
//! earlier one? That takes the same time for any size of problem.

use super::{
    domain::Domain,
    lattice::Lattice,
    space::{Access, Nest, MAX_ACCESSES},
};

/// An access gets no more samples if none of these is new, as when it repeats an earlier one.
const FIRST_SAMPLES: u32 = 34;
const SAMPLES: u32 = 89;
/// A box this many times as large as all that is touched gets more samples, since few hit.
const SPARSE_RATIO: f64 = 2.5;
const SPARSE_SAMPLES: u32 = 377;
/// An access that can add less than this fraction of the bytes counted so far is skipped.
const MIN_GAIN: f64 = 0.01;
/// An array of which this fraction has been counted is taken to be touched whole.
const NEARLY_ALL: f64 = 0.96;
/// A sample is looked up in at most this many earlier accesses, which bounds the use of the stack.
const MAX_LATTICES: usize = 8;

/// An access, with the addresses that it lies between.
#[derive(Clone, Copy)]
struct Region<'a> {
    access: &'a Access,
    start: i64,
    end: i64,
    /// It touches no more than this.
    max_bytes: f64,
}

impl<'a> Region<'a> {
    /// `None` if the access never happens.
    fn new(nest: &Nest<'_>, access: &'a Access) -> Option<Self> {
        let domain = Domain::new(&nest.chain(access.within))?;
        let (steps, bytes) = (access.address.linear(), access.bytes as f64);
        let (low, high) = (domain.lowest(&steps), domain.highest(&steps) + bytes);
        let varying = (0..steps.len()).filter(|&depth| steps[depth] != 0.0);
        let elements = varying.map(|depth| domain.count(depth)).product::<f64>();
        (low < high).then(|| Self {
            access,
            start: access.address.constant.saturating_add(low as i64),
            end: access.address.constant.saturating_add(high as i64),
            max_bytes: (elements * bytes).min(high - low),
        })
    }

    fn lattice(&self, nest: &Nest<'_>) -> Option<Lattice> {
        let domain = Domain::new(&nest.chain(self.access.within))?;
        Some(Lattice::new(self.access, &domain))
    }
}

pub(super) fn bytes(nest: &Nest<'_>) -> f64 {
    let mut buffer = [std::mem::MaybeUninit::uninit(); MAX_ACCESSES];
    let region = |access| Region::new(nest, access);
    let regions = super::fill(&mut buffer, nest.accesses.iter().filter_map(region));
    regions.sort_unstable_by_key(|region| region.start);
    let (mut total, mut rest) = (0.0, regions);
    while let Some(first) = rest.first() {
        let (start, mut end) = (first.start, first.end);
        let overlaps = |next: &&Region<'_>| {
            let overlaps = next.start < end;
            if overlaps {
                end = end.max(next.end);
            }
            overlaps
        };
        let count = rest.iter().take_while(overlaps).count().max(1);
        let array;
        (array, rest) = rest.split_at_mut(count);
        total += union_bytes(nest, array, end.saturating_sub(start) as f64);
    }
    total
}

/// The bytes touched by any of `regions`, which all lie within the same `span` bytes.
fn union_bytes(nest: &Nest<'_>, regions: &mut [Region<'_>], span: f64) -> f64 {
    regions.sort_unstable_by(|one, other| other.max_bytes.total_cmp(&one.max_bytes));
    let mut earlier = [const { None }; MAX_LATTICES];
    let (mut counted, mut earlier_count) = (0.0, 0);
    for region in regions {
        if counted >= NEARLY_ALL * span {
            return span;
        }
        if region.max_bytes <= MIN_GAIN * counted {
            break;
        }
        let Some(lattice) = region.lattice(nest) else {
            continue;
        };
        let added = new_bytes(&lattice, &earlier[..earlier_count], counted);
        counted += added.min(region.max_bytes);
        if added > 0.0 && earlier_count < MAX_LATTICES {
            earlier[earlier_count] = Some(lattice);
            earlier_count += 1;
        }
    }
    counted.min(span)
}

/// The bytes of `lattice` that are in none of the `earlier` ones, which have `counted` bytes.
fn new_bytes(lattice: &Lattice, earlier: &[Option<Lattice>], counted: f64) -> f64 {
    if lattice.is_full() && earlier.is_empty() {
        return lattice.points();
    }
    let is_new = |&byte: &i64| !earlier.iter().flatten().any(|other| other.contains(byte));
    let estimate = |samples| {
        let touched = (0..samples).filter_map(|number| lattice.sample(number, samples));
        lattice.points() * touched.filter(is_new).count() as f64 / f64::from(samples)
    };
    let is_sparse = |added| lattice.points() > SPARSE_RATIO * (counted + added);
    if !is_sparse(0.0) && estimate(FIRST_SAMPLES) == 0.0 {
        return 0.0;
    }
    let added = estimate(SAMPLES);
    if is_sparse(added) {
        estimate(SPARSE_SAMPLES)
    } else {
        added
    }
}

#[cfg(test)]
pub(super) mod tests;
