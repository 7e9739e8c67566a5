// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Opens the cores that a borrower does not keep busy to the other borrowers.
//!
//! A split alone wastes whatever a borrower leaves idle in its serial phases, at its barriers and
//! at its locks. The owner of a shared core keeps it in its mask and in its thread target, so it
//! needs no decision to use it again.

use crate::claim::Claim;
use corral_policy::{Application, Budget, CpuSet, List, Result, View};

/// What it costs to choose one CPU for a claim.
const STEPS_PER_CPU: usize = 32;

/// How many threads of `app` were runnable for three quarters of the last whole window.
///
/// Threads that share a core stay runnable for longer. The threshold is above a half so that this
/// does not close the cores of a program that alternates evenly between two kinds of phase.
pub(super) fn steady_threads(view: &View, app: &Application, before: Option<u32>) -> Option<u32> {
    if !view.window_ends || app.usage.run_ns == 0 {
        return before;
    }
    let usage_ns = (view.window_ns / 4).saturating_mul(3);
    Some(app.activity.effective_thread_count(usage_ns))
}

/// Adds the cores that some of the `claims` leave idle to the CPUs of those that can use more.
#[inline(never)]
pub(super) fn share_idle_cores(
    claims: &mut [Claim<'_>],
    free: &CpuSet,
    span_groups: bool,
    budget: &mut Budget,
) -> Result {
    if claims.len() < 2 {
        return Ok(());
    }
    let (mut open, mut kept) = (CpuSet::EMPTY, CpuSet::EMPTY);
    for claim in claims.iter_mut() {
        open_idle_cores(claim, budget)?;
        open |= claim.opened;
        kept |= claim.cpus.without(claim.opened);
    }
    let mut open = (open & *free).without(kept);

    // A borrower that keeps its cores busy will do so with more, and gets them to itself.
    let is_steady = |claim: &&mut Claim<'_>| claim.wants_more() && claim.opened.is_empty();
    let mut guests = List::collect(claims.iter_mut().filter(is_steady))?;
    guests.sort_by_key(|claim| (claim.cpus.count(), claim.app.id));
    while !guests.is_empty() && !open.is_empty() {
        budget.spend(guests.len().saturating_mul(STEPS_PER_CPU))?;
        guests.retain(|claim| take_one(claim, &mut open, span_groups));
    }
    drop(guests);

    // The others need more only now and then, so they can all have the same ones.
    for claim in claims.iter_mut().filter(|claim| claim.wants_more()) {
        let mut pool = open.without(claim.cpus);
        budget.spend((pool.count() as usize).saturating_mul(STEPS_PER_CPU))?;
        while take_one(claim, &mut pool, span_groups) {}
    }
    Ok(())
}

/// Keeps a core for each steady thread of `claim`, where those run if it can, and opens the rest.
fn open_idle_cores(claim: &mut Claim<'_>, budget: &mut Budget) -> Result {
    let Some(steady) = claim.steady.filter(|&steady| steady < claim.cpus.count()) else {
        return Ok(());
    };
    budget.spend((steady as usize).saturating_mul(STEPS_PER_CPU))?;
    let kept_before = claim.before.cpus.without(claim.before.opened);
    let busiest = claim.app.busiest_thread().map(|thread| thread.cpu);
    let busiest: CpuSet = busiest.into_iter().collect();
    claim.opened = core::mem::take(&mut claim.cpus);
    let mut pool = claim.opened;
    for _ in 0..steady {
        claim.take(&mut pool, &CpuSet::ALL, &[&kept_before, &busiest]);
    }
    (claim.cpus, claim.opened) = (claim.opened, pool);
    Ok(())
}

/// Moves one CPU from `pool` to `claim`, and says whether it could use one.
fn take_one(claim: &mut Claim<'_>, pool: &mut CpuSet, span_groups: bool) -> bool {
    if claim.cpus.count() >= claim.max_cpus {
        return false;
    }
    let (reach, before) = (claim.reach, claim.before.extra);
    let candidates = if span_groups { claim.allowed } else { reach };
    let taken = claim.take(pool, &candidates, &[&before, &reach]);
    taken.inspect(|&cpu| claim.extra.insert(cpu)).is_some()
}
