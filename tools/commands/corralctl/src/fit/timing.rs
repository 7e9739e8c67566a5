// SPDX-License-Identifier: GPL-2.0

//! A nest's time: a constant, a time for each iteration of each loop, and more for each iteration once
//! the footprint is beyond a knee.
//!
//! The knees are not taken from the caches' sizes. A nest may come back to only a part of its
//! footprint, and a virtual machine has only a part of the cache that it reports. So knees are offered
//! all over the range of the trained footprints, and the regression gives each its time.
//!
//! A few sizes cannot tell neighbouring knees apart. A penalty on the square of each knee's time
//! spreads a rise over all the knees that could explain it, and keeps it small beyond the largest size.

use super::{
    regression::Regression,
    runs::{median, Run},
};
use corral::Knee;
use std::{f64::consts::SQRT_2, iter};

/// The compiler reads no more.
const MAX_KNEES: u32 = 16;
/// No core's own cache is smaller, so that a footprint below this has no knee.
const MIN_KNEE_BYTES: f64 = 16_384.0;
/// A knee that adds the usual time of an iteration is as bad as this squared relative error in one size.
const KNEE_PENALTY: f64 = 0.03;
/// A knee that adds less than this part of the usual time is left out of the model.
const MIN_KNEE_PART: f64 = 1e-4;

pub(super) struct Timing {
    pub(super) fixed_ns: f64,
    /// For each loop.
    pub(super) iteration_ns: Vec<f64>,
    /// In ascending order.
    pub(super) knees: Vec<Knee>,
    /// The root of the mean squared relative error, on the runs themselves.
    pub(super) error: f64,
}

/// Footprints in even ratios, from the smallest of `runs` to a little below the largest.
fn candidate_footprints(runs: &[&Run]) -> Vec<f64> {
    let footprints = || runs.iter().map(|run| run.footprint_bytes);
    let smallest = footprints().fold(f64::MAX, f64::min).max(MIN_KNEE_BYTES);
    let range = (footprints().fold(0.0, f64::max) / smallest).max(1.0);
    let count = (range.log(SQRT_2).round() as u32).min(MAX_KNEES);
    let footprint = |index| smallest * range.powf(f64::from(index) / f64::from(count));
    Vec::from_iter((0..count).map(|index| footprint(index).round()))
}

impl Timing {
    /// `runs` has one run for each size, and each has the iterations of that many `loops`.
    pub(super) fn fit(runs: &[&Run], loops: usize) -> Self {
        // A knee's coefficient is in units of the usual time, so that one penalty suits all nests.
        let extra_ns = median(runs.iter().copied()).map_or(0.0, Run::iteration_ns);
        let candidates = candidate_footprints(runs).into_iter();
        let candidates = Vec::from_iter(candidates.map(|bytes| Knee { bytes, extra_ns }));
        let mut penalties = vec![0.0; 1 + loops];
        penalties.extend(candidates.iter().map(|_| KNEE_PENALTY));

        let mut regression = Regression::new(penalties);
        for run in runs {
            let extra = |knee: &Knee| knee.extra_ns_at(run.footprint_bytes) * run.all_iterations();
            let terms = iter::once(1.0).chain(run.iterations.iter().copied());
            regression.add(terms.chain(candidates.iter().map(extra)), run.ns);
        }
        let coefficients = regression.solve();
        let (times, parts) = coefficients.split_at(1 + loops);
        let knees = iter::zip(candidates, parts).filter(|(_, &part)| part >= MIN_KNEE_PART);
        Self {
            fixed_ns: times[0],
            iteration_ns: times[1..].to_vec(),
            knees: Vec::from_iter(knees.map(|(knee, part)| Knee {
                extra_ns: extra_ns * part,
                ..knee
            })),
            error: regression.error(&coefficients),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::runs::Runs, *};

    /// A pass over a square matrix of doubles.
    fn run(side: f64, ns: f64) -> Run {
        Run {
            footprint_bytes: 8.0 * side * side,
            iterations: vec![side, side * side],
            ns,
        }
    }

    fn train(runs: impl IntoIterator<Item = Run>) -> Timing {
        let mut all = Runs::default();
        runs.into_iter().for_each(|run| all.add(run));
        Timing::fit(&all.typical(), 2)
    }

    fn forecast(timing: &Timing, side: f64) -> f64 {
        let run = run(side, 0.0);
        let knees = timing.knees.iter();
        let extra_ns: f64 = knees
            .map(|knee| knee.extra_ns_at(run.footprint_bytes))
            .sum();
        let loops = iter::zip(&timing.iteration_ns, &run.iterations);
        let cached_ns: f64 = loops.map(|(ns, iterations)| ns * iterations).sum();
        timing.fixed_ns + cached_ns + extra_ns * run.all_iterations()
    }

    /// The largest relative error at the `tested` sides, after training on the `trained` ones.
    fn worst_error(law: impl Fn(f64) -> f64, trained: &[f64], tested: &[f64]) -> f64 {
        let timing = train(trained.iter().map(|&side| run(side, law(side))));
        let error = |&side: &f64| (forecast(&timing, side) / law(side) - 1.0).abs();
        tested.iter().map(error).fold(0.0, f64::max)
    }

    #[test]
    fn it_finds_a_law_and_one_size_scales_with_the_inner_loop() {
        let law = |side| 500.0 + 40.0 * side + 2.0 * side * side;
        assert!(worst_error(law, &[5.0, 20.0, 50.0, 90.0], &[200.0]) < 1e-3);
        assert!(worst_error(law, &[100.0, 200.0, 400.0], &[4000.0]) < 0.01);
        assert!(worst_error(|side| 3.0 * side * side, &[100.0], &[1000.0]) < 1e-9);
    }

    #[test]
    fn a_time_that_falls_with_the_size_gives_no_negative_forecast() {
        let timing = train([10.0, 20.0, 30.0].map(|side| run(side, 1000.0 - side * side)));
        assert!(forecast(&timing, 1000.0) > 0.0);
    }

    #[test]
    fn forecasts_follow_a_knee_on_both_sides_and_level_off_beyond_it() {
        // A cache of 2 MB with random replacement, whose misses make an iteration three times slower.
        let missing = |side: f64| (1.0 - 2e6 / (8.0 * side * side)).max(0.0);
        let law = |side: f64| side * side * (1.0 + 2.0 * missing(side));
        let tested = [150.0, 280.0, 1000.0, 2000.0, 20_000.0];
        assert!(worst_error(law, &[200.0, 400.0, 800.0, 1600.0], &tested) < 0.1);
        assert!(worst_error(law, &[300.0, 600.0, 1200.0], &tested) < 0.12);
    }

    #[test]
    fn noise_in_three_sizes_makes_no_steep_knee() {
        let noisy = [(300.0, 1.0), (400.0, 0.97), (500.0, 1.05)];
        let timing = train(noisy.map(|(side, ns)| run(side, ns * side * side)));
        assert!(forecast(&timing, 10_000.0) < 1.12 * 1e8);
    }

    #[test]
    fn disturbed_runs_do_not_count() {
        let factors = (0..100).map(|number| if number % 4 == 0 { 3.0 } else { 1.0 });
        let timing = train(factors.map(|factor| run(100.0, factor * 1e4)));
        assert_eq!(forecast(&timing, 100.0).round(), 1e4);
    }
}
