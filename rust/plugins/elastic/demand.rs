// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Works out how many cores each application should get at most, and which it can use.

use crate::claim::{Claim, Holding};
use crate::{quotas::Quotas, Parameters, Split};
use core::{cmp::Reverse, iter};
use corral_algorithms::competitors::Competitors;
use corral_policy::{Application, Budget, CpuSet, List, Result, Thread, View};

/// How many sleepers a borrower may have, beyond one for each CPU, for [`usable_cpus`] to read them.
const MAX_IDLE_HELPERS: u32 = 256;

/// The threads that `app` needs cores for. This may rise at any time, but falls only when a whole
/// window has shown that it can.
pub(super) fn effective_threads(
    view: &View,
    app: &Application,
    before: &Holding,
    mut usage_ns: u64,
) -> u32 {
    let kept = match before.demand {
        None => app.runnable(),
        Some(demand) if view.window_ends => demand.min(app.runnable()),
        Some(demand) => demand,
    };
    if view.window_ends {
        // A threshold longer than the period could never be met.
        usage_ns = usage_ns.min(view.window_ns / 2);
    }
    kept.max(app.activity.effective_thread_count(usage_ns))
}

/// The most cores that a borrower with an effective count of `threads` needs.
pub(super) fn max_cpus(app: &Application, threads: u32, parameters: &Parameters) -> u32 {
    if !app.is_malleable() {
        return threads;
    }
    let limit = Some(parameters.max_threads).filter(|&limit| limit != 0);
    let is_deq = parameters.split == Split::Deq;
    let desire = if is_deq { app.desire() } else { None };
    let threads = [desire, app.max_threads()].into_iter().flatten().min();
    let usable = threads.map(|threads| threads.saturating_add(app.runnable_rigid()));
    limit.unwrap_or(u32::MAX).min(usable.unwrap_or(u32::MAX))
}

/// The CPUs that the working threads of a borrower may use. An idle launcher or
/// helper thread may be allowed others, which would be of no use.
///
/// Parked workers must count, or the team could never grow. They are told from helpers by their
/// CPU time. They are sleepers too, so among too many of those all allowed CPUs count.
pub(super) fn usable_cpus(app: &Application) -> Result<CpuSet> {
    let has_too_many = app.sleepers > app.allowed.count().saturating_add(MAX_IDLE_HELPERS);
    let mut threads = app.threads.iter();
    if has_too_many || !app.is_malleable() || threads.all(|thread| thread.allowed == app.allowed) {
        return Ok(app.allowed);
    }
    let mut team = List::collect(team(app, &app.threads))?;
    team.sort_by_key(|thread| Reverse((thread.runnable, thread.run_time_ns)));
    let size = app.max_threads().unwrap_or(u32::MAX) as usize;
    let working = team.iter().copied().take(size).chain(runnable(app));
    let cpus: CpuSet = working.map(|thread| thread.allowed).collect();
    Ok(cpus.non_empty().unwrap_or(app.allowed))
}

pub(super) fn runnable(app: &Application) -> impl Iterator<Item = &Thread> {
    app.awake_threads().iter().filter(|thread| thread.runnable)
}

/// Those of `threads` that follow the thread target of `app`, or all if it has none.
fn team<'a>(app: &'a Application, threads: &'a [Thread]) -> impl Iterator<Item = &'a Thread> {
    let has_target = app.is_malleable();
    (threads.iter()).filter(move |thread| !has_target || app.follows_target(thread))
}

/// Lowers what the `rigid` claims want to their quotas, and to the threads that are no less
/// important than any of the `borrowers`. Linux arbitrates between the others and the borrowers.
pub(super) fn limit_reservations(
    view: &View,
    rigid: &mut [Claim<'_>],
    borrowers: &Competitors<'_>,
    quotas: &mut Quotas<'_>,
) -> Result {
    let mut steady = Competitors::new(view)?;
    for claim in rigid.iter().filter(|claim| claim.wanted > 0) {
        let count = claim.before.runnable.unwrap_or(u32::MAX) as usize;
        for thread in runnable(claim.app).take(count) {
            steady.add(thread.priority);
        }
    }
    for claim in rigid.iter_mut().filter(|claim| claim.wanted > 0) {
        // The threads that sleep right now are taken to be like the busiest.
        let asleep = claim.wanted.saturating_sub(claim.app.runnable());
        let threads = runnable(claim.app).map(|thread| thread.priority);
        let mut served = 0u32;
        for priority in threads.chain(iter::repeat_n(claim.priority, asleep as usize)) {
            if served == claim.wanted {
                break;
            }
            if !borrowers.outrank(priority) && quotas.reserve(priority, &steady) {
                served = served.saturating_add(1);
            }
        }
        claim.wanted = served;
    }
    Ok(())
}

/// Lowers what the `borrowers` want to what is left of their quotas, or to one core. Those below
/// the same quota take turns at it.
pub(super) fn limit_loans(
    view: &View,
    borrowers: &mut [Claim<'_>],
    quotas: &mut Quotas<'_>,
    budget: &mut Budget,
) -> Result {
    if view.cgroups.iter().all(|cgroup| cgroup.quota.is_none()) {
        return Ok(());
    }
    let mut limited = List::new();
    for claim in borrowers {
        let app = claim.app;
        // Each of its processes may be in a cgroup of its own.
        let team = team(app, app.awake_threads());
        let mut priorities = List::collect(team.map(|thread| thread.priority))?;
        priorities.sort_and_dedup_by_key(|priority| (priority.cgroup, priority.class));
        let has_quota = |&priority: &_| view.quotas_of(priority).next().is_some();
        if !priorities.is_empty() && priorities.iter().all(has_quota) {
            let rigid_threads = app.is_malleable().then(|| app.runnable_rigid());
            limited.push((claim, priorities, rigid_threads.unwrap_or(0)))?;
        }
    }
    let mut round = 0u32;
    while !limited.is_empty() {
        budget.spend(limited.len())?;
        limited.retain(|(claim, priorities, rigid_threads)| {
            // A cgroup that refuses one core refuses all later ones, so it is not asked again.
            let wants_more = round < claim.wanted;
            while wants_more && priorities.last().is_some_and(|&last| !quotas.lend(last)) {
                priorities.pop();
            }
            let gets_more = wants_more && !priorities.is_empty();
            if !gets_more {
                let allowed = round.max(1).saturating_add(*rigid_threads);
                claim.wanted = claim.wanted.min(allowed);
            }
            gets_more
        });
        round = round.saturating_add(1);
    }
    Ok(())
}
