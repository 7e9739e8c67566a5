// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What references and misses cost a program, by linear regression of its cycles on both.
//!
//! The references stand for its phase. Without them, a busy phase would pass for the cost of misses.

use super::counts::Counts;
use corral_policy::Fixed;

/// The regression covers about this many samples at most.
const MAX_SAMPLES: u32 = 256;
/// From this many on, it doubts a sample that takes less than this part of the expected cycles.
const MIN_SAMPLES: u32 = 8;
const CHEAP: Fixed = Fixed::ratio(4, 5);
/// A rate that varies by less than this part of itself shows only noise.
const NOISE: Fixed = Fixed::ratio(3, 100);
/// The cycles that a miss is taken to cost while the misses hardly vary,
const ASSUMED_MISS_CYCLES: u64 = 100;
/// which is while their variance for 1,000 instructions is below this.
const ASSUMPTION_WEIGHT: Fixed = Fixed::ratio(1, 1000);

/// Running means and covariances. The rates are for 1,000 instructions.
#[derive(Default)]
pub(super) struct Stalls {
    samples: u32,
    references: Fixed,
    misses: Fixed,
    cpi: Fixed,
    references_variance: Fixed,
    misses_variance: Fixed,
    references_misses: Fixed,
    references_cpi: Fixed,
    misses_cpi: Fixed,
}

impl Stalls {
    pub(super) fn add(&mut self, counts: &Counts) {
        self.samples = self.samples.saturating_add(1).min(MAX_SAMPLES);
        let weight = Fixed::ratio(1, self.samples.into());
        let deviation = |mean: &mut Fixed, value: Fixed| {
            let deviation = value - *mean;
            *mean += deviation * weight;
            deviation
        };
        let references = deviation(
            &mut self.references,
            counts.references_per_kiloinstruction(),
        );
        let misses = deviation(&mut self.misses, counts.per_kiloinstruction(counts.misses));
        let cpi = deviation(&mut self.cpi, counts.cpi());
        for (covariance, product) in [
            (&mut self.references_variance, references * references),
            (&mut self.misses_variance, misses * misses),
            (&mut self.references_misses, references * misses),
            (&mut self.references_cpi, references * cpi),
            (&mut self.misses_cpi, misses * cpi),
        ] {
            *covariance = (*covariance + product * weight) * (Fixed::ONE - weight);
        }
    }

    /// Whether `counts` has many misses that cost far less than the others. They are those of a
    /// prefetched stream, as when a program starts, and more cache would not save them.
    pub(super) fn has_cheap_misses(&self, counts: &Counts) -> bool {
        let misses = counts.per_kiloinstruction(counts.misses);
        let expected = || self.cpi_at(counts.references_per_kiloinstruction())(misses);
        self.samples >= MIN_SAMPLES && misses > self.misses && counts.cpi() < expected() * CHEAP
    }

    /// The cycles per instruction at that rate of `references`, as a function of the rate of misses.
    pub(super) fn cpi_at(&self, references: Fixed) -> impl Fn(Fixed) -> Fixed {
        let noise = |mean: Fixed| (mean * NOISE) * (mean * NOISE) + Fixed::from_bits(1);
        let references_variance = self.references_variance + noise(self.references);
        // What the references explain is taken out of the misses and of the cycles.
        let explained = self.references_misses / references_variance;
        let variance = (self.misses_variance - explained * self.references_misses).max(Fixed::ZERO);
        let covariance = self.misses_cpi - explained * self.references_cpi;
        let assumed = ASSUMPTION_WEIGHT * Fixed::ratio(ASSUMED_MISS_CYCLES, 1000);
        let per_miss = (covariance + assumed) / (variance + noise(self.misses) + ASSUMPTION_WEIGHT);
        let per_miss = per_miss.max(Fixed::ZERO);
        let per_reference =
            (self.references_cpi - per_miss * self.references_misses) / references_variance;

        let cpi = self.cpi + per_reference.max(Fixed::ZERO) * (references - self.references);
        // A line must not be followed to where the program would take no time at all.
        let (mean_misses, least) = (self.misses, self.cpi / Fixed::whole(8));
        move |misses| (cpi + per_miss * (misses - mean_misses)).max(least)
    }
}
