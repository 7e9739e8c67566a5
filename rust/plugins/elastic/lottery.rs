// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `split=drep`: remembers how many cores have chosen each application.

use super::claim::Claim;
use corral_algorithms::allocators::{Drep, Share};
use corral_policy::{List, Result};

/// The cores of each of `claims`, in their order. Those that had drawn none before are newcomers.
pub(super) fn draw(dice: &mut Drep, claims: &mut [Claim<'_>], cores: u32) -> Result<List<u32>> {
    let mut order = List::collect(claims.iter_mut().enumerate())?;
    order.sort_by_key(|(index, claim)| (claim.before.drawn.is_none(), *index));
    let newcomers = order
        .iter()
        .filter(|it| it.1.before.drawn.is_none())
        .count();
    let mut shares = List::collect(order.iter().map(|(_, claim)| Share {
        most: claim.wanted,
        cores: claim.before.drawn.unwrap_or(0),
    }))?;
    dice.admit(&mut shares, newcomers);
    dice.fit(&mut shares, cores)?;
    for ((_, claim), share) in order.iter_mut().zip(&shares) {
        claim.drawn = Some(share.cores);
    }
    drop(order);
    List::collect(claims.iter().map(|claim| claim.drawn.unwrap_or(0)))
}
