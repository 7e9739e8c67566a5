// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The bytes that a nest touches, each counted once.
//!
//! An access of a rectangular nest touches a lattice, whose size is a product. Where accesses
//! overlap or a nest is triangular, evenly spread bytes of the lattice are tested: does this access
//! touch it, and no earlier one? That takes the same time for any size of problem.

use super::space::{Access, Affine, Chain, Nest, MAX_ACCESSES, MAX_DEPTH};

const SAMPLES: u32 = 144;
/// A lattice this many times as large as all that is touched gets more samples, since few hit.
const SPARSE_RATIO: f64 = 2.5;
const SPARSE_SAMPLES: u32 = 987;
/// An access that can add less than this fraction of the bytes counted so far is skipped.
const MIN_GAIN: f64 = 0.01;
/// A search for one byte gives up after this many steps, and assumes that it is touched.
const MAX_STEPS: u32 = 64;
/// Irrational strides, one for each axis but the longest.
const ROTATIONS: [f64; MAX_DEPTH] = [
    0.618_033_988_75,
    0.414_213_562_37,
    0.732_050_807_57,
    0.645_751_311_06,
    0.316_624_790_36,
    0.605_551_275_46,
];

/// The lowest and the highest value of each variable.
type Ranges = [(i64, i64); MAX_DEPTH];

/// Narrows `ranges` to where `affine` can be 0 or more, and returns whether they shrank. `None` if
/// it is negative everywhere.
fn narrow(ranges: &mut Ranges, affine: &Affine) -> Option<bool> {
    let slack = highest(affine, ranges);
    let mut has_shrunk = false;
    for (&step, (low, high)) in affine.steps.iter().zip(ranges) {
        if slack < 0 {
            return None;
        } else if step.saturating_abs().saturating_mul(*high - *low) > slack {
            has_shrunk = true;
            if step > 0 {
                *low = *high - slack / step;
            } else {
                *high = *low + slack / step.saturating_neg();
            }
        }
    }
    Some(has_shrunk)
}

fn highest(affine: &Affine, ranges: &Ranges) -> i64 {
    let terms = affine.steps.iter().zip(ranges);
    let terms =
        terms.map(|(&step, &(low, high))| step.saturating_mul(if step > 0 { high } else { low }));
    terms.fold(affine.constant, i64::saturating_add)
}

fn negated(affine: &Affine) -> Affine {
    Affine {
        constant: affine.constant.saturating_neg(),
        steps: affine.steps.map(i64::saturating_neg),
    }
}

/// Narrows `ranges` by the trip counts and `conditions`, until they hardly change.
fn narrow_fully(ranges: &mut Ranges, chain: &Chain, conditions: &[Affine]) -> Option<()> {
    for _ in 0..MAX_DEPTH {
        let mut has_shrunk = false;
        for condition in conditions {
            has_shrunk |= narrow(ranges, condition)?;
        }
        for (depth, &(mut left)) in chain.trips().iter().enumerate() {
            (left.constant, left.steps[depth]) = (left.constant.saturating_sub(1), -1);
            has_shrunk |= narrow(ranges, &left)?;
        }
        if !has_shrunk {
            break;
        }
    }
    Some(())
}

/// An access, with the box around its iterations and the addresses that it lies between.
#[derive(Clone, Copy)]
struct Region<'a> {
    access: &'a Access,
    ranges: Ranges,
    start: i64,
    end: i64,
}

/// The fractional part. `f64::fract` would make users of the static library need libm.
fn fraction(positive: f64) -> f64 {
    positive - positive as u64 as f64
}

/// Strides and counts, shortest stride first. The first has a stride of one byte.
struct Lattice([(i64, i64); MAX_DEPTH + 1], usize);

impl Lattice {
    fn axes(&self) -> &[(i64, i64)] {
        &self.0[..self.1]
    }

    fn bytes(&self) -> f64 {
        self.axes().iter().map(|&(_, count)| count as f64).product()
    }

    fn sample(&self, number: u32, samples: u32) -> i64 {
        let (&(stride, count), shorter) = self.axes().split_last().unwrap_or((&(0, 0), &[]));
        let middle = f64::from(number) + 0.5;
        let along = |(stride, count): (i64, i64), part: f64| {
            stride.saturating_mul((part * count as f64) as i64)
        };
        let others = shorter.iter().rev().zip(ROTATIONS);
        let others = others.map(|(&axis, rotation)| along(axis, fraction(middle * rotation)));
        // Jittered within its stratum, since even samples could alias with the rows.
        let part = (f64::from(number) + fraction(middle * ROTATIONS[1])) / f64::from(samples);
        others.fold(along((stride, count), part), i64::saturating_add)
    }
}

impl<'a> Region<'a> {
    /// `None` if the access never happens.
    fn new(nest: &Nest<'_>, access: &'a Access) -> Option<Self> {
        let (chain, mut ranges) = (nest.chain(access.within), Ranges::default());
        for (depth, trips) in chain.trips().iter().enumerate() {
            ranges[depth].1 = Some(highest(trips, &ranges)).filter(|&trips| trips > 0)? - 1;
        }
        narrow_fully(&mut ranges, &chain, &[])?;
        Some(Self {
            access,
            ranges,
            start: highest(&negated(&access.address), &ranges).saturating_neg(),
            end: highest(&access.address, &ranges).saturating_add(access.bytes),
        })
    }

