// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Assigns threads to big, small and slow cores, in an order that the policy gives.
//!
//! A decision takes the [`Candidate`]s from [`CoreAssignment::candidates`], ranks them, has
//! [`arrange()`] give each a [`Tier`], and hands them back to [`CoreAssignment::commit`]. A thread is
//! confined to all the CPUs of its tier, among which Linux balances. Sleepers are left to Linux.

mod affinities;
mod arrange;
mod free_cpus;
mod tiers;

pub use arrange::{arrange, arrange_team};
pub use tiers::{Tier, TierSet};

use crate::competitors::Competitors;
use core::mem;
use corral_policy::prelude::*;
use free_cpus::FreeCpus;

/// A thread that was runnable for less than this part of the last window is a light one. Its CPU
/// time alone would make every thread on a crowded core seem light.
const BUSY_SHARE: Fixed = Fixed::ratio(1, 4);

/// A thread that wants a core now.
pub struct Candidate<'a> {
    /// The thread.
    pub thread: &'a Thread,
    /// Its application.
    pub app: &'a Application,
    /// The kind of core that it is assigned to.
    pub tier: Tier,
    /// The kinds of core that its affinity allows.
    pub tiers: TierSet,
    /// The policy's order: the highest get the fastest cores.
    pub rank: (Fixed, u8),
    /// Linux would give it less than the others, for its weight or quota. That counts before rank.
    pub yields: bool,
    /// The policy keeps it out of swaps.
    pub is_held: bool,
    /// It has done more than wake for a moment, and so may displace another.
    pub is_steady: bool,
    /// Its CPU time since the last decision.
    pub ran_ns: u64,
}

impl Candidate<'_> {
    /// Whether it is assigned to a big core.
    pub fn is_on_big(&self) -> bool {
        self.tier == Tier::Big
    }
}

/// Remembers the kind of core that each thread was assigned to, and how much it has run.
#[derive(Default)]
pub struct CoreAssignment {
    states: PerThread<ThreadState>,
    /// How often a thread that wanted a core has changed its tier.
    pub moves: u64,
    start_up_ns: u64,
    /// The number of the current decision, from 1.
    decision: u64,
}

/// What is remembered of a thread between decisions.
#[derive(Default)]
struct ThreadState {
    /// The tier that the last plan gave it.
    tier: Option<Tier>,
    /// The last decision at which it was awake. 0 if it is new.
    decision: u64,
    /// Its CPU time at the last decision, and at the start of the window.
    run_time_ns: u64,
    window_start_ns: u64,
    /// The time that it had waited for a CPU at the start of the window.
    window_wait_ns: u64,
    /// How much of the last whole window it was runnable for.
    duty: Option<Duty>,
    was_runnable: bool,
    /// It wants a core, but the last plan left it to Linux.
    is_left_out: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    Asleep,
    Light,
    Busy,
}

impl ThreadState {
    /// Returns the thread's CPU time since the last decision.
    fn update(&mut self, thread: &Thread, view: &View, decision: u64) -> u64 {
        let now_ns = thread.run_time_ns;
        let before_ns = mem::replace(&mut self.run_time_ns, now_ns);
        let last_decision = mem::replace(&mut self.decision, decision);
        if last_decision == 0 {
            (self.window_start_ns, self.window_wait_ns) = (now_ns, thread.wait_ns);
            return 0;
        } else if last_decision.saturating_add(1) != decision {
            // It has been a sleeper in between.
            (self.tier, self.was_runnable) = (None, false);
            (self.duty, self.window_start_ns) = (Some(Duty::Asleep), before_ns);
        }
        if view.window_ends {
            let start_ns = mem::replace(&mut self.window_start_ns, now_ns);
            let wait_ns = mem::replace(&mut self.window_wait_ns, thread.wait_ns);
            let waited_ns = thread.wait_ns.saturating_sub(wait_ns);
            let runnable_ns = now_ns.saturating_sub(start_ns).saturating_add(waited_ns);
            let share = Fixed::ratio(runnable_ns, view.window_ns);
            self.duty = Some(match share {
                Fixed::ZERO => Duty::Asleep,
                _ if share < BUSY_SHARE => Duty::Light,
                _ => Duty::Busy,
            });
        }
        now_ns.saturating_sub(before_ns)
    }
}

impl CoreAssignment {
    /// A new process stays where Linux has put it, since most end before a move would pay.
    fn is_starting(&self, thread: &Thread) -> bool {
        thread.is_main && thread.run_time_ns < self.start_up_ns
    }

