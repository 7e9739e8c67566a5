// SPDX-License-Identifier: GPL-2.0

//! The statistics that only the benchmarks need.

use corral_stats::{geometric_mean, mean, mean_of, Ratio};

const RESAMPLES: usize = 10_000;

/// The geometric mean of one sample for each repeat, if there is any.
pub fn ratio_of(samples: impl IntoIterator<Item = f64>) -> Option<Ratio> {
    let samples = Vec::from_iter(samples);
    (!samples.is_empty()).then(|| Ratio::of(&samples))
}

/// Each of `above` over its counterpart in `below`.
pub fn quotients(above: &[f64], below: &[f64]) -> Vec<f64> {
    let pairs = above.iter().zip(below);
    pairs.map(|(above, below)| above / below).collect()
}

/// For each repeat, the geometric mean over all `series`, which have a value for each repeat.
pub fn geometric_means(series: &[Vec<f64>]) -> Vec<f64> {
    let repeats = 0..series.iter().map(Vec::len).min().unwrap_or(0);
    let column = |repeat: usize| Vec::from_iter(series.iter().map(|values| values[repeat]));
    Vec::from_iter(repeats.map(|repeat| geometric_mean(&column(repeat))))
}

pub fn lowest(ratios: impl Iterator<Item = Ratio>) -> Option<Ratio> {
    ratios.min_by(|one, other| one.value.total_cmp(&other.value))
}

pub fn highest(ratios: impl Iterator<Item = Ratio>) -> Option<Ratio> {
    ratios.max_by(|one, other| one.value.total_cmp(&other.value))
}

/// Always one of the `samples`, with no interpolation.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() * percent / 100]
}

/// The mean with a 95% percentile bootstrap, for values that are far from normally distributed.
pub fn bootstrap(values: &[f64]) -> Ratio {
    let mut rng = fastrand::Rng::with_seed(0);
    let resample = |_| mean_of(values.iter().map(|_| values[rng.usize(..values.len())]));
    let mut means = Vec::from_iter((0..RESAMPLES).map(resample));
    means.sort_by(f64::total_cmp);
    Ratio {
        value: mean(values),
        interval: Some((means[RESAMPLES / 40], means[RESAMPLES - 1 - RESAMPLES / 40])),
    }
}

#[test]
fn a_hundred_coin_tosses_give_the_binomial_interval() {
    let heads = bootstrap(&[0.0, 1.0].repeat(50));
    let (low, high) = heads.interval.unwrap();
    assert_eq!(heads.value, 0.5);
    assert!((low - 0.4).abs() < 0.011 && (high - 0.6).abs() < 0.011);
}
