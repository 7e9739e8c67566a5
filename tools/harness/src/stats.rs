// SPDX-License-Identifier: GPL-2.0

//! Means and confidence intervals.

use serde_json::{json, Map, Value};
use std::fmt;

/// Student's t for a two-sided 95% interval, from one degree of freedom up.
/// Beyond the table its last value is used, which errs on the wide side.
const STUDENT_T: [f64; 20] = [
    12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160,
    2.145, 2.131, 2.120, 2.110, 2.101, 2.093, 2.086,
];

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The mean for ratios: a gain and a loss by the same factor cancel.
pub fn geometric_mean(values: &[f64]) -> f64 {
    mean(&logarithms(values)).exp()
}

fn logarithms(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.ln()).collect()
}

/// A ratio that was measured once in each repeat.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub value: f64,
    /// The 95% confidence interval, which takes two repeats at least.
    pub interval: Option<(f64, f64)>,
}

/// How a ratio compares with 1, or with another level.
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
        let interval = (samples.len() > 1).then(|| {
            let freedom = samples.len() - 1;
            let squares: f64 = samples.iter().map(|it| (it - value).powi(2)).sum();
            let standard_error = (squares / (freedom * samples.len()) as f64).sqrt();
            let margin = STUDENT_T[freedom.min(STUDENT_T.len()) - 1] * standard_error;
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
        self.against(1.0)
    }

    pub fn against(&self, level: f64) -> Verdict {
        match self.interval {
            Some((low, _)) if low > level => Verdict::Above,
            Some((_, high)) if high < level => Verdict::Below,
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
    fn a_difference_within_the_noise_is_undecided() {
        assert_eq!(Ratio::of(&[1.3, 0.9, 1.2]).verdict(), Verdict::Undecided);
        assert_eq!(Ratio::of(&[1.3, 1.25, 1.2]).verdict(), Verdict::Above);
        assert_eq!(Ratio::of(&[0.8, 0.82, 0.81]).verdict(), Verdict::Below);
    }

    #[test]
    fn a_difference_may_be_negative() {
        let difference = Ratio::arithmetic(&[-1.0, -2.0, -3.0, -4.0, -5.0]);
        assert_near(difference.interval.unwrap().1, -1.037);
        assert_eq!(difference.against(0.0), Verdict::Below);
        assert_eq!(difference.against(-2.0), Verdict::Undecided);
    }

    #[test]
    fn one_sample_decides_nothing() {
        assert_eq!(Ratio::of(&[5.0]).verdict(), Verdict::Undecided);
    }

    #[test]
    fn many_samples_have_an_interval() {
        assert_eq!(Ratio::of(&[2.0; 100]).verdict(), Verdict::Above);
    }
}
