// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Measurements of how fast iterations run.

use corral_policy::Fixed;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The timing of one chunk.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) iterations: u64,
    pub(super) ns: u64,
}

impl Timing {
    /// How many iterations fit in `ns`.
    pub(super) fn within(&self, ns: u64) -> u64 {
        let iterations = u128::from(self.iterations) * u128::from(ns) / u128::from(self.ns.max(1));
        iterations.try_into().unwrap_or(u64::MAX)
    }
}

/// The sum of the chunks that one kind of core has run. A reader may see one field updated and not
/// the other, which only skews one estimate.
#[derive(Default)]
pub(super) struct TimingSum {
    iterations: AtomicU64,
    ns: AtomicU64,
}

impl TimingSum {
    pub(super) fn add(&self, timing: Timing) {
        self.iterations.fetch_add(timing.iterations, Relaxed);
        self.ns.fetch_add(timing.ns, Relaxed);
    }

    pub(super) fn ns_per_iteration(&self) -> Option<Fixed> {
        let (iterations, ns) = (self.iterations.load(Relaxed), self.ns.load(Relaxed));
        (iterations != 0 && ns != 0).then(|| Fixed::ratio(ns, iterations))
    }
}
