// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps a user from gaining cores by making many applications: they count as one borrower.

use super::{
    claim::{held, Claim},
    lend,
    split::Split,
};
use corral_policy::{even_share, Budget, CpuSet, List, Result, View};

/// Lends `free` so that no user has more than an even share of it while others want more.
pub(super) fn lend(
    view: &View,
    claims: &mut [Claim<'_>],
    free: CpuSet,
    mut split: Split<'_>,
    budget: &mut Budget,
) -> Result {
    let parameters = split.parameters;
    let made = claims.iter().enumerate();
    let mut made = List::collect(made.filter_map(|(index, claim)| {
        let (user, wanted) = (claim.app.user?, claim.wanted);
        Some(Made {
            user,
            wanted,
            index,
        })
    }))?;
    made.sort_by_key(|it| (it.user, it.wanted, it.index));
    let by_user = || made.chunk_by(|one, other| one.user == other.user);
    let borrowers = (claims.len().saturating_sub(made.len())).saturating_add(by_user().count());
    if borrowers == claims.len() || borrowers == 1 {
        return split.lend(view, claims, free, budget);
    }

    let allowance = free.count().checked_div(borrowers as u32).unwrap_or(0);
    let with_many = || by_user().filter(|own| own.len() > 1);
    with_many().for_each(|own| ration(claims, own, allowance.max(1)));
    split.lend(view, claims, free, budget)?;

    for &Made { wanted, index, .. } in &made {
        if let Some(claim) = claims.get_mut(index) {
            claim.wanted = wanted;
        }
    }
    let left = free.without(held(claims));
    if !left.is_empty() {
        lend::lend(view, claims, left, parameters.span_groups, budget)?;
    }
    with_many().for_each(|own| double_up(claims, own, parameters.min_threads));
    Ok(())
}

/// A claim that a user has made, and what it wants without a ration.
struct Made {
    user: u32,
    wanted: u32,
    index: usize,
}

/// Divides `allowance` evenly between a user's `own` claims, which are in order of rising want.
fn ration(claims: &mut [Claim<'_>], own: &[Made], mut allowance: u32) {
    for (made, takers) in own.iter().zip((1..=own.len() as u32).rev()) {
        if let Some(claim) = claims.get_mut(made.index) {
            claim.wanted = made
                .wanted
                .min(even_share(allowance, takers, 0))
                .min(allowance);
            allowance = allowance.saturating_sub(claim.wanted);
        }
    }
}

/// Has those of a user's `own` claims that got too few cores share the user's, not a neighbour's.
fn double_up(claims: &mut [Claim<'_>], own: &[Made], min_threads: u32) {
    let held = own.iter().filter_map(|made| claims.get(made.index));
    let held = held.fold(CpuSet::EMPTY, |all, claim| all | claim.cpus);
    let mut unshared = held;
    for made in own {
        let Some(claim) = claims.get_mut(made.index) else {
            continue;
        };
        let (candidates, before) = (held & claim.allowed, claim.before.cpus);
        if claim.cpus.is_empty() {
            if !unshared.overlaps(&candidates) {
                unshared |= candidates;
            }
            claim.take(&mut unshared, &candidates, &[&before]);
        }
        let missing = (min_threads.min(claim.wanted)).saturating_sub(claim.cpus.count());
        let others = candidates.without(claim.cpus);
        claim.cpus |= others.iter().take(missing as usize).collect();
    }
}
