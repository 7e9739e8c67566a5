// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Fits a team of a fixed size to fewer cores than it has threads.
//!
//! Between two barriers, T equal shares on C cores take ceil(T / C) rounds at best. If that phase is
//! short, the team gives up the cores that save it no round, and its threads are dealt evenly to the
//! rest. If it is long, the threads take turns on the crowded cores, so that all advance alike, as
//! in Juggle (Hofmeyr et al., 2011).

use crate::{claim::Claim, waiting::Phases, Parameters, Split};
use core::cmp::Reverse;
use corral_policy::{even_share, find, prelude::*, ProcessHints, ThreadId};

/// A thread on a crowded core falls behind by half of this before it has one to itself again.
const ROTATION_NS: u64 = 4_000_000;
/// That time holds for up to so many threads on the machine.
const THREADS_PER_ROTATION: u32 = 128;
/// With this slice, those that share a core for that time get nearly the same of it.
const ROTATION_SLICE_NS: u32 = 300_000;

/// The process whose team makes up the borrower of `claim`, and the size of that team.
fn team_of(claim: &Claim<'_>) -> Option<(u32, u32)> {
    let app = claim.app;
    let size_of = |hints: &ProcessHints| Some((hints.pid, hints.max_threads?));
    let (pid, size) = app.hints.iter().find_map(size_of)?;
    let has_others =
        (app.awake_threads().iter()).any(|thread| thread.runnable && thread.pid != pid);
    (!app.is_malleable() && !has_others && claim.demand <= size.saturating_add(1))
        .then_some((pid, size))
}