    /// A lattice that holds every byte of the access, and whether it holds no other byte.
    fn lattice(&self, chain: &Chain) -> (Lattice, bool) {
        let mut axes: [(i64, i64); MAX_DEPTH] = std::array::from_fn(|depth| {
            let (low, high) = self.ranges[depth];
            let stride = self.access.address.steps[depth].saturating_abs();
            (stride, high - low + 1)
        });
        axes.sort_unstable();
        let mut lattice = Lattice([(1, self.access.bytes); MAX_DEPTH + 1], 1);
        let mut is_exact = (0..MAX_DEPTH).all(|depth| !chain.depends_on(depth));
        let varies = |&(stride, count): &(i64, i64)| stride > 0 && count > 1;
        for (stride, count) in axes.into_iter().filter(varies) {
            let span = |&(stride, count): &(i64, i64)| stride.saturating_mul(count - 1);
            let spans = lattice.axes().iter().map(span);
            let extent = spans.fold(1, i64::saturating_add);
            let last = &mut lattice.0[lattice.1 - 1];
            if stride % last.0 == 0 && stride / last.0 <= last.1 {
                last.1 = last.1.saturating_add(span(&(stride / last.0, count)));
            } else if stride >= extent {
                lattice.0[lattice.1] = (stride, count);
                lattice.1 += 1;
            } else {
                // This axis interleaves with the shorter ones, so cover all with one dense range.
                lattice.0[0] = (1, extent.saturating_add(span(&(stride, count))));
                lattice.1 = 1;
                is_exact = false;
            }
        }
        (lattice, is_exact)
    }

    fn touches(&self, nest: &Nest<'_>, byte: i64) -> bool {
        if !(self.start..self.end).contains(&byte) {
            return false;
        }
        let mut past = self.access.address;
        past.constant = past.constant.saturating_sub(byte);
        let before = negated(&past);
        past.constant = past.constant.saturating_add(self.access.bytes - 1);
        let chain = nest.chain(self.access.within);
        self.search(&chain, &[before, past], self.ranges, &mut { MAX_STEPS })
    }

    /// Halves the range of the variable with the longest stride, until the address is fixed.
    fn search(
        &self,
        chain: &Chain,
        conditions: &[Affine; 2],
        mut ranges: Ranges,
        steps: &mut u32,
    ) -> bool {
        if narrow_fully(&mut ranges, chain, conditions).is_none() {
            return false;
        }
        let stride = |depth: &usize| self.access.address.steps[*depth].unsigned_abs();
        let is_open = |depth: &usize| stride(depth) > 0 && ranges[*depth].0 < ranges[*depth].1;
        let longest = (0..MAX_DEPTH).filter(is_open).max_by_key(stride);
        let (Some(depth), 1..) = (longest, *steps) else {
            return true;
        };
        *steps -= 1;
        let (low, high) = ranges[depth];
        // Try the lowest value first, which usually decides the search if strides overlap.
        let middle = if *steps == MAX_STEPS - 1 {
            low
        } else {
            low + (high - low) / 2
        };
        [(low, middle), (middle + 1, high)].into_iter().any(|half| {
            ranges[depth] = half;
            self.search(chain, conditions, ranges, steps)
        })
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
        total += union_bytes(nest, array, end as f64 - start as f64);
    }
    total
}

/// The bytes touched by any of `regions`, which all lie within the same `span` bytes.
fn union_bytes(nest: &Nest<'_>, regions: &mut [Region<'_>], span: f64) -> f64 {
    let lattice = |region: &Region<'_>| region.lattice(&nest.chain(region.access.within));
    regions.sort_unstable_by_key(|region| {
        let (lattice, is_exact) = lattice(region);
        std::cmp::Reverse((is_exact, lattice.bytes() as u64))
    });
    let mut counted = 0.0;
    for (index, region) in regions.iter().enumerate() {
        let (lattice, is_exact) = lattice(region);
        if lattice.bytes().min(span - counted) <= MIN_GAIN * counted {
            continue;
        }
        let is_new = |offset: i64| {
            let byte = region.start.saturating_add(offset);
            let touches = |earlier: &Region<'_>| earlier.touches(nest, byte);
            !regions[..index].iter().any(touches) && (is_exact || region.touches(nest, byte))
        };
        let estimate = |samples| {
            let new = (0..samples).filter(|&number| is_new(lattice.sample(number, samples)));
            lattice.bytes() * new.count() as f64 / f64::from(samples)
        };
        let added = if is_exact && index == 0 {
            lattice.bytes()
        } else {
            estimate(SAMPLES)
        };
        counted += if lattice.bytes() > SPARSE_RATIO * (counted + added) {
            estimate(SPARSE_SAMPLES)
        } else {
            added
        };
    }
    counted.min(span)
}

#[cfg(test)]
mod tests;
