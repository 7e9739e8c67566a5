// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Step 1: sets cores aside for the rigid applications.
//!
//! Their threads are not confined, so that they can spread the moment they wake. Cores are
//! reserved under the threads where possible, and Linux moves the others to what is left idle.

use crate::claim::{held, Claim};
use crate::demand::runnable;
use core::{cmp::Reverse, iter};
use corral_policy::{Budget, CpuSet, List, Result, Siblings, View};

/// Moves CPUs from `free` to `claims`. Returns those that hold threads with nowhere else to go.
pub(super) fn reserve(
    view: &View,
    claims: &mut [Claim<'_>],
    free: &mut CpuSet,
    budget: &mut Budget,
) -> Result<CpuSet> {
    let mut pinned = CpuSet::EMPTY;
    let mut missing = List::new();
    for claim in claims.iter_mut() {
        budget.spend(claim.app.awake_threads().len())?;
        let crowded = reserve_for_pinned_threads(claim, free);
        missing.push(claim.missing().saturating_sub(crowded))?;
        pinned |= claim.cpus;
    }
    // Linux gives each thread a core to itself while there is one, so whole cores go first.
    if view.siblings.exist() {
        let mut whole = view.siblings.whole_cores(free);
        for (claim, missing) in iter::zip(claims.iter_mut(), missing.iter_mut()) {
            reserve_in_few_groups(view, claim, missing, &mut whole, &view.siblings, budget)?;
        }
        *free = free.without(held(claims));
    }
    for (claim, missing) in iter::zip(claims, missing.iter_mut()) {
        reserve_in_few_groups(view, claim, missing, free, &Siblings::default(), budget)?;
        if claim.allowed != view.cpus {
            pinned |= claim.cpus;
        }
    }
    Ok(pinned)
}

/// Gives a CPU of its own choice to each runnable thread that is pinned more narrowly than its
/// application. Returns how many found theirs taken: no other core would help those.
fn reserve_for_pinned_threads(claim: &mut Claim<'_>, free: &mut CpuSet) -> u32 {
    let app = claim.app;
    let mut crowded = 0u32;
    for thread in runnable(app) {
        if thread.allowed == app.allowed || claim.missing() == 0 {
            continue;
        }
        let here = CpuSet::from_iter([thread.cpu]);
        if claim.take(free, &thread.allowed, &[&here]).is_none() {
            crowded = crowded.saturating_add(1);
        }
    }
    crowded
}

/// Moves `missing` CPUs from `free` to `claim`, at most one of each of `cores`.
#[inline(never)]
fn reserve_in_few_groups(
    view: &View,
    claim: &mut Claim<'_>,
    missing: &mut u32,
    free: &mut CpuSet,
    cores: &Siblings,
    budget: &mut Budget,
) -> Result {
    if *missing == 0 || !free.overlaps(&claim.allowed) {
        return Ok(());
    }
    let occupied: CpuSet = runnable(claim.app).map(|thread| thread.cpu).collect();
    let before = claim.before.cpus;
    let own = claim.cpus;

    while *missing > 0 {
        budget.spend(view.groups.len())?;
        let usable = *free & claim.allowed;
        let groups = view
            .groups
            .iter()
            .filter(|group| group.cpus.overlaps(&usable));
        let Some(group) = groups.max_by_key(|group| {
            let room = cores.count_cores(&(group.cpus & usable));
            let fits = room.min(*missing);
            let settled = (group.cpus.overlaps(&own), claim.was_at_home_in(group));
            let threads_there = (group.cpus & occupied).count();
            // The fullest group that fits, which leaves the others whole.
            (fits, settled, threads_there, Reverse((room, group.id)))
        }) else {
            break;
        };
        claim.enter(group);
        let candidates = claim.reach;
        while *missing > 0 {
            let Some(cpu) = claim.take(free, &candidates, &[&occupied, &before]) else {
                break;
            };
            cores.core(cpu).for_each(|sibling| free.remove(sibling));
            *missing = missing.saturating_sub(1);
        }
    }
    Ok(())
}
