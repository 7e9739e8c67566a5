// SPDX-License-Identifier: GPL-2.0

//! Means, confidence intervals and significance tests.

#![forbid(unsafe_code)]

pub mod metrics;

use serde::{Serialize, Serializer};
use serde_json::{json, Map, Value};
use statrs::distribution::{ContinuousCDF, StudentsT};
use std::fmt;

/// The chance that an interval misses, or that any test of a family finds a false difference.
const ALPHA: f64 = 0.05;

pub fn mean(values: &[f64]) -> f64 {
    mean_of(values.iter().copied())
}

/// The same for values that are not in a slice.
pub fn mean_of(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut count = 0;
    let sum: f64 = values.into_iter().inspect(|_| count += 1).sum();
    sum / f64::from(count)
}

/// The mean for ratios: a gain and a loss by the same factor cancel.
pub fn geometric_mean(values: &[f64]) -> f64 {
    mean(&logarithms(values)).exp()
}

pub fn logarithms(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.ln()).collect()
}

/// The standard error of the mean and its distribution, which take two samples at least.
fn standard_error(samples: &[f64]) -> Option<(f64, StudentsT)> {
    let (mean, count) = (mean(samples), samples.len() as f64);
    let distribution = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
    let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
    Some(((squares / (count - 1.0) / count).sqrt(), distribution))
}

/// Student's two-sided test of whether the mean of `differences` is zero.
pub fn p_value(differences: &[f64]) -> Option<f64> {
    let (error, distribution) = standard_error(differences)?;
    let t = mean(differences).abs() / error;
    // If all differences are zero, t is 0 / 0.
    Some(if t.is_nan() {
        1.0
    } else {
        2.0 * distribution.sf(t)
    })
}

/// The largest of a family's p-values that is significant by Holm's step-down method, if any is.
pub fn holm_threshold(mut p_values: Vec<f64>) -> Option<f64> {
    p_values.sort_by(f64::total_cmp);
    let remaining = (1..=p_values.len()).rev();
    let steps = p_values.into_iter().zip(remaining);
    let significant = steps.take_while(|&(p, remaining)| p <= ALPHA / remaining as f64);
    significant.last().map(|(p, _)| p)
}

/// The mean of a quantity that was measured once in each repeat.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub value: f64,
    /// The 95% confidence interval, which takes two repeats at least.
    pub interval: Option<(f64, f64)>,
}

impl Serialize for Ratio {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (low, high) = self.interval.unzip();
        serializer.collect_map([("value", Some(self.value)), ("low", low), ("high", high)])
    }
}

/// How a ratio compares with 1.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Above,
    Below,
    Undecided,
}

impl Ratio {
    /// The geometric mean.
    pub fn of(samples: &[f64]) -> Self {
        let Self { value, interval } = Self::arithmetic(&logarithms(samples));
        Self {
            value: value.exp(),
            interval: interval.map(|(low, high)| (low.exp(), high.exp())),
        }
    }

    /// The arithmetic mean, for a figure that can be zero or negative.
    pub fn arithmetic(samples: &[f64]) -> Self {
        let value = mean(samples);
        let interval = standard_error(samples).map(|(error, distribution)| {
            let margin = distribution.inverse_cdf(1.0 - ALPHA / 2.0) * error;
            (value - margin, value + margin)
        });
        Self { value, interval }
    }

    /// One minus the ratio.
    pub fn cut(self) -> Self {
        Self {
            value: 1.0 - self.value,
            interval: self.interval.map(|(low, high)| (1.0 - high, 1.0 - low)),
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self.interval {
            Some((low, _)) if low > 1.0 => Verdict::Above,
            Some((_, high)) if high < 1.0 => Verdict::Below,
            _ => Verdict::Undecided,
        }
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{:.3}", self.value);
        if let Some((low, high)) = self.interval {
            text += &format!(" [{low:.3}, {high:.3}]");
        }
        formatter.pad(&text)
    }
}

/// Each figure by its name, with the ends of its interval as `NAME_low` and `NAME_high`.
pub fn flat_object(figures: impl IntoIterator<Item = (String, Ratio)>) -> Map<String, Value> {
    let rounded = |value: f64| json!((value * 1e4).round() / 1e4);
    let mut object = Map::new();
    for (name, ratio) in figures {
        if let Some((low, high)) = ratio.interval {
            object.insert(format!("{name}_low"), rounded(low));
            object.insert(format!("{name}_high"), rounded(high));
        }
        object.insert(name, rounded(ratio.value));
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 1e-3, "{actual} != {expected}");
    }

    #[test]
    fn a_gain_and_an_equal_loss_cancel() {
        assert_near(geometric_mean(&[2.0, 0.5]), 1.0);
    }

    #[test]
    fn the_interval_is_students() {
        // The logarithms 1 to 5 have a mean of 3 and a standard error of 0.7071.
        let ratio = Ratio::of(&[1.0, 2.0, 3.0, 4.0, 5.0].map(f64::exp));
        let (low, high) = ratio.interval.unwrap();
        assert_near(ratio.value.ln(), 3.0);
        assert_near(low.ln(), 1.037);
        assert_near(high.ln(), 4.963);
    }

    #[test]
    fn only_a_difference_beyond_the_noise_has_a_verdict() {
        for (samples, expected) in [
            (&[1.3, 0.9, 1.2][..], Verdict::Undecided),
            (&[1.3, 1.25, 1.2], Verdict::Above),
            (&[0.8, 0.82, 0.81], Verdict::Below),
            (&[5.0], Verdict::Undecided),
            (&[2.0; 100], Verdict::Above),
        ] {
            assert_eq!(Ratio::of(samples).verdict(), expected, "{samples:?}");
        }
    }

    #[test]
    fn a_difference_may_be_negative() {
        let difference = Ratio::arithmetic(&[-1.0, -2.0, -3.0, -4.0, -5.0]);
        assert_near(difference.interval.unwrap().1, -1.037);
    }

    #[test]
    fn the_p_value_is_students() {
        // Here t is 4.243, with four degrees of freedom.
        assert_near(p_value(&[-1.0, -2.0, -3.0, -4.0, -5.0]).unwrap(), 0.0132);
        assert_eq!(p_value(&[0.0, 0.0]), Some(1.0));
        assert_eq!(p_value(&[1.0, 1.0]), Some(0.0));
        assert_eq!((p_value(&[1.0]), p_value(&[])), (None, None));
    }

    #[test]
    fn holms_method_stops_at_the_first_test_that_fails() {
        assert_eq!(holm_threshold(vec![0.04, 0.005, 0.03, 0.015]), Some(0.015));
        assert_eq!(holm_threshold(vec![0.04, 0.02]), Some(0.04));
        assert_eq!(holm_threshold(vec![0.03, 0.03]), None);
    }
}
