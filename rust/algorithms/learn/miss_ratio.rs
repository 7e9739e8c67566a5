// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The part of a program's references that miss, by how much of the cache it holds.
//!
//! A program's phases differ far more in how often they reach the cache than in how often they then
//! miss. So samples from different phases can be compared by this ratio, and by no rate.

use super::counts::Counts;
use corral_policy::{Fixed, List, Result, WayMask};

/// A size forgets half of what it has seen once that covers this much CPU time.
const MEMORY_NS: u64 = 1_000_000_000;
/// The part of the largest size that was seen from which larger ones are extrapolated.
const TREND_PART: Fixed = Fixed::ratio(3, 10);

/// The samples, by the nearest whole number of ways.
#[derive(Default)]
pub(super) struct MissRatios(List<Size>);

#[derive(Clone, Copy, Default)]
struct Size {
    counts: Counts,
    /// The mean over the references.
    ways: Fixed,
}

/// Neighbouring sizes that are taken to have one ratio.
#[derive(Clone, Copy)]
struct Level {
    counts: Counts,
    least_ways: Fixed,
    most_ways: Fixed,
}

impl Level {
    fn ratio(&self) -> Fixed {
        self.counts.miss_ratio()
    }

    /// Whether it misses so much less than a `larger` size, on so much more evidence, that the
    /// larger was seen in an unusual phase, such as the program's start.
    fn refutes(&self, larger: &Self) -> bool {
        self.counts.references / 4 > larger.counts.references
            && self.ratio() * Fixed::ratio(5, 4) < larger.ratio()
    }
}

impl MissRatios {
    pub(super) fn add(&mut self, counts: Counts, ways: Fixed) -> Result {
        let index = ways.round().min(WayMask::LIMIT) as usize;
        (self.0.len()..=index).try_for_each(|_| self.0.push(Size::default()))?;
        if let Some(size) = self.0.get_mut(index) {
            if size.counts.run_time_ns >= MEMORY_NS {
                size.counts = size.counts.halved();
            }
            size.counts = size.counts.and(counts);
            size.ways +=
                (ways - size.ways) * Fixed::ratio(counts.references, size.counts.references);
        }
        Ok(())
    }

    /// What it has seen at about that many `ways`.
    pub(super) fn seen_at(&self, ways: u32) -> Counts {
        let size = self.0.get(ways as usize);
        size.map(|size| size.counts).unwrap_or_default()
    }

    /// Forgets the sizes beyond the nearest to `ways`.
    pub(super) fn forget_above(&mut self, ways: Fixed) {
        self.0
            .retain_from((ways.round() as usize).saturating_add(1), |_| false);
    }

    pub(super) fn seen_at_largest(&self) -> Counts {
        self.0.last().map(|size| size.counts).unwrap_or_default()
    }

    /// The ratio for each size from one way to `ways`, if any has been seen.
    pub(super) fn curve(&self, ways: u32) -> Result<List<Fixed>> {
        // Without any cache every reference misses. That bounds the sizes below those that were seen.
        let mut corners = List::collect([(Fixed::ZERO, Fixed::ONE)])?;
        for level in &self.falling_levels()? {
            corners.push((level.least_ways, level.ratio()))?;
            if level.most_ways > level.least_ways {
                corners.push((level.most_ways, level.ratio()))?;
            }
        }
        let [_, .., (largest, last_ratio)] = *corners else {
            return Ok(List::new());
        };
        let within = |ways: Fixed| {
            let mut pairs = corners.iter().zip(corners.iter().skip(1));
            let (&left, &right) = pairs.find(|(_, right)| right.0 >= ways)?;
            Some(on_line(left, right, ways))
        };
        // Beyond the largest size, the ratio goes on falling as it did over the last part of that.
        let earlier = within(largest * (Fixed::ONE - TREND_PART)).unwrap_or(last_ratio);
        let fall = ((earlier - last_ratio) / earlier.max(Fixed::from_bits(1))) / TREND_PART;
        let beyond = |ways: Fixed| {
            last_ratio * (Fixed::ONE - fall * (Fixed::ONE - largest / ways)).max(Fixed::ZERO)
        };
        let sizes = (1..=ways).map(Fixed::whole);
        List::collect(sizes.map(|ways| within(ways).unwrap_or_else(|| beyond(ways))))
    }

    /// Pools each size with those before it that miss less, since more cache does no harm.
    fn falling_levels(&self) -> Result<List<Level>> {
        let mut levels = List::<Level>::new();
        for size in self.0.iter().filter(|size| size.counts.references > 0) {
            let mut level = Level {
                counts: size.counts,
                least_ways: size.ways,
                most_ways: size.ways,
            };
            if levels.last().is_some_and(|smaller| smaller.refutes(&level)) {
                continue;
            }
            while let Some(&smaller) = levels.last().filter(|last| last.ratio() < level.ratio()) {
                level.counts = level.counts.and(smaller.counts);
                level.least_ways = smaller.least_ways;
                levels.pop();
            }
            levels.push(level)?;
        }
        Ok(levels)
    }
}

fn on_line(left: (Fixed, Fixed), right: (Fixed, Fixed), x: Fixed) -> Fixed {
    left.1 + (right.1 - left.1) * ((x - left.0) / (right.0 - left.0))
}
