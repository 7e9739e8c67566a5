// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps a user from gaining cores by making many applications: they count as one borrower.

use crate::claim::{held, Claim};
use crate::{lend, split::Splitter, Parameters};
use corral_policy::{even_share, Budget, CpuSet, List, Result, View};

/// Lends `free` so that no user has more than an even share of it while others want more.
pub(super) fn lend(
    view: &View,
    claims: &mut [Claim<'_>],
    free: CpuSet,
    splitter: &mut Splitter,
    parameters: &Parameters,
    budget: &mut Budget,
) -> Result {
    let span_groups = parameters.span_groups;
    let owned = claims.iter().enumerate();
    let mut owned = List::collect(owned.filter_map(|(index, claim)| {
        let (user, wanted) = (claim.app.user?, claim.wanted);
        Some(UserClaim {
            user,
            wanted,
            index,
        })
    }))?;
    owned.sort_by_key(|claim| (claim.user, claim.wanted, claim.index));
    let by_user = || owned.chunk_by(|one, other| one.user == other.user);
    let borrowers = (claims.len().saturating_sub(owned.len())).saturating_add(by_user().count());
    if borrowers == claims.len() || borrowers == 1 {
        return splitter.lend(view, claims, free, span_groups, budget);
    }

    let allowance = free.count().checked_div(borrowers as u32).unwrap_or(0);
    let with_many = || by_user().filter(|own| own.len() > 1);
    with_many().for_each(|own| divide_allowance(claims, own, allowance.max(1)));
    splitter.lend(view, claims, free, span_groups, budget)?;

    for &UserClaim { wanted, index, .. } in &owned {
        if let Some(claim) = claims.get_mut(index) {
            claim.wanted = wanted;
        }
    }
    let left = free.without(held(claims));
    if !left.is_empty() {
        lend::lend(view, claims, left, span_groups, budget)?;
    }
    with_many().for_each(|own| share_own_cpus(claims, own, parameters.min_threads));
    Ok(())
}

/// The claim of an application that a user has made, and what it wants without an allowance.
struct UserClaim {
    user: u32,
    wanted: u32,
    index: usize,
}

/// Divides `allowance` evenly between a user's `own` claims, which are in order of rising want.
fn divide_allowance(claims: &mut [Claim<'_>], own: &[UserClaim], mut allowance: u32) {
    for (owned, remaining) in own.iter().zip((1..=own.len() as u32).rev()) {
        if let Some(claim) = claims.get_mut(owned.index) {
            let share = even_share(allowance, remaining, 0).min(allowance);
            claim.wanted = owned.wanted.min(share);
            allowance = allowance.saturating_sub(claim.wanted);
        }
    }
}

/// Has those of a user's `own` claims that got too few cores share the user's, not a neighbour's.
fn share_own_cpus(claims: &mut [Claim<'_>], own: &[UserClaim], min_threads: u32) {
    let held = own.iter().filter_map(|owned| claims.get(owned.index));
    let held: CpuSet = held.map(|claim| claim.cpus).collect();
    let mut unshared = held;
    for owned in own {
        let Some(claim) = claims.get_mut(owned.index) else {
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
