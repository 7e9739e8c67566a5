// SPDX-License-Identifier: GPL-2.0 OR MIT

//! SCAF: cores go to the programs that use them best.
//!
//! After T. Creech, A. Kotha and R. Barua, "Efficient Multiprogramming for Multicores with SCAF",
//! MICRO 2013. A runtime distils its efficiency with a [`Filter`]. A policy fits a [`Scaling`] to
//! that, and [`apportion`]s the cores.

mod filter;
mod shares;

pub use filter::{Filter, Period};
pub use shares::{apportion, ScaledShare};

use corral_policy::Fixed;

/// A speedup per thread, with the number of threads at which it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Efficiency {
    /// 1 is perfect.
    pub value: Fixed,
    /// The allocation that it was measured on.
    pub threads: u32,
}

/// The constant `C` of the speedup model `S(p) = 1 + C ln p`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scaling(pub Fixed);

impl Scaling {
    /// The curve through `efficiency`. Every curve goes through one thread, so that gives none.
    pub fn fit(efficiency: Efficiency) -> Option<Self> {
        let threads = Fixed::whole(efficiency.threads);
        let gain = efficiency.value * threads - Fixed::ONE;
        (efficiency.threads > 1).then(|| Self(gain.max(Fixed::ZERO) / threads.ln()))
    }

    /// The curve of a program that is `threads` times as fast on that many threads.
    pub fn perfect(threads: u32) -> Self {
        let (value, threads) = (Fixed::ONE, threads.max(2));
        Self::fit(Efficiency { value, threads }).unwrap_or_default()
    }

    /// What the model expects on `threads`, though never more than perfection.
    pub fn efficiency(self, threads: u32) -> Efficiency {
        let count = Fixed::whole(threads.max(1));
        let speedup = Fixed::ONE + self.0 * count.ln();
        let value = (speedup / count).min(Fixed::ONE);
        Efficiency { value, threads }
    }
}
