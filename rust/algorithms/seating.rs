// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which threads sit on which kind of core: the part that `hsp` and `aarr` have in common.
//!
//! A decision takes the [`Contender`]s from [`Seating::gather`], ranks them, has [`arrange`] seat
//! them, and hands them back to [`Seating::commit`]. A thread is confined to all the CPUs of its
//! tier, among which Linux balances.

mod arrange;
mod pins;
mod tiers;
mod vacancies;

pub use arrange::arrange;
pub use tiers::{Reach, Tier};

use crate::competitors::Competitors;
use core::mem;
use corral_policy::{prelude::*, ApplicationId};
use vacancies::Vacancies;

/// A thread that ran for less than this part of the last window is a light one.
const BUSY_SHARE: Fixed = Fixed::ratio(1, 4);

/// A thread that wants a core now.
pub struct Contender<'a> {
    /// The thread.
    pub thread: &'a Thread,
    /// Its application.
    pub application: ApplicationId,
    /// The kind of core that it is assigned to.
    pub tier: Tier,
    /// The kinds of core that its affinity allows.
    pub reach: Reach,
    /// The policy's order: the highest sit on the fastest cores.
    pub rank: (Fixed, u8),
    /// Linux would give it less than the others, for its weight or quota. That counts before rank.
    pub yields: bool,
    /// The policy keeps it out of swaps.
    pub is_held: bool,
    /// It has done more than wake for a moment, and so may take another's seat.
    pub is_steady: bool,
    /// Its CPU time since the last decision.
    pub ran_ns: u64,
}

/// Remembers the kind of core that each thread was assigned to, and how much it has run.
#[derive(Default)]
pub struct Seating {
    places: PerThread<Place>,
    /// How often a thread that wanted a core has changed its tier.
    pub moves: u64,
    start_up_ns: u64,
}

#[derive(Default)]
struct Place {
    /// Where the last plan seated it.
    tier: Option<Tier>,
    /// Whether the times are set.
    is_known: bool,
    /// Its CPU time at the last decision, and at the start of the window.
    run_time_ns: u64,
    window_start_ns: u64,
    /// How much of the last whole window it ran for.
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

impl Place {
    /// Returns the thread's CPU time since the last decision.
    fn follow(&mut self, thread: &Thread, view: &View) -> u64 {
        let now_ns = thread.run_time_ns;
        let before_ns = mem::replace(&mut self.run_time_ns, now_ns);
        if !mem::replace(&mut self.is_known, true) {
            self.window_start_ns = now_ns;
            return 0;
        }
        if view.window_ends {
            let start_ns = mem::replace(&mut self.window_start_ns, now_ns);
            let share = Fixed::ratio(now_ns.saturating_sub(start_ns), view.window_ns);
            self.duty = Some(match share {
                Fixed::ZERO => Duty::Asleep,
                _ if share < BUSY_SHARE => Duty::Light,
                _ => Duty::Busy,
            });
        }
        now_ns.saturating_sub(before_ns)
    }
}

impl Seating {
    /// A new process stays where Linux has put it, since most end before a move would pay.
    fn is_starting(&self, thread: &Thread) -> bool {
        thread.is_main && thread.run_time_ns < self.start_up_ns
    }

