// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Visits: short swaps that are made only to estimate a factor.

use super::Hsp;
use core::num::NonZeroU64;
use corral_algorithms::{
    core_assignment::{big_cores, Candidate, Tier},
    speedup::Need,
};
use corral_policy::prelude::*;

/// A visit that has given no reading by then is given up.
const VISIT_TIMEOUT_NS: u64 = 500_000_000;
/// A thread whose estimate shows no sign of age waits this many times longer.
const ROUTINE_INTERVALS: u64 = 4;
/// One big core in this many may have a visitor at a time.
const CORES_PER_VISIT: u32 = 4;
/// What choosing one pair costs.
const STEPS_PER_CANDIDATE: usize = 32;

#[derive(Default)]
pub(super) struct Visitor {
    /// When its last visit began.
    began_ns: Option<NonZeroU64>,
    /// During a visit, the estimate's count of readings before it.
    awaits: Option<u32>,
}

impl Hsp {
    /// Keeps visitors where they are until they have their reading.
    pub(super) fn hold_visitors(&mut self, candidates: &mut [Candidate<'_>], now_ns: u64) {
        for candidate in candidates {
            if let Some(state) = self.threads.get_mut(candidate.thread.id) {
                let visitor = &mut state.visitor;
                let lasted_ns = now_ns.saturating_sub(visitor.began_ns.map_or(0, u64::from));
                let readings = state.estimate.readings();
                (visitor.awaits)
                    .take_if(|before| *before != readings || lasted_ns >= VISIT_TIMEOUT_NS);
                candidate.is_held = visitor.awaits.is_some();
            }
        }
    }

    /// Swaps the threads that have waited longest for a visit with threads of other applications:
    /// with one that is due too, or else with the one that loses least. `candidates` are in order
    /// of rising rank.
    pub(super) fn start_visits(
        &mut self,
        candidates: &mut [Candidate<'_>],
        view: &View,
        visit_ms: u32,
        budget: &mut Budget,
    ) -> Result {
        let held = || candidates.iter().filter(|one| one.is_held);
        let on_big = held().filter(|one| one.is_on_big()).count();
        let under_way = on_big.max(held().count().saturating_sub(on_big)) as u32;
        let max_visits = big_cores(view).saturating_add(CORES_PER_VISIT - 1) / CORES_PER_VISIT;
        for _ in under_way..max_visits {
            // Visits can wait, so on a crowded machine fewer begin.
            let steps = candidates.len().saturating_mul(STEPS_PER_CANDIDATE);
            if budget.spend(steps).is_err() {
                break;
            }
            let choose = |yields| self.choose_pair(candidates, yields, view, visit_ms);
            let Some(pair) = choose(false).or_else(|| choose(true)) else {
                break;
            };
            for index in pair {
                let Some(candidate) = candidates.get_mut(index) else {
                    continue;
                };
                let on_big = candidate.is_on_big();
                let below = on_big.then(|| candidate.tiers.below(Tier::Big)).flatten();
                (candidate.tier, candidate.is_held) = (below.unwrap_or(Tier::Big), true);
                let state = self.threads.entry(candidate.thread.id)?;
                let awaits_reading = below.is_none() || self.compares;
                state.visitor = Visitor {
                    began_ns: NonZeroU64::new(view.now_ns.max(1)),
                    awaits: awaits_reading.then(|| state.estimate.readings()),
                };
            }
            self.visits = self.visits.saturating_add(1);
        }
        Ok(())
    }

    /// Both threads are alike in `yields`, so that none gives up its core for a less important one.
    fn choose_pair(
        &self,
        candidates: &[Candidate<'_>],
        yields: bool,
        view: &View,
        visit_ms: u32,
    ) -> Option<[usize; 2]> {
        let interval_ns = u64::from(visit_ms).saturating_mul(1_000_000);
        // How long it has waited, if it is due.
        let wait_ns = |candidate: &Candidate<'_>| {
            let state = self.threads.get(candidate.thread.id)?;
            let began_ns = state.visitor.began_ns.map(u64::from);
            let wait_ns = began_ns.map_or(u64::MAX, |began| view.now_ns.saturating_sub(began));
            let min_wait_ns = match state.estimate.need() {
                Need::None => return None,
                Need::Routine => interval_ns.saturating_mul(ROUTINE_INTERVALS),
                Need::Urgent => interval_ns,
            };
            (wait_ns >= min_wait_ns).then_some(wait_ns)
        };
        let is_free = |one: &Candidate<'_>| {
            let has_arrived = one.is_on_big() == view.big_cpus.contains(one.thread.cpu);
            let is_busy = one.is_steady && one.thread.runnable;
            let may_move = !one.is_held && one.tiers.straddles(Tier::Big);
            has_arrived && is_busy && may_move && one.yields == yields
        };
        let free = || (0usize..).zip(candidates).filter(|(_, one)| is_free(one));
        let side = |on_big: bool| free().filter(move |(_, one)| one.is_on_big() == on_big);
        // The one application that has all the free threads of a side, if there is such a one.
        let owner = |on_big: bool| {
            let first = side(on_big).next()?.1.app.id;
            let has_all = side(on_big).all(|(_, one)| one.app.id == first);
            Some(has_all.then_some(first))
        };
        let (of_big, of_small) = (owner(true)?, owner(false)?);
        let opposite = |one: &Candidate<'_>| if one.is_on_big() { of_small } else { of_big };

        let with_partner = free().filter(|(_, one)| opposite(one) != Some(one.app.id));
        let due = with_partner.filter_map(|(index, one)| Some((wait_ns(one)?, index)));
        let (_, first) = due.max()?;
        let visitor = candidates.get(first)?;
        let partners = side(!visitor.is_on_big()).filter(|(_, one)| one.app.id != visitor.app.id);
        let preference = |index: usize| if visitor.is_on_big() { index } else { !index };
        let partners = partners.map(|(index, one)| (wait_ns(one), preference(index), index));
        partners.max().map(|(.., second)| [first, second])
    }
}
