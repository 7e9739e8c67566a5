// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Step 2: divides the idle cores between the borrowers.

use super::claim::{held, total_wanted, Claim};
use core::cmp::Reverse;
use corral_policy::{if_affordable, Budget, CpuSet, Group, List, Result, Siblings, View};

/// What it costs to choose a CPU to share.
const STEPS_PER_SHARED_CPU: usize = 32;

/// As many of the `busy` CPUs as `free` has beyond what the `claims` want. A borrower is moved off
/// one only if that still leaves enough.
pub(super) fn avoidable(claims: &[Claim<'_>], free: &CpuSet, busy: &CpuSet) -> CpuSet {
    let surplus = free.count().saturating_sub(total_wanted(claims));
    if surplus == 0 {
        return CpuSet::EMPTY;
    }
    let before: CpuSet = claims.iter().map(|claim| claim.before.cpus).collect();
    let lent = before & *free & *busy;
    let unlent = (*free & *busy).without(lent);
    Iterator::chain(unlent.iter(), lent.iter())
        .take(surplus as usize)
        .collect()
}

/// Lends one CPU of each wholly free core first, and then the siblings.
pub(super) fn lend(
    view: &View,
    claims: &mut [Claim<'_>],
    mut free: CpuSet,
    span_groups: bool,
    budget: &mut Budget,
) -> Result {
    if free.is_empty() {
        return Ok(());
    }
    if view.siblings.exist() {
        let whole = view.siblings.whole_cores(&free);
        lend_cores(view, claims, whole, &view.siblings, span_groups, budget)?;
        free = free.without(held(claims));
    }
    let no_siblings = Siblings::default();
    lend_cores(view, claims, free, &no_siblings, span_groups, budget)
}

/// Lends what none of the `claims` needs of `free` to those that are not malleable. They can then
/// start more threads without waiting for a decision.
pub(super) fn lend_surplus(
    view: &View,
    claims: &mut [Claim<'_>],
    free: &CpuSet,
    span_groups: bool,
    budget: &mut Budget,
) -> Result {
    if claims.iter().all(|claim| claim.app.is_malleable()) {
        return Ok(());
    }
    for claim in claims.iter_mut().filter(|claim| !claim.app.is_malleable()) {
        claim.wanted = claim.allowed.count();
    }
    let surplus = free.without(held(claims));
    lend(view, claims, surplus, span_groups, budget)
}

/// Gives each claim a home group and splits each group evenly between its residents. With
/// `span_groups`, what is left then goes to the claims that have least. It lends at most one CPU
/// of each of `cores`.
#[inline(never)]
fn lend_cores(
    view: &View,
    claims: &mut [Claim<'_>],
    mut free: CpuSet,
    cores: &Siblings,
    span_groups: bool,
    budget: &mut Budget,
) -> Result {
    // A claim that gets no home for lack of steps can still enter a group, or share a core.
    if_affordable(budget.with_part(budget.left() / 2, |budget| {
        choose_homes(view, claims, &free, cores, budget)
    }))?;
    round_robin(view, claims, &mut free, cores, &[], budget)?;
    if span_groups {
        round_robin(view, claims, &mut free, cores, &view.groups, budget)?;
    }
    Ok(())
}

fn choose_homes(
    view: &View,
    claims: &mut [Claim<'_>],
    free: &CpuSet,
    cores: &Siblings,
    budget: &mut Budget,
) -> Result {
    let mut groups = List::collect(view.groups.iter().map(|group| (group, 0u32)))?;
    for claim in (claims.iter_mut()).filter(|claim| claim.home.is_none() && claim.wanted > 0) {
        budget.spend(groups.len())?;
        let usable = *free & claim.allowed;
        let candidates = groups
            .iter_mut()
            .filter(|(group, _)| group.cpus.overlaps(&usable));
        let best = candidates.max_by_key(|(group, residents)| {
            let room = cores.count_cores(&(group.cpus & usable));
            let share = room.checked_div(residents.saturating_add(1)).unwrap_or(0);
            let share = share.min(claim.wanted);
            // Leaving a warm cache takes a gain of more than one core.
            let stays = share > 0 && claim.was_at_home_in(group);
            let worth = share.saturating_add(stays.into());
            let fits = share == claim.wanted;
            (fits, worth, stays, Reverse((*residents, group.id)))
        });
        if let Some((group, residents)) = best {
            claim.enter(group);
            *residents = residents.saturating_add(1);
        }
    }
    Ok(())
}

/// Gives out `free` one CPU at a time, to the claims that have fewest. A claim that finds nothing
/// within its reach may enter one of `open_groups`.
fn round_robin(
    view: &View,
    claims: &mut [Claim<'_>],
    free: &mut CpuSet,
    cores: &Siblings,
    open_groups: &[Group],
    budget: &mut Budget,
) -> Result {
    if free.is_empty() || claims.iter().all(|claim| claim.missing() == 0) {
        return Ok(());
    }
    let mut unheld = CpuSet::ALL;
    let mut uncontested = CpuSet::ALL;
    let widest = claims.iter().map(|claim| claim.allowed.count()).max();
    for claim in claims.iter() {
        unheld = unheld.without(claim.before.cpus);
        if Some(claim.allowed.count()) < widest {
            uncontested = uncontested.without(claim.allowed);
        }
    }

    // A claim takes the siblings of its own CPUs before those of another's.
    let unsatisfied = claims.iter_mut().filter(|claim| claim.missing() > 0);
    let mut unsatisfied =
        List::collect(unsatisfied.map(|claim| (view.siblings.around(&claim.cpus), claim)))?;
    // A lone claim that wants all within its reach has nothing to choose.
    if let ([(_, claim)], false) = (&mut *unsatisfied, cores.exist()) {
        let within_reach = *free & claim.reach;
        if within_reach.count() <= claim.missing() {
            claim.cpus |= within_reach;
            *free = free.without(within_reach);
        }
    }
    let mut level = 0u32;
    while !unsatisfied.is_empty() && !free.is_empty() {
        level = level.saturating_add(1);
        budget.spend(unsatisfied.len())?;
        unsatisfied.retain(|(own_cores, claim)| {
            let held = claim.cpus.count();
            if held >= claim.wanted.min(level) {
                return held < claim.wanted;
            }
            let before = claim.before.cpus;
            let usable = *free & claim.allowed;
            if !open_groups.is_empty() && !usable.overlaps(&claim.reach) {
                let room = |group: &Group| (group.cpus & usable).count();
                let groups = open_groups.iter().filter(|group| room(group) > 0);
                let best = groups.max_by_key(|group| {
                    (group.cpus.overlaps(&before), room(group), Reverse(group.id))
                });
                best.into_iter().for_each(|group| claim.enter(group));
            }
            let reach = claim.reach;
            let taken = claim.take(free, &reach, &[&uncontested, own_cores, &before, &unheld]);
            if let Some(cpu) = taken {
                cores.core(cpu).for_each(|sibling| free.remove(sibling));
            }
            taken.is_some()
        });
    }
    Ok(())
}

/// Brings each claim up to `min_threads` with cores that others use too, spread over as many
/// cores as possible and away from `pinned` ones. `promised` ones are the last resort. Short of
/// steps, it brings them up to one.
pub(super) fn share(
    claims: &mut [Claim<'_>],
    pinned: &CpuSet,
    promised: &CpuSet,
    min_threads: u32,
    budget: &mut Budget,
) {
    let unpinned = CpuSet::ALL.without(*pinned);
    let mut unshared = CpuSet::ALL;
    for claim in claims {
        while claim.cpus.count() < min_threads.min(claim.wanted) {
            if !claim.cpus.is_empty() && budget.spend(STEPS_PER_SHARED_CPU).is_err() {
                break;
            }
            let candidates = claim.allowed.without(claim.cpus);
            let unpromised = candidates.without(*promised).non_empty();
            let candidates = unpromised.unwrap_or(candidates);
            if !unshared.overlaps(&candidates) {
                unshared |= candidates;
            }
            let (reach, before) = (claim.reach, claim.before.cpus);
            claim.take(&mut unshared, &candidates, &[&unpinned, &reach, &before]);
        }
    }
}
