// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Visits: short swaps that are made only to estimate a factor.

use super::Hsp;
use core::num::NonZeroU64;
use corral_algorithms::{
    seating::{big_cores, Contender, Tier},
    speedup::Need,
};
use corral_policy::prelude::*;

/// A visit that has given no reading by then is given up.
const LONGEST_VISIT_NS: u64 = 500_000_000;
/// A thread whose estimate shows no sign of age waits this many times longer.
const ROUTINE_INTERVALS: u64 = 4;
/// One big core in this many may have a visitor at a time.
const CORES_PER_VISIT: u32 = 4;
/// What choosing one pair costs.
const STEPS_PER_CONTENDER: usize = 32;

#[derive(Default)]
pub(super) struct Visitor {
    /// When its last visit began.
    began_ns: Option<NonZeroU64>,
    /// During a visit, the estimate's count of readings before it.
    awaits: Option<u32>,
}

impl Hsp {
    /// Keeps visitors where they are until they have their reading.
    pub(super) fn hold_visitors(&mut self, contenders: &mut [Contender<'_>], now_ns: u64) {
        for contender in contenders {
            if let Some(record) = self.records.get_mut(contender.thread.id) {
                let visitor = &mut record.visitor;
                let lasted_ns = now_ns.saturating_sub(visitor.began_ns.map_or(0, u64::from));
                let readings = record.estimate.readings();
                (visitor.awaits).take_if(|it| *it != readings || lasted_ns >= LONGEST_VISIT_NS);
                contender.is_held = visitor.awaits.is_some();
            }
        }
    }

    /// Swaps the threads that have waited longest for a visit with threads of other applications:
    /// with one that is due too, or else with the one that loses least. `contenders` are in order
    /// of rising rank.
    pub(super) fn start_visits(
        &mut self,
        contenders: &mut [Contender<'_>],
        view: &View,
        visit_ms: u32,
        budget: &mut Budget,
    ) -> Result {
        let held = |on_big| {
            let held = contenders.iter().filter(|it| it.is_held);
            held.filter(|it| (it.tier == Tier::Big) == on_big).count() as u32
        };
        let under_way = held(true).max(held(false));
        let most = big_cores(view).saturating_add(CORES_PER_VISIT - 1) / CORES_PER_VISIT;
        for _ in under_way..most {
            // Visits can wait, so on a crowded machine fewer begin.
            if budget
                .spend(contenders.len().saturating_mul(STEPS_PER_CONTENDER))
                .is_err()
            {
                break;
            }
            let choose = |yields| self.choose_pair(contenders, yields, view, visit_ms);
            let Some(pair) = choose(false).or_else(|| choose(true)) else {
                break;
            };
            for index in pair {
                let Some(contender) = contenders.get_mut(index) else {
                    continue;
                };
                let below = contender.reach.below(Tier::Big);
                let below = below.filter(|_| contender.tier == Tier::Big);
                (contender.tier, contender.is_held) = (below.unwrap_or(Tier::Big), true);
                let record = self.records.entry(contender.thread.id)?;
                record.visitor = Visitor {
                    began_ns: NonZeroU64::new(view.now_ns.max(1)),
                    awaits: Some(record.estimate.readings())
                        .filter(|_| below.is_none() || self.compares),
                };
            }
            self.visits = self.visits.saturating_add(1);
        }
        Ok(())
    }

    /// Both threads are alike in `yields`, so that none gives up its core for a less important one.
    fn choose_pair(
        &self,
        contenders: &[Contender<'_>],
        yields: bool,
        view: &View,
        visit_ms: u32,
    ) -> Option<[usize; 2]> {
        let interval_ns = u64::from(visit_ms).saturating_mul(1_000_000);
        // How long it has waited, if it is due.
        let wait_ns = |contender: &Contender<'_>| {
            let record = self.records.get(contender.thread.id)?;
            let began_ns = record.visitor.began_ns.map(u64::from);
            let wait_ns = began_ns.map_or(u64::MAX, |it| view.now_ns.saturating_sub(it));
            let least_ns = match record.estimate.need() {
                Need::None => return None,
                Need::Routine => interval_ns.saturating_mul(ROUTINE_INTERVALS),
                Need::Urgent => interval_ns,
            };
            (wait_ns >= least_ns).then_some(wait_ns)
        };
        let is_free = |it: &Contender<'_>| {
            let has_arrived = (it.tier == Tier::Big) == view.big_cpus.contains(it.thread.cpu);
            let is_busy = it.is_steady && it.thread.runnable;
            has_arrived
                && is_busy
                && it.yields == yields
                && !it.is_held
                && it.reach.straddles(Tier::Big)
        };
        let free = || contenders.iter().enumerate().filter(|(_, it)| is_free(it));
        // The one application that has all the free threads of a side, if there is such a one.
        let owner = |on_big: bool| {
            let mut side = free().filter(|(_, it)| (it.tier == Tier::Big) == on_big);
            let first = side.next()?.1.application;
            Some(side.all(|(_, it)| it.application == first).then_some(first))
        };
        let (of_big, of_small) = (owner(true)?, owner(false)?);
        let has_partner = |it: &Contender<'_>| match it.tier {
            Tier::Big => of_small != Some(it.application),
            _ => of_big != Some(it.application),
        };

        let due = free().filter(|(_, it)| has_partner(it));
        let (_, first) = due.filter_map(|(at, it)| Some((wait_ns(it)?, at))).max()?;
        let visitor = contenders.get(first)?;
        let leaves_big = visitor.tier == Tier::Big;
        let partners = free().filter(|(_, it)| {
            (it.tier == Tier::Big) != leaves_big && it.application != visitor.application
        });
        let cheapness = |at: usize| if leaves_big { at } else { !at };
        let partners = partners.map(|(at, it)| (wait_ns(it), cheapness(at), at));
        partners.max().map(|(.., second)| [first, second])
    }
}
