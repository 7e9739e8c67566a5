// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `split=drep`: remembers how many cores have chosen each application.

use crate::claim::Claim;
use corral_algorithms::allocators::{Drep, Share};
use corral_policy::{List, Result};

/// The cores of each of `claims`, in their order. Those that had no share before are newcomers.
pub(super) fn shares(drep: &mut Drep, claims: &mut [Claim<'_>], cores: u32) -> Result<List<u32>> {
    let is_new = |claim: &Claim<'_>| claim.before.drep_cores.is_none();
    let newcomers = claims.iter().filter(|claim| is_new(claim)).count();
    let mut order = List::collect(claims.iter_mut().enumerate())?;
    order.sort_by_key(|(index, claim)| (is_new(claim), *index));
    let mut shares = List::collect(order.iter().map(|(_, claim)| Share {
        max: claim.wanted,
        cores: claim.before.drep_cores.unwrap_or(0),
    }))?;
    drep.admit(&mut shares, newcomers);
    drep.fit(&mut shares, cores)?;
    for ((_, claim), share) in order.iter_mut().zip(&shares) {
        claim.drep_cores = Some(share.cores);
    }
    drop(order);
    List::collect(claims.iter().map(|claim| claim.drep_cores.unwrap_or(0)))
}
