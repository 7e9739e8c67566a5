// SPDX-License-Identifier: GPL-2.0

//! Additive regression: each round adds part of the one split that best explains what is left.

use super::pairing::Example;
use anyhow::{anyhow, Result};
use corral_algorithms::speedup::{Feature, Regression, Step};
use corral_policy::List;
use std::collections::BTreeMap;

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
    /// An example's index, and the threshold that parts it from the next, if one can.
    rows: Vec<(usize, Option<u32>)>,
}

/// The examples up to `last_below` of a column, and the others.
struct Split<'a> {
    column: &'a Column,
    last_below: usize,
    ticks: u32,
    /// The mean of what is left to explain, below and above.
    means: (f64, f64),
    gain: f64,
}

struct Point {
    /// They add up to 1.
    weight: f64,
    residual: f64,
}

/// Fits `features`, which every example must have. Each of `programs` weighs the same.
pub(super) fn fit(programs: &[&[Example]], features: &[Feature]) -> Result<Regression> {
    let (mut examples, mut points) = (Vec::new(), Vec::new());
    for program in programs {
        let count = program.len().min(MAX_EXAMPLES);
        for example in (0..count).map(|index| &program[index * program.len() / count]) {
            examples.push(example);
            points.push(Point {
                weight: 1.0 / (count * programs.len()) as f64,
                residual: example.factor,
            });
        }
    }
    let mut base: f64 = points.iter().map(|it| it.weight * it.residual).sum();
    points.iter_mut().for_each(|it| it.residual -= base);
    let columns = Vec::from_iter(features.iter().map(|&it| Column::of(it, &examples)));

    // Splits at the same place add up to one step.
    let mut rises = BTreeMap::<(Feature, u32), f64>::new();
    for _ in 0..ROUNDS {
        let fits = |key| rises.len() < Regression::MAX_STEPS || rises.contains_key(&key);
        let splits = columns.iter().filter_map(|it| it.best_split(&points, fits));
        let Some(split) = splits.reduce(|best, it| if it.gain > best.gain { it } else { best })
        else {
            break;
        };
        let (below, above) = (SHRINKAGE * split.means.0, SHRINKAGE * split.means.1);
        for (row, &(index, _)) in split.column.rows.iter().enumerate() {
            points[index].residual -= if row <= split.last_below {
                below
            } else {
                above
            };
        }
        base += below;
        *rises
            .entry((split.column.feature, split.ticks))
            .or_default() += above - below;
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
    fn of(feature: Feature, examples: &[&Example]) -> Self {
        let value = |it: &&Example| it.features.get(feature).unwrap_or_default();
        let mut sorted = Vec::from_iter(examples.iter().map(value).zip(0..));
        sorted.sort();
        let rows = sorted.iter().enumerate().map(|(row, &(value, index))| {
            let next = sorted.get(row + 1).map(|it| it.0.into());
            (index, next.and_then(|next| threshold(value.into(), next)))
        });
        let rows = rows.collect();
        Self { feature, rows }
    }

    /// Of the splits that `fits` accepts, the one that lowers the squared error most.
    fn best_split(&self, points: &[Point], fits: impl Fn((Feature, u32)) -> bool) -> Option<Split> {
        let (mut best, mut weight, mut sum) = (None::<Split>, 0.0, 0.0);
        for (row, &(index, threshold)) in self.rows.iter().enumerate() {
            weight += points[index].weight;
            sum += points[index].weight * points[index].residual;
            let is_even = (MIN_SIDE..=1.0 - MIN_SIDE).contains(&weight);
            let Some(ticks) = threshold.filter(|_| is_even) else {
                continue;
            };
            // The residuals add up to 0, so those above add up to `-sum`.
            let gain = sum * sum / (weight * (1.0 - weight));
            if gain > best.as_ref().map_or(MIN_GAIN, |it| it.gain) && fits((self.feature, ticks)) {
                best = Some(Split {
                    column: self,
                    last_below: row,
                    ticks,
                    means: (sum / weight, -sum / (1.0 - weight)),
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
