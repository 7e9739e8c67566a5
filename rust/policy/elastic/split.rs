// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gives more of the lent cores to the claims that scale better.

use super::{claim::Claim, lend};
use crate::{
    scaf::{apportion, Scaling, Share},
    Budget, CpuSet, Fixed, List, Result, View,
};

/// Lends `free` by the claims' scalings, and evenly if none has one.
pub(super) fn lend(
    view: &View,
    claims: &mut [Claim<'_>],
    mut free: CpuSet,
    span_groups: bool,
    budget: &mut Budget,
) -> Result {
    if let Some(typical) = mean_scaling(claims) {
        let mut shares = List::collect(claims.iter().map(|claim| Share {
            scaling: claim.scaling.unwrap_or(typical),
            most: claim.wanted,
            cores: 0,
        }))?;
        apportion(&mut shares, free.count(), budget)?;
        for (claim, share) in claims.iter_mut().zip(&shares) {
            claim.wanted = share.cores;
        }
        lend::lend(view, claims, free, span_groups, budget)?;
        // Pins and groups can keep a claim from its share. The others get that.
        for (claim, share) in claims.iter_mut().zip(&shares) {
            claim.wanted = share.most;
            free = free.without(claim.cpus);
        }
    }
    lend::lend(view, claims, free, span_groups, budget)
}

/// A newcomer counts as this, which gives it an even share to be measured on.
fn mean_scaling(claims: &[Claim<'_>]) -> Option<Scaling> {
    let (mut sum, mut count) = (Fixed::ZERO, Fixed::ZERO);
    for scaling in claims.iter().filter_map(|claim| claim.scaling) {
        sum += scaling.0;
        count += Fixed::ONE;
    }
    (count > Fixed::ZERO).then(|| Scaling(sum / count))
}
