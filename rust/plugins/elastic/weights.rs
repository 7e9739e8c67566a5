// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Holds a borrower to what Linux would give it, wherever a more important one wants its cores.

use super::claim::Claim;
use core::{cmp::Reverse, iter};
use corral_algorithms::competitors::Competitors;
use corral_policy::{Budget, CgroupId, CpuSet, Fixed, List, Priority, Result, View};

/// What it costs to sort and serve one cgroup or claim.
const STEPS_PER_ENTITY: usize = 64;
/// A share this close to a whole number is that number. The scheduler's weights are rounded too.
const SLACK: Fixed = Fixed::ratio(1, 64);

/// If one of `claims` outranks another, lowers what they want to their share of `free` by weight.
///
/// A claim that leaves some of its cores idle outranks nobody, since Linux would give those away.
pub(super) fn limit(
    view: &View,
    claims: &mut [Claim<'_>],
    free: &CpuSet,
    budget: &mut Budget,
) -> Result {
    let mut busy = Competitors::new(view)?;
    for claim in claims.iter().filter(|claim| claim.is_saturated) {
        busy.add(claim.priority);
    }
    if !claims.iter().any(|claim| busy.outrank(claim.priority)) {
        return Ok(());
    }
    // Those that are pinned to the same CPUs compete for just those.
    let mut cpu_sets = List::collect([*free])?;
    for claim in claims.iter() {
        budget.spend(cpu_sets.len())?;
        if !cpu_sets.contains(&(claim.allowed & *free)) {
            cpu_sets.push(claim.allowed & *free)?;
        }
    }
    for cpus in &cpu_sets {
        let entities = claims.len().saturating_add(view.cgroups.len());
        budget.spend(entities.saturating_mul(STEPS_PER_ENTITY))?;
        let is_inside = |claim: &&mut Claim<'_>| (claim.allowed & *free).is_within(cpus);
        let inside = claims.iter_mut().filter(is_inside);
        limit_within(view, List::collect(inside)?, cpus.count(), &busy)?;
    }
    Ok(())
}

/// Undoes [`limit`], and says whether it had held any of `claims` back.
pub(super) fn lift(claims: &mut [Claim<'_>]) -> bool {
    let mut any = false;
    for claim in claims {
        if let Some(wanted) = claim.unweighted.take() {
            (claim.wanted, any) = (wanted, true);
        }
    }
    any
}

/// Shares are rounded up for those who outrank another, at the expense of those who don't.
fn limit_within(
    view: &View,
    mut claims: List<&mut Claim<'_>>,
    cores: u32,
    busy: &Competitors<'_>,
) -> Result {
    // An important claim that idles is given nothing by Linux, and needs no limit here.
    let is_idle = |claim: &Claim<'_>| !claim.is_saturated && !busy.outrank(claim.priority);
    let demands = claims.iter().map(|claim| {
        let threads = is_idle(claim).then_some(claim.demand);
        (
            claim.priority,
            claim.wanted.min(threads.unwrap_or(u32::MAX)),
        )
    });
    let shares = shares_under_linux(view, &List::collect(demands)?, cores)?;
    let mut claims = List::collect(iter::zip(claims.iter_mut(), shares.iter().copied()))?;
    claims.sort_by_key(|(claim, share)| {
        let outranks = busy.are_outranked_by(claim.priority);
        (Reverse((outranks, *share)), claim.app.id)
    });
    claims.retain(|(claim, _)| !is_idle(claim));
    // Where Linux would give the most important claims the same, the split decides between them.
    let mut top = (claims.iter()).filter(|(claim, _)| !busy.outrank(claim.priority));
    let first = top.next().map_or(Fixed::ZERO, |&(_, share)| share);
    let is_even_at_top = top.all(|&(_, share)| (share - first).abs() < SLACK);
    let mut left = cores;
    for (claim, share) in claims.iter_mut() {
        let rounded = if busy.are_outranked_by(claim.priority) {
            (*share - SLACK).ceil()
        } else {
            (*share + SLACK).floor()
        };
        if !is_even_at_top || busy.outrank(claim.priority) {
            claim.unweighted.get_or_insert(claim.wanted);
            claim.wanted = claim.wanted.min(rounded).min(left);
        }
        left = left.saturating_sub(rounded);
    }
    Ok(())
}

/// A cgroup or a claim, as the child of a cgroup.
struct Entity {
    /// Its index among the cgroups, the root and the claims, in that order.
    index: usize,
    parent: Option<CgroupId>,
    weight: Fixed,
    demand: Fixed,
}

/// The part of `cores` that Linux would give each of `claims` to some cores. Every cgroup
/// divides its own part between its children by weight, and what one does not want goes to the
/// others.
fn shares_under_linux(view: &View, claims: &[(Priority, u32)], cores: u32) -> Result<List<Fixed>> {
    let root = view.cgroups.len();
    let first_claim = root.saturating_add(1);
    let mut entities = List::new();
    for (index, cgroup) in view.cgroups.iter().enumerate() {
        entities.push(Entity {
            index,
            parent: cgroup.parent,
            weight: Fixed::whole(cgroup.load_weight()),
            demand: Fixed::ZERO,
        })?;
    }
    for (index, &(priority, wanted)) in (first_claim..).zip(claims) {
        let demand = Fixed::whole(wanted);
        for (ancestor, _) in view.cgroups_of(priority) {
            if let Some(entity) = entities.get_mut(ancestor) {
                entity.demand += demand;
            }
        }
        entities.push(Entity {
            index,
            parent: priority.cgroup,
            weight: Fixed::whole(priority.load_weight()),
            demand,
        })?;
    }

    let total = first_claim.saturating_add(claims.len());
    let mut shares = List::collect(iter::repeat_n(Fixed::whole(cores), total))?;
    // Parents come before their children, and the most easily satisfied child comes first.
    entities.sort_by_key(|entity| (entity.parent, entity.demand / entity.weight));
    for children in entities.chunk_by(|one, other| one.parent == other.parent) {
        let parent = children.first().and_then(|child| child.parent);
        let parent = parent.and_then(|id| view.cgroup_index(id)).unwrap_or(root);
        let mut left = shares.get(parent).copied().unwrap_or_default();
        let mut weights: Fixed = children.iter().map(|child| child.weight).sum();
        for child in children {
            let share = child.demand.min(left * child.weight / weights);
            left -= share;
            weights -= child.weight;
            if let Some(slot) = shares.get_mut(child.index) {
                *slot = share;
            }
        }
    }
    List::collect(shares.iter().copied().skip(first_claim))
}
