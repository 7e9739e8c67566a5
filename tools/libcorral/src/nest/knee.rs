// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The part of a nest's time that depends on its footprint. `corralctl fit` uses the same formula.

/// A footprint beyond which each iteration of each loop takes longer, as when a cache overflows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Knee {
    /// The footprint.
    pub bytes: f64,
    /// What an iteration takes more at a far larger one.
    pub extra_ns: f64,
}

impl Knee {
    /// What an iteration takes more at `footprint` bytes. That levels off, since no more than all
    /// accesses can miss: at twice the knee it is three quarters of `extra_ns`.
    pub fn extra_ns_at(&self, footprint: f64) -> f64 {
        if footprint <= self.bytes {
            return 0.0;
        }
        let fitting = self.bytes / footprint;
        self.extra_ns * (1.0 - fitting * fitting)
    }
}
