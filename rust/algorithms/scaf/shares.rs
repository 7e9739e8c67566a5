// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The allocation with the highest sum of modelled speedups: the paper's equation 9.

use super::Scaling;
use core::cmp::Reverse;
use corral_policy::{Budget, Fixed, List, Result};

/// Programs that gain nothing still divide what nobody else can use.
const MIN_SCALING: Fixed = Fixed::ratio(1, 1024);

/// One program's part of the cores.
#[derive(Clone, Copy, Debug)]
pub struct ScaledShare {
    /// How it gains from them.
    pub scaling: Scaling,
    /// The most that it can use.
    pub max: u32,
    /// The result.
    pub cores: u32,
}

impl ScaledShare {
    fn at(&self, cores_per_unit: Fixed) -> Fixed {
        let proportional = self.scaling.0.max(MIN_SCALING) * cores_per_unit;
        proportional.max(Fixed::ONE).min(Fixed::whole(self.max))
    }
}

/// Divides `cores` in proportion to each scaling, from one core to the most that each can use.
/// With too few to go round, each still gets one.
pub fn apportion(shares: &mut [ScaledShare], cores: u32, budget: &mut Budget) -> Result {
    // Bounds at both ends rule out a closed form, but the sum rises with the factor.
    let (mut low, mut high) = (Fixed::ZERO, Fixed::whole(cores) / MIN_SCALING);
    while shares.len() < cores as usize && high - low > Fixed::from_bits(1) {
        budget.spend(shares.len())?;
        let middle = Fixed::from_bits((low + high).to_bits() >> 1);
        let total: Fixed = shares.iter().map(|share| share.at(middle)).sum();
        if total > Fixed::whole(cores) {
            high = middle;
        } else {
            low = middle;
        }
    }

    let (mut left, mut rounded) = (cores, List::new());
    for (index, share) in shares.iter_mut().enumerate() {
        let exact = share.at(low);
        share.cores = exact.floor();
        left = left.saturating_sub(share.cores);
        if share.cores < share.max {
            rounded.push((Reverse(exact.fraction()), index, share))?;
        }
    }
    rounded.sort_by_key(|&(remainder, index, _)| (remainder, index));
    for (.., share) in rounded.iter_mut().take(left as usize) {
        share.cores = share.cores.saturating_add(1);
    }
    Ok(())
}
