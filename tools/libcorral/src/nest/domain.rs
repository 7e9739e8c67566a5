// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The range of a linear function over the iterations of a loop.
//!
//! The arithmetic is in floating point, which is exact for real sizes and cannot overflow.

use super::space::{Chain, MAX_DEPTH};

/// A multiple of each variable.
pub(super) type Linear = [f64; MAX_DEPTH];

/// `one` plus `factor` times `other`.
pub(super) fn add(one: &Linear, factor: f64, other: &Linear) -> Linear {
    std::array::from_fn(|depth| one[depth] + factor * other[depth])
}

/// The values that the variables of a loop and of those around it take together.
pub(super) struct Domain {
    /// The box around them.
    lows: Linear,
    highs: Linear,
    /// For a variable whose highest value depends on the outer ones, its constant and its multiples.
    limits: [Option<(f64, Linear)>; MAX_DEPTH],
}

impl Domain {
    /// `None` if the innermost loop of `chain` never runs.
    pub(super) fn new(chain: &Chain) -> Option<Self> {
        let mut domain = Self {
            lows: [0.0; MAX_DEPTH],
            highs: [0.0; MAX_DEPTH],
            limits: [None; MAX_DEPTH],
        };
        for (depth, trips) in chain.trips().iter().enumerate() {
            let mut last = trips.constant as f64 - 1.0;
            if trips.steps != [0; MAX_DEPTH] {
                domain.limits[depth] = Some((last, trips.linear()));
                last += domain.highest_in_box(&trips.linear());
            }
            domain.highs[depth] = (last >= 0.0).then_some(last)?;
        }
        for (constant, steps) in domain.limits.into_iter().rev().flatten() {
            domain.narrow(constant, &steps)?;
        }
        Some(domain)
    }

    /// Shrinks the box to where an inner loop runs, whose last value is `constant` plus `steps`.
    fn narrow(&mut self, constant: f64, steps: &Linear) -> Option<()> {
        let slack = constant + self.highest_in_box(steps);
        for ((&step, low), high) in steps.iter().zip(&mut self.lows).zip(&mut self.highs) {
            let width = || (slack / step.abs()) as u64 as f64;
            if step > 0.0 {
                *low = low.max(*high - width());
            } else if step < 0.0 {
                *high = high.min(*low + width());
            }
        }
        (slack >= 0.0).then_some(())
    }

    pub(super) fn is_rectangular(&self) -> bool {
        self.limits.iter().all(Option::is_none)
    }

    /// How many values the variable at `depth` takes.
    pub(super) fn count(&self, depth: usize) -> f64 {
        self.highs[depth] - self.lows[depth] + 1.0
    }

    fn highest_in_box(&self, function: &Linear) -> f64 {
        let terms = function.iter().zip(self.lows).zip(self.highs);
        terms.fold(0.0, |sum, ((&step, low), high)| {
            sum + step * if step > 0.0 { high } else { low }
        })
    }

    /// No value of `function` is higher. The bound is exact if no inner loop is ever empty.
    pub(super) fn highest(&self, function: &Linear) -> f64 {
        // From the inside out, each variable that should be high is replaced with its limit.
        let (mut constant, mut rest) = (0.0, *function);
        for (depth, limit) in self.limits.iter().enumerate().rev() {
            if let (Some((last, steps)), true) = (limit, rest[depth] > 0.0) {
                let factor = std::mem::take(&mut rest[depth]);
                (constant, rest) = (constant + factor * last, add(&rest, factor, steps));
            }
        }
        (constant + self.highest_in_box(&rest)).min(self.highest_in_box(function))
    }

    pub(super) fn lowest(&self, function: &Linear) -> f64 {
        -self.highest(&function.map(|step| -step))
    }
}
