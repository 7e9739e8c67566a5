// SPDX-License-Identifier: GPL-2.0

//! When the jobs of a workload arrive.

use corral_stats::mean;
use fastrand::Rng;

/// The first `count` arrivals of a Poisson process, in units of the mean gap.
///
/// They are scaled so that the last is at `count`, which gives even a short trace its stated load.
pub fn poisson(rng: &mut Rng, count: usize) -> Vec<f64> {
    let gaps = Vec::from_iter((0..count).map(|_| -(1.0 - rng.f64()).ln()));
    let mean_gap = mean(&gaps);
    let advance = |time: &mut f64, gap: &f64| {
        *time += gap / mean_gap;
        Some(*time)
    };
    gaps.iter().scan(0.0, advance).collect()
}
