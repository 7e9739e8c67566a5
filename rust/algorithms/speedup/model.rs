// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Additive regression over counters: a constant plus a sum of steps.

mod text;

use super::{Feature, Features};
use corral_policy::{CoreType, Fixed, List};

/// A regression for each type of core. It prints as the file that [`Model::parse`] reads.
#[derive(Debug, Default)]
pub struct Model {
    /// Predicts the factor from what a big core counts.
    pub big: Regression,
    /// Predicts it from what a small core counts.
    pub small: Regression,
}

impl Model {
    /// The regression for samples from `core_type`.
    pub fn on(&self, core_type: CoreType) -> &Regression {
        match core_type {
            CoreType::Big => &self.big,
            CoreType::Small => &self.small,
        }
    }
}

/// A function from [`Features`] to a speedup factor.
#[derive(Debug, Default)]
pub struct Regression {
    /// Its value where no feature is above a threshold.
    pub base: Fixed,
    /// At most [`Regression::MAX_STEPS`].
    pub steps: List<Step>,
}

/// Adds `rise` where `feature` is above `threshold`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// What it looks at.
    pub feature: Feature,
    /// A file holds it to 4 decimals, and below 10,000.
    pub threshold: Fixed,
    /// Likewise, and it may be negative.
    pub rise: Fixed,
}

impl Regression {
    /// With this many, any model fits in one write to sysfs.
    pub const MAX_STEPS: usize = 48;

    /// The factor, unless a step needs a feature that is missing.
    pub fn predict(&self, features: &Features) -> Option<Fixed> {
        let mut factor = self.base;
        for step in &self.steps {
            if features.get(step.feature)? > step.threshold {
                factor += step.rise;
            }
        }
        Some(factor)
    }
}
