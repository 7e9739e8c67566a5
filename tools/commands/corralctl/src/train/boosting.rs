// SPDX-License-Identifier: GPL-2.0

//! Additive regression: each round adds part of the one split that best explains what is left.

use super::pairing::Example;
use anyhow::{anyhow, Result};
use corral_algorithms::speedup::{Feature, Regression, Step};
use corral_policy::List;
use std::{collections::BTreeMap, iter::zip};

const ROUNDS: usize = 200;
/// The part of a split that a round adds.
const SHRINKAGE: f64 = 0.25;
/// Each side of a split has this part of the weight, so that no step is for a few odd windows.
const MIN_SIDE: f64 = 0.02;
/// A split that takes less than this off the mean squared error is not worth a step.
const MIN_GAIN: f64 = 1e-7;
/// Of each program, evenly spread.
const MAX_EXAMPLES: usize = 500;
/// A model file holds a threshold as a whole number of these, below [`MAX_TICKS`].
const TICKS_PER_UNIT: f64 = 1e4;
const MAX_TICKS: u32 = 100_000_000;

/// The examples in order of one feature.
struct Column {
    feature: Feature,
    /// Their indices.
    order: Vec<u32>,
    /// The places at which they may be split, in order.
    cuts: Vec<Cut>,
}

/// A place in a column. It is the same in every round.
struct Cut {
    /// How many examples are below it.
    count: u32,
    /// The threshold.
    ticks: u32,
    /// The weight of those examples.
    weight: f64,
}

/// A cut, and what it explains of the present residuals.
struct Split<'a> {
    column: &'a Column,
    cut: &'a Cut,
    /// The weighted sum of the residuals below it.
    sum: f64,
    gain: f64,
}

/// Fits `features`, which every example must have. Each of `programs` weighs the same.
pub(super) fn fit(programs: &[&[Example]], features: &[Feature]) -> Result<Regression> {
    // The weights add up to 1.
    let (mut examples, mut weights) = (Vec::<&Example>::new(), Vec::new());
    for program in programs {
        let count = program.len().min(MAX_EXAMPLES);
        examples.extend((0..count).map(|index| &program[index * program.len() / count]));
        weights.resize(examples.len(), 1.0 / (count * programs.len()) as f64);
    }
    let mut base: f64 = zip(&weights, &examples)
        .map(|(weight, example)| weight * example.factor)
        .sum();
    let mut residuals = Vec::from_iter(examples.iter().map(|example| example.factor - base));
    let column = |&feature: &Feature| Column::of(feature, &examples, &weights);
    let columns = Vec::from_iter(features.iter().map(column));

    // Splits at the same place add up to one step.
    let mut rises = BTreeMap::<(Feature, u32), f64>::new();
    for _ in 0..ROUNDS {
        let fits = |key| rises.len() < Regression::MAX_STEPS || rises.contains_key(&key);
        let weighted = Vec::from_iter(zip(&weights, &residuals).map(|(one, other)| one * other));
        let improve = |best, column| Column::improve(column, best, &weighted, fits);
        let Some(Split {
            column, cut, sum, ..
        }) = columns.iter().fold(None, improve)
        else {
            break;
        };
        // The residuals add up to 0, so those above add up to `-sum`.
        let below = SHRINKAGE * (sum / cut.weight);
        let above = SHRINKAGE * (-sum / (1.0 - cut.weight));
        for (row, &index) in (0..).zip(&column.order) {
            residuals[index as usize] -= if row < cut.count { below } else { above };
        }
        base += below;
        *rises.entry((column.feature, cut.ticks)).or_default() += above - below;
    }

    let steps = rises.into_iter().map(|((feature, ticks), rise)| Step {
        feature,
        threshold: (f64::from(ticks) / TICKS_PER_UNIT).into(),
        rise: rise.into(),
    });
    Ok(Regression {
        base: base.into(),
        steps: List::collect(steps).map_err(|error| anyhow!(error))?,
    })
}

impl Column {
    fn of(feature: Feature, examples: &[&Example], weights: &[f64]) -> Self {
        let value = |example: &&Example| example.features.get(feature).unwrap_or_default();
        let mut sorted = Vec::from_iter(examples.iter().map(value).zip(0u32..));
        sorted.sort_unstable();
        let (mut cuts, mut weight) = (Vec::new(), 0.0);
        for (count, pair) in (1..).zip(sorted.windows(2)) {
            weight += weights[pair[0].1 as usize];
            if (MIN_SIDE..=1.0 - MIN_SIDE).contains(&weight) {
                let ticks = threshold(pair[0].0.into(), pair[1].0.into());
                cuts.extend(ticks.map(|ticks| Cut {
                    count,
                    ticks,
                    weight,
                }));
            }
        }
        let order = sorted.into_iter().map(|(_, index)| index).collect();
        Self {
            feature,
            order,
            cuts,
        }
    }

    /// Of `best` and the splits here that `fits` accepts, the one that lowers the squared error
    /// most. `weighted` has each example's weight times its residual.
    fn improve<'a>(
        &'a self,
        mut best: Option<Split<'a>>,
        weighted: &[f64],
        fits: impl Fn((Feature, u32)) -> bool,
    ) -> Option<Split<'a>> {
        let mut best_gain = best.as_ref().map_or(MIN_GAIN, |split| split.gain);
        let (mut sum, mut summed) = (0.0, 0);
        for cut in &self.cuts {
            while summed < cut.count {
                sum += weighted[self.order[summed as usize] as usize];
                summed += 1;
            }
            let gain = sum * sum / (cut.weight * (1.0 - cut.weight));
            if gain > best_gain && fits((self.feature, cut.ticks)) {
                best_gain = gain;
                best = Some(Split {
                    column: self,
                    cut,
                    sum,
                    gain,
                });
            }
        }
        best
    }
}

/// The middle between two values, if it is still between them when a file holds it.
fn threshold(low: f64, high: f64) -> Option<u32> {
    let ticks = ((low + high) / 2.0 * TICKS_PER_UNIT).round() as u32;
    let held = f64::from(ticks) / TICKS_PER_UNIT;
    (low < held && held < high && ticks < MAX_TICKS).then_some(ticks)
}