    /// The threads that want a core, by application. There are none with one kind of core.
    pub fn candidates<'a>(
        &mut self,
        view: &'a View,
        start_up_ms: u32,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result<List<Candidate<'a>>> {
        self.start_up_ns = u64::from(start_up_ms).saturating_mul(1_000_000);
        let mut candidates = List::new();
        if view.big_cpus.is_empty() || view.big_cpus == view.cpus {
            self.states = PerThread::default();
            return Ok(candidates);
        }
        self.decision = self.decision.saturating_add(1);
        self.states.refresh_awake(view)?;
        for app in view.awake_applications() {
            budget.spend(app.awake_threads().len())?;
            for thread in app.awake_threads() {
                let is_starting = self.is_starting(thread);
                let state = self.states.entry(thread.id)?;
                let ran_ns = state.update(thread, view, self.decision);
                let assigned = state.tier.take();
                state.is_left_out = false;
                let was_runnable = mem::replace(&mut state.was_runnable, thread.runnable);
                let is_busy = state.duty.is_none_or(|duty| duty == Duty::Busy);
                // It may be at a barrier, and back before another thread could have moved in.
                let pauses = !thread.runnable && assigned.is_some() && is_busy && ran_ns > 0;
                if !(thread.runnable || pauses) || thread.allowed.is_empty() {
                    continue;
                }
                let is_steady = is_busy || was_runnable;
                if pauses || is_starting || !is_steady {
                    plan.follow_up();
                }
                let own = if thread.movable && !is_starting {
                    thread.allowed
                } else {
                    CpuSet::from_iter([thread.cpu])
                };
                let tiers = Tier::within(&own, view);
                let usual = [assigned, Some(Tier::of(thread.cpu, view))];
                let mut choices = Iterator::chain(usual.into_iter().flatten(), Tier::ALL);
                let Some(tier) = choices.find(|&tier| tiers.has(tier)) else {
                    continue;
                };
                state.tier = Some(tier);
                candidates.push(Candidate {
                    thread,
                    app,
                    tier,
                    tiers,
                    rank: Default::default(),
                    yields: false,
                    is_held: false,
                    is_steady,
                    ran_ns,
                })?;
            }
        }
        self.apply_priorities(view, &mut candidates)?;
        Ok(candidates)
    }

    /// Marks the candidates that yield to others. Tiers give every thread the same CPU time, so
    /// with more threads than CPUs those that yield are left to Linux.
    fn apply_priorities(&mut self, view: &View, candidates: &mut List<Candidate<'_>>) -> Result {
        let (mut competitors, mut steady) = (Competitors::new(view)?, 0u32);
        for candidate in candidates.iter().filter(|candidate| candidate.is_steady) {
            competitors.add(candidate.thread.priority);
            steady = steady.saturating_add(1);
        }
        let is_crowded = steady > view.cpus.count();
        candidates.retain(|candidate| {
            candidate.yields = competitors.hold_back(candidate.thread.priority);
            let is_left_out = candidate.yields && is_crowded;
            if is_left_out {
                if let Some(state) = self.states.get_mut(candidate.thread.id) {
                    (state.tier, state.is_left_out) = (None, true);
                }
            }
            !is_left_out
        });
        Ok(())
    }

    /// Confines each candidate to its tier; one that moves goes to a free CPU of it first.
    ///
    /// While the big cores are full, a thread that ran lately but sleeps now is kept off them, so
    /// that it does not wake beside another. Such a thread is still awake. Confining its whole
    /// application instead would move every sleeper.
    pub fn commit(&mut self, view: &View, candidates: &[Candidate<'_>], plan: &mut Plan) -> Result {
        let leaves = |&Candidate { thread, tier, .. }: &Candidate<'_>| {
            thread.runnable && Tier::of(thread.cpu, view) != tier
        };
        let running = candidates.iter().map(|one| (one.thread.cpu, leaves(one)));
        let mut free_cpus = FreeCpus::new(view, running);
        for candidate in candidates {
            let state = self.states.entry(candidate.thread.id)?;
            let has_moved = state.tier.replace(candidate.tier) != Some(candidate.tier);
            self.moves = self.moves.saturating_add(has_moved.into());
            let (thread, cpus) = (candidate.thread, candidate.tier.cpus(view));
            let free_cpu = leaves(candidate).then(|| free_cpus.take(cpus & thread.allowed));
            if let Some(Some(_)) = free_cpu {
                plan.follow_up();
            }
            if !self.is_starting(thread) {
                plan.confine_thread(thread.id, free_cpu.flatten().unwrap_or(cpus))?;
            }
        }
        let on_big = candidates.iter().filter(|one| one.is_on_big()).count();
        if candidates.is_empty() || on_big < big_cores(view) as usize {
            return Ok(());
        }
        let not_big = view.cpus.without(view.big_cpus);
        for thread in view.awake_threads() {
            let state = self.states.entry(thread.id)?;
            let ran_lately =
                state.duty > Some(Duty::Asleep) || thread.run_time_ns > state.window_start_ns;
            let is_placed = state.tier.is_some() || state.is_left_out || self.is_starting(thread);
            if ran_lately && !is_placed && thread.allowed.overlaps(&not_big) {
                plan.confine_thread(thread.id, not_big)?;
            }
        }
        Ok(())
    }
}

/// The number of big cores, not counting siblings.
pub fn big_cores(view: &View) -> u32 {
    view.big_cpus.without(view.sibling_cpus).count()
}