    /// The threads that want a core, by application. There are none with one kind of core.
    pub fn gather<'a>(
        &mut self,
        view: &'a View,
        start_up_ms: u32,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result<List<Contender<'a>>> {
        self.start_up_ns = u64::from(start_up_ms).saturating_mul(1_000_000);
        let mut contenders = List::new();
        if view.big_cpus.is_empty() || view.big_cpus == view.cpus {
            self.places = PerThread::default();
            return Ok(contenders);
        }
        self.places.refresh(view)?;
        for app in &view.applications {
            budget.spend(app.threads.len())?;
            for thread in &app.threads {
                let is_starting = self.is_starting(thread);
                let place = self.places.entry(thread.id)?;
                let ran_ns = place.follow(thread, view);
                let seated = place.tier.take();
                place.is_left_out = false;
                let was_runnable = mem::replace(&mut place.was_runnable, thread.runnable);
                let is_busy = place.duty.is_none_or(|duty| duty == Duty::Busy);
                // It may be at a barrier, and back before another thread could have moved in.
                let pauses = !thread.runnable && seated.is_some() && is_busy && ran_ns > 0;
                if !(thread.runnable || pauses) || thread.allowed.is_empty() {
                    continue;
                }
                let is_steady = is_busy || was_runnable;
                if pauses || is_starting || !is_steady {
                    plan.follow_up();
                }
                let own = match thread.movable && !is_starting {
                    true => thread.allowed,
                    false => CpuSet::from_iter([thread.cpu]),
                };
                let reach = Tier::within(&own, view);
                let usual = [seated, Some(Tier::of(thread.cpu, view))];
                let mut choices = Iterator::chain(usual.into_iter().flatten(), Tier::ALL);
                let Some(tier) = choices.find(|&tier| reach.has(tier)) else {
                    continue;
                };
                place.tier = Some(tier);
                contenders.push(Contender {
                    thread,
                    application: app.id,
                    tier,
                    reach,
                    rank: Default::default(),
                    yields: false,
                    is_held: false,
                    is_steady,
                    ran_ns,
                })?;
            }
        }
        self.apply_priorities(view, &mut contenders)?;
        Ok(contenders)
    }

    /// Marks the contenders that yield to others. Seats give every thread the same CPU time, so
    /// with more threads than CPUs those that yield are left to Linux.
    fn apply_priorities(&mut self, view: &View, contenders: &mut List<Contender<'_>>) -> Result {
        let (mut competitors, mut steady) = (Competitors::new(view)?, 0u32);
        for contender in contenders.iter().filter(|contender| contender.is_steady) {
            competitors.add(contender.thread.priority);
            steady = steady.saturating_add(1);
        }
        let is_crowded = steady > view.cpus.count();
        contenders.retain(|contender| {
            contender.yields = competitors.hold_back(contender.thread.priority);
            let is_left_out = contender.yields && is_crowded;
            if is_left_out {
                if let Some(place) = self.places.get_mut(contender.thread.id) {
                    (place.tier, place.is_left_out) = (None, true);
                }
            }
            !is_left_out
        });
        Ok(())
    }

    /// Confines each contender to its tier; one that moves goes to a free CPU of it first.
    ///
    /// While the big cores are full, a thread that ran lately but sleeps now is kept off them, so
    /// that it does not wake beside another. The rest are left to Linux.
    pub fn commit(&mut self, view: &View, contenders: &[Contender<'_>], plan: &mut Plan) -> Result {
        let leaves =
            |it: &Contender<'_>| it.thread.runnable && Tier::of(it.thread.cpu, view) != it.tier;
        let running = contenders.iter().map(|it| (it.thread.cpu, leaves(it)));
        let mut vacancies = Vacancies::new(view, running);
        for contender in contenders {
            let place = self.places.entry(contender.thread.id)?;
            let has_moved = place.tier.replace(contender.tier) != Some(contender.tier);
            self.moves = self.moves.saturating_add(has_moved.into());
            let (thread, cpus) = (contender.thread, contender.tier.cpus(view));
            let landing = leaves(contender)
                .then(|| vacancies.take(cpus & thread.allowed))
                .flatten();
            if landing.is_some() {
                plan.follow_up();
            }
            if !self.is_starting(thread) {
                plan.confine_thread(thread.id, landing.unwrap_or(cpus))?;
            }
        }
        let on_big = contenders.iter().filter(|it| it.tier == Tier::Big).count();
        if contenders.is_empty() || on_big < big_cores(view) as usize {
            return Ok(());
        }
        let not_big = view.cpus.without(view.big_cpus);
        for thread in view.threads().filter(|it| it.allowed.overlaps(&not_big)) {
            let place = self.places.entry(thread.id)?;
            let ran_lately =
                place.duty > Some(Duty::Asleep) || thread.run_time_ns > place.window_start_ns;
            if place.tier.is_none() && !place.is_left_out && ran_lately && !self.is_starting(thread)
            {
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
