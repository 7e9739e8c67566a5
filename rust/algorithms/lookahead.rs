// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The lookahead algorithm of utility-based cache partitioning (Qureshi and Patt, 2006).

use core::iter;
use corral_policy::{Budget, Curve, Error, Fixed, List, Result};

/// Divides `ways` so that the sum of the `curves` falls as far as a greedy choice can make it.
///
/// Returns the ways of each curve. Each gets at least one, so more curves than ways are an error.
pub fn lookahead(curves: &[&Curve], ways: u32, budget: &mut Budget) -> Result<List<u32>> {
    let left = (ways as usize).checked_sub(curves.len());
    let mut left = left.ok_or(Error::Other("there are more applications than ways"))? as u32;
    let mut shares = List::collect(curves.iter().map(|_| 1u32))?;

    while left > 0 {
        budget.spend(curves.len().saturating_mul(left as usize))?;
        // Looking several ways ahead gets past the plateaus of a curve.
        let (mut best_utility, mut best) = (Fixed::ZERO, None);
        for (curve, share) in iter::zip(curves, shares.iter_mut()) {
            let mut wanted = None;
            for more in 1..=left {
                let gain = curve.at(*share) - curve.at(share.saturating_add(more));
                let utility = gain / Fixed::whole(more);
                if utility > best_utility {
                    (best_utility, wanted) = (utility, Some(more));
                }
            }
            best = wanted.map(|more| (share, more)).or(best);
        }
        let Some((share, more)) = best else { break };
        *share = share.saturating_add(more);
        left = left.saturating_sub(more);
    }

    // Nobody gains from the rest.
    for index in (0..shares.len()).cycle().take(left as usize) {
        if let Some(share) = shares.get_mut(index) {
            *share = share.saturating_add(1);
        }
    }
    Ok(shares)
}
