// SPDX-License-Identifier: GPL-2.0

//! A mean over mixes, and how far other mixes of the kind might move it.

use corral_stats::metrics::mean;
use std::fmt;

const RESAMPLES: usize = 10_000;

pub(super) struct Estimate {
    pub(super) mean: f64,
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Estimate {
    /// A 95% percentile bootstrap, since the figures are far from normally distributed.
    pub(super) fn of(values: &[f64]) -> Self {
        let mut rng = fastrand::Rng::with_seed(0);
        let resample = |_| mean(values.iter().map(|_| values[rng.usize(..values.len())]));
        let mut means = Vec::from_iter((0..RESAMPLES).map(resample));
        means.sort_by(f64::total_cmp);
        Self {
            mean: mean(values.iter().copied()),
            low: means[RESAMPLES / 40],
            high: means[RESAMPLES - 1 - RESAMPLES / 40],
        }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mean, low, high } = self;
        f.pad(&format!("{mean:.3} [{low:.3}, {high:.3}]"))
    }
}

#[cfg(test)]
mod tests {
    use super::Estimate;

    #[test]
    fn a_hundred_coin_tosses_give_the_binomial_interval() {
        let Estimate { mean, low, high } = Estimate::of(&[0.0, 1.0].repeat(50));
        assert_eq!(mean, 0.5);
        assert!((low - 0.4).abs() < 0.011 && (high - 0.6).abs() < 0.011);
    }
}
