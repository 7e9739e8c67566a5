// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The inputs of a [`Model`](super::Model): ratios of counts.

use corral_policy::{
    Fixed,
    PerfEvent::{self, *},
    Sample,
};

/// Each feature's name, and the ratio that it is: a scale, a numerator and a denominator.
const RATIOS: [(&str, u64, PerfEvent, PerfEvent); Feature::COUNT] = [
    ("ipc", 1, Instructions, Cycles),
    ("loads", 1000, L1Loads, Instructions),
    ("branches", 1000, Branches, Instructions),
    ("branch_misses", 1000, BranchMisses, Instructions),
    ("l3_accesses", 1000, CacheReferences, Instructions),
    ("l3_misses", 1000, CacheMisses, Instructions),
    ("l3_miss_share", 1, CacheMisses, CacheReferences),
    ("frontend_stalls", 1, FrontendStalls, Cycles),
    ("backend_stalls", 1, BackendStalls, Cycles),
];

/// One input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feature(usize);

impl Feature {
    /// How many there are.
    pub const COUNT: usize = 9;

    /// Each of them, in the order of [`Features`].
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(Self)
    }

    /// The feature that a model file calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|feature| feature.name() == name)
    }

    /// What a model file calls it.
    pub fn name(self) -> &'static str {
        RATIOS.get(self.0).map_or("", |ratio| ratio.0)
    }
}

/// The value of each [`Feature`] in one window; `None` where an event was not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(pub [Option<Fixed>; Feature::COUNT]);

impl Features {
    /// Those of `sample`.
    pub fn of(sample: &Sample) -> Self {
        Self(RATIOS.map(|(_, scale, numerator, denominator)| {
            let numerator = sample.count(numerator)?.saturating_mul(scale);
            Some(Fixed::ratio(numerator, sample.count(denominator)?.max(1)))
        }))
    }

    /// The value of `feature`.
    pub fn get(&self, feature: Feature) -> Option<Fixed> {
        *self.0.get(feature.0)?
    }
}
