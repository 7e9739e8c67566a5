// SPDX-License-Identifier: GPL-2.0

//! Seeded errors of measurement.

use corral_policy::{Fixed, Point, Profile, Result};
use fastrand::Rng;

/// Multiplies each value by a factor of its own, drawn evenly from around 1.
pub(crate) struct Noise {
    rng: Rng,
    spread: f64,
}

impl Noise {
    /// Errors of up to `percent` either way.
    pub(crate) fn new(percent: f64, seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            spread: percent / 100.0,
        }
    }

    pub(crate) fn blur(&mut self, value: f64) -> f64 {
        value * (1.0 + self.spread * (2.0 * self.rng.f64() - 1.0))
    }

    /// Blurs every point of every curve.
    pub(crate) fn blur_profile(&mut self, profile: &Profile) -> Result<Profile> {
        let mut blur = |value: Fixed| self.blur(value.into()).into();
        let points = profile.points().map(|point| Point {
            ipc: blur(point.ipc),
            misses_per_kilocycle: blur(point.misses_per_kilocycle),
            bandwidth_mbps: blur(point.bandwidth_mbps),
        });
        Profile::new(points.collect::<Vec<_>>().into_iter())
    }
}
