// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides how many of the lent cores each claim gets.

use super::{
    claim::{held, Claim},
    lend, lottery, Parameters, DEQ, DREP, SCAF,
};
use corral_algorithms::{
    allocators::{self, equipartition, Drep},
    scaf::{self, apportion, Scaling},
};
use corral_policy::{Budget, CpuSet, Fixed, List, Result, View};

/// One of the splits, for one decision.
pub(super) struct Split<'a> {
    pub(super) parameters: &'a Parameters,
    pub(super) dice: &'a mut Drep,
}

impl Split<'_> {
    /// Lends `free` by the shares of the split, and evenly if it has none.
    pub(super) fn lend(
        &mut self,
        view: &View,
        claims: &mut [Claim<'_>],
        mut free: CpuSet,
        budget: &mut Budget,
    ) -> Result {
        let span_groups = self.parameters.span_groups;
        let mut shares = match self.parameters.split {
            SCAF => by_scaling(claims, free.count(), budget)?,
            DEQ => by_desire(claims, free.count())?,
            DREP => lottery::draw(self.dice, claims, free.count())?,
            _ => List::new(),
        };
        if !shares.is_empty() {
            let mut exchange = |claims: &mut [Claim<'_>]| {
                for (claim, share) in claims.iter_mut().zip(shares.iter_mut()) {
                    core::mem::swap(&mut claim.wanted, share);
                }
            };
            exchange(claims);
            lend::lend(view, claims, free, span_groups, budget)?;
            // Pins and groups can keep a claim from its share. The others get that.
            exchange(claims);
            free = free.without(held(claims));
        }
        lend::lend(view, claims, free, span_groups, budget)
    }
}

/// A claim wants no more than its desire by now.
fn by_desire(claims: &[Claim<'_>], cores: u32) -> Result<List<u32>> {
    let mut shares = List::collect(claims.iter().map(|claim| allocators::Share {
        most: claim.wanted,
        cores: 0,
    }))?;
    equipartition(&mut shares, cores)?;
    List::collect(shares.iter().map(|it| it.cores))
}

fn by_scaling(claims: &[Claim<'_>], cores: u32, budget: &mut Budget) -> Result<List<u32>> {
    let Some(typical) = mean_scaling(claims) else {
        return Ok(List::new());
    };
    let mut shares = List::collect(claims.iter().map(|claim| scaf::Share {
        scaling: claim.scaling.unwrap_or(typical),
        most: claim.wanted,
        cores: 0,
    }))?;
    apportion(&mut shares, cores, budget)?;
    List::collect(shares.iter().map(|it| it.cores))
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
