// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How fast iterations run.

use corral_policy::Fixed;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The timing of one chunk.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) iterations: u64,
    pub(super) ns: u64,
}

impl Pace {
    /// How many iterations fit in `ns`.
    pub(super) fn within(&self, ns: u64) -> u64 {
        let iterations = u128::from(self.iterations) * u128::from(ns) / u128::from(self.ns.max(1));
        iterations.try_into().unwrap_or(u64::MAX)
    }
}

/// The sum of the chunks that one kind of core has run. A reader may see half an addition, which
/// only blurs one estimate.
#[derive(Default)]
pub(super) struct Total {
    iterations: AtomicU64,
    ns: AtomicU64,
}

impl Total {
    pub(super) fn add(&self, pace: Pace) {
        self.iterations.fetch_add(pace.iterations, Relaxed);
        self.ns.fetch_add(pace.ns, Relaxed);
    }

    pub(super) fn ns_per_iteration(&self) -> Option<Fixed> {
        let (iterations, ns) = (self.iterations.load(Relaxed), self.ns.load(Relaxed));
        (iterations != 0 && ns != 0).then(|| Fixed::ratio(ns, iterations))
    }
}