/// Takes the cores that save them no round from the teams among `claims`, which have divided `lent`
/// cores. Says whether it took any.
pub(super) fn trim(
    view: &View,
    claims: &mut [Claim<'_>],
    lent: u32,
    parameters: &Parameters,
) -> bool {
    let mut has_taken = false;
    if claims.len() == 1 {
        return false;
    }
    let even = even_share(lent, claims.len() as u32, 0);
    for claim in claims {
        let Some((_, size)) = team_of(claim) else {
            continue;
        };
        let cores = claim.cpus.count();
        let min_cores = match claim.waiting.phases {
            Some(Phases::Short) => parameters.min_threads,
            Some(Phases::Long)
                if parameters.split == Split::Scaf && !claim.waiting.is_sleepless =>
            {
                parameters.min_threads.max(even.min(cores))
            }
            _ => continue,
        };
        // A runtime can keep workers that are no longer in its team.
        if (1..size).contains(&cores) && claim.demand >= size.min(view.cpus.count()) {
            let rounds = even_share(size, cores, 0);
            claim.wanted = even_share(size, rounds, 0).max(min_cores);
            let (mut pool, own) = (core::mem::take(&mut claim.cpus), claim.before.cpus);
            let firsts = pool.without(view.siblings.later(&pool));
            for _ in 0..claim.wanted {
                claim.take(&mut pool, &CpuSet::ALL, &[&firsts, &view.big_cpus, &own]);
            }
            has_taken |= claim.wanted < cores;
        }
    }
    has_taken
}

/// How far each thread of the rotating teams has fallen behind, in order of id.
#[derive(Default)]
pub(super) struct Lags(List<(ThreadId, Lag)>);

#[derive(Clone, Copy)]
struct Lag {
    wait_ns: u64,
    /// The recent part of that. An eighth is forgotten at each decision.
    recent_ns: u64,
}

impl Lags {
    /// Gives the threads of each team among `claims` their CPUs, if it gains by that.
    pub(super) fn place(
        &mut self,
        view: &View,
        claims: &mut [Claim<'_>],
        plan: &mut Plan,
    ) -> Result {
        let before = core::mem::take(self);
        for claim in claims {
            let cores = claim.cpus.count() as usize;
            let mut team = members(view, claim)?;
            if team.is_empty() {
                continue;
            } else if claim.waiting.phases == Some(Phases::Long) {
                claim.slice_ns = Some(ROTATION_SLICE_NS);
                plan.decide_at(next_rotation_ns(view));
                team = self.rotate(&before, &team, cores)?;
            } else {
                // Dealing in turn evens out shares that grow along a loop.
                team.sort_by_key(|thread| thread.id);
                let mut dealt = List::collect(team.iter().copied().enumerate())?;
                dealt.sort_by_key(|&(index, _)| (index.checked_rem(cores), index));
                team = List::collect(dealt.iter().map(|&(_, thread)| thread))?;
            }
            // Linux places a team that fits, since some of it has reached the barrier.
            if team.len() > cores {
                assign(&team, claim.cpus, plan)?;
            }
        }
        self.0.sort_by_key(|&(id, _)| id);
        Ok(())
    }

    /// The runnable threads of `team`. Those that are furthest ahead come first, and so share.
    fn rotate<'a>(
        &mut self,
        before: &Self,
        team: &[&'a Thread],
        cores: usize,
    ) -> Result<List<&'a Thread>> {
        let mut runnable = List::new();
        for &thread in team {
            let wait_ns = thread.wait_ns;
            let recent_ns = find(&before.0, thread.id).map_or(0, |lag| {
                let kept_ns = lag.recent_ns.saturating_sub(lag.recent_ns / 8);
                kept_ns.saturating_add(wait_ns.saturating_sub(lag.wait_ns))
            });
            self.0.push((thread.id, Lag { wait_ns, recent_ns }))?;
            if thread.runnable {
                runnable.push((recent_ns, thread))?;
            }
        }
        runnable.sort_by_key(|&(recent_ns, thread)| (recent_ns, thread.id));
        let sizes = set_sizes(runnable.len(), cores);
        let smallest = sizes.clone().min();
        let crowded: usize = sizes.filter(|&size| Some(size) > smallest).sum();
        // Within each of the two kinds of set, threads that are together stay so.
        let mut order = List::collect(runnable.iter().enumerate())?;
        order.sort_by_key(|&(rank, (_, thread))| (rank >= crowded, thread.cpu, thread.id));
        List::collect(order.iter().map(|&(_, &(_, thread))| thread))
    }
}

/// A decision reads every thread that is awake, so it comes less often among many.
fn next_rotation_ns(view: &View) -> u64 {
    let counts = view
        .awake_applications()
        .map(|app| app.awake_threads().len());
    let periods = even_share(counts.sum::<usize>() as u32, THREADS_PER_ROTATION, 0);
    let step = (view.now_ns / ROTATION_NS).saturating_add(periods.into());
    step.saturating_mul(ROTATION_NS)
}

/// The threads of the team that has `claim`, or none if it is better left to Linux.
fn members<'a>(view: &View, claim: &Claim<'a>) -> Result<List<&'a Thread>> {
    let cores = claim.cpus.count();
    // A thread that is kept on one CPU cannot move out of the way of another task.
    let team = team_of(claim).filter(|&(_, size)| claim.is_alone && (1..size).contains(&cores));
    let Some((pid, size)) = team else {
        return Ok(List::new());
    };
    let is_worthwhile = match claim.waiting.phases {
        Some(Phases::Long) => size.checked_rem(cores) != Some(0),
        // With fewer threads, shares that differ lose more by a bad pair than dealing gains.
        Some(Phases::Short) => size / 2 >= cores,
        None => false,
    };
    // A thread that moves to another node leaves its memory behind.
    let mut nodes = view.nodes.iter();
    let is_local = view.nodes.is_empty() || nodes.any(|node| claim.cpus.is_within(&node.cpus));
    if !is_worthwhile || !is_local || claim.demand < cores {
        return Ok(List::new());
    }

    let threads = claim.app.awake_threads().iter();
    let mut process = List::collect(threads.filter(|thread| thread.pid == pid))?;
    process.sort_by_key(|thread| Reverse(thread.run_time_ns));
    let team = process.get(..size as usize).unwrap_or_default();
    let is_free = |thread: &&Thread| thread.movable && claim.cpus.is_within(&thread.allowed);
    let team = if team.iter().all(is_free) { team } else { &[] };
    List::collect(team.iter().copied())
}

/// How many of `threads` each of `cores` gets, the crowded ones first.
fn set_sizes(threads: usize, cores: usize) -> impl Iterator<Item = usize> + Clone {
    (0..cores as u32).map(move |set| even_share(threads as u32, cores as u32, set) as usize)
}

/// Cuts `team` into a set for each of `cpus`. A set stays where one of its threads is, if it can.
fn assign(mut team: &[&Thread], cpus: CpuSet, plan: &mut Plan) -> Result {
    let mut sets = List::new();
    for size in set_sizes(team.len(), cpus.count() as usize) {
        let set;
        (set, team) = team.split_at_checked(size).unwrap_or_default();
        sets.push((set, None))?;
    }
    let mut free = cpus;
    // The last sets are the smallest, and have the least choice.
    for (set, place) in sets.iter_mut().rev() {
        *place = (set.iter().map(|thread| thread.cpu)).find(|&cpu| free.contains(cpu));
        place.iter().for_each(|&cpu| free.remove(cpu));
    }
    let mut free = free.iter();
    // A thread that is alone where it should be needs no mask.
    for (set, place) in (sets.iter()).filter(|(set, place)| set.len() > 1 || place.is_none()) {
        let cpu: CpuSet = place.or_else(|| free.next()).into_iter().collect();
        (set.iter()).try_for_each(|thread| plan.confine_thread(thread.id, cpu))?;
    }
    Ok(())
}
