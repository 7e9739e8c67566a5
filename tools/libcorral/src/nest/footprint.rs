// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The bytes that a nest touches, each counted once.
//!
//! An access of a rectangular nest touches a lattice, whose size is a product. Where accesses
//! overlap or a nest is triangular, evenly spread bytes of the lattice are tested: does this access
//! touch it, and no earlier one? That takes the same time for any size of problem.

use super::space::{Access, Affine, Chain, Nest, MAX_ACCESSES, MAX_DEPTH};

const SAMPLES: u32 = 144;
/// A lattice this many times as large as all that is touched gets more samples, since few hit.
const SPARSE: f64 = 2.5;
const SPARSE_SAMPLES: u32 = 987;
/// An access that can add less than this part of what is counted is not looked at.
const NEGLIGIBLE: f64 = 0.01;
/// A search for one byte gives up after this many steps, and takes it to be touched.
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

/// Narrows `ranges` to where `affine` can be 0 or more. `None` if it cannot, else whether they shrank.
fn narrow(ranges: &mut Ranges, affine: &Affine) -> Option<bool> {
    let slack = highest(affine, ranges);
    let mut has_shrunk = false;
    for (&step, (low, high)) in affine.steps.iter().zip(ranges) {
        if slack < 0 {
            return None;
        } else if step.saturating_abs().saturating_mul(*high - *low) > slack {
            has_shrunk = true;
            match step > 0 {
                true => *low = *high - slack / step,
                false => *high = *low + slack / step.saturating_neg(),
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
fn settle(ranges: &mut Ranges, chain: &Chain, conditions: &[Affine]) -> Option<()> {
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

/// `f64::fract` would make programs that link the static library need libm.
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
        // Shaken within its stratum, or it could fall in step with the rows.
        let part = (f64::from(number) + fraction(middle * ROTATIONS[1])) / f64::from(samples);
        others.fold(along((stride, count), part), i64::saturating_add)
    }
}

impl<'a> Region<'a> {
    /// `None` if the access never happens.
    fn new(nest: &Nest<'_>, access: &'a Access) -> Option<Self> {
        let (chain, mut ranges) = (nest.chain(access.within), Ranges::default());
        for (depth, trips) in chain.trips().iter().enumerate() {
            ranges[depth].1 = Some(highest(trips, &ranges)).filter(|&it| it > 0)? - 1;
        }
        settle(&mut ranges, &chain, &[])?;
        Some(Self {
            access,
            ranges,
            start: highest(&negated(&access.address), &ranges).saturating_neg(),
            end: highest(&access.address, &ranges).saturating_add(access.bytes),
        })
    }

    /// It holds every byte of the access. Says also whether it holds no other.
    fn lattice(&self, chain: &Chain) -> (Lattice, bool) {
        let mut axes: [(i64, i64); MAX_DEPTH] = std::array::from_fn(|depth| {
            let (low, high) = self.ranges[depth];
            (
                self.access.address.steps[depth].saturating_abs(),
                high - low + 1,
            )
        });
        axes.sort_unstable();
        let mut lattice = Lattice([(1, self.access.bytes); MAX_DEPTH + 1], 1);
        let mut is_exact = (0..MAX_DEPTH).all(|depth| !chain.depends_on(depth));
        for (stride, count) in axes
            .into_iter()
            .filter(|&(stride, count)| stride > 0 && count > 1)
        {
            let spans = lattice
                .axes()
                .iter()
                .map(|&(stride, count)| stride.saturating_mul(count - 1));
            let extent = spans.fold(1, i64::saturating_add);
            let last = &mut lattice.0[lattice.1 - 1];
            if stride % last.0 == 0 && stride / last.0 <= last.1 {
                last.1 = last
                    .1
                    .saturating_add((stride / last.0).saturating_mul(count - 1));
            } else if stride >= extent {
                lattice.0[lattice.1] = (stride, count);
                lattice.1 += 1;
            } else {
                // It interleaves with the shorter axes.
                (lattice.0[0], lattice.1) = (
                    (1, extent.saturating_add(stride.saturating_mul(count - 1))),
                    1,
                );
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
        self.search(
            &nest.chain(self.access.within),
            &[before, past],
            self.ranges,
            &mut { MAX_STEPS },
        )
    }

    /// Halves the range of the variable with the longest stride, until the address is fixed.
    fn search(
        &self,
        chain: &Chain,
        conditions: &[Affine; 2],
        mut ranges: Ranges,
        steps: &mut u32,
    ) -> bool {
        if settle(&mut ranges, chain, conditions).is_none() {
            return false;
        }
        let stride = |depth: &usize| self.access.address.steps[*depth].unsigned_abs();
        let open = (0..MAX_DEPTH).filter(|it| stride(it) > 0 && ranges[*it].0 < ranges[*it].1);
        let Some(depth) = open.max_by_key(stride).filter(|_| *steps > 0) else {
            return true;
        };
        *steps -= 1;
        let (low, high) = ranges[depth];
        // One end first, since with overlapping strides that usually settles it.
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
    let mut room = [std::mem::MaybeUninit::uninit(); MAX_ACCESSES];
    let regions = super::fill(
        &mut room,
        nest.accesses.iter().filter_map(|it| Region::new(nest, it)),
    );
    regions.sort_unstable_by_key(|it| it.start);
    let (mut total, mut rest) = (0.0, regions);
    while let Some(first) = rest.first() {
        let (start, mut end) = (first.start, first.end);
        let overlaps = |it: &&Region<'_>| (it.start < end).then(|| end = end.max(it.end)).is_some();
        let count = rest.iter().take_while(overlaps).count().max(1);
        let array;
        (array, rest) = rest.split_at_mut(count);
        total += unite(nest, array, end as f64 - start as f64);
    }
    total
}

/// Of accesses that lie within the same `span` bytes.
fn unite(nest: &Nest<'_>, regions: &mut [Region<'_>], span: f64) -> f64 {
    let lattice = |it: &Region<'_>| it.lattice(&nest.chain(it.access.within));
    regions.sort_unstable_by_key(|it| {
        let (lattice, is_exact) = lattice(it);
        std::cmp::Reverse((is_exact, lattice.bytes() as u64))
    });
    let mut counted = 0.0;
    for (index, region) in regions.iter().enumerate() {
        let (lattice, is_exact) = lattice(region);
        if lattice.bytes().min(span - counted) <= NEGLIGIBLE * counted {
            continue;
        }
        let is_new = |offset: i64| {
            let byte = region.start.saturating_add(offset);
            !regions[..index].iter().any(|it| it.touches(nest, byte))
                && (is_exact || region.touches(nest, byte))
        };
        let estimate = |samples| {
            let new = (0..samples).filter(|&number| is_new(lattice.sample(number, samples)));
            lattice.bytes() * new.count() as f64 / f64::from(samples)
        };
        let added = match is_exact && index == 0 {
            true => lattice.bytes(),
            false => estimate(SAMPLES),
        };
        counted += match lattice.bytes() > SPARSE * (counted + added) {
            true => estimate(SPARSE_SAMPLES),
            false => added,
        };
    }
    counted.min(span)
}

#[cfg(test)]
mod tests;
