// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writes masks and windows into a plan: the policy's own, except where a cache is sampling.

use super::{Learner, Record, SHORT, STEP_NS, STEP_NS_PER_APPLICATION, WATCH};
use crate::{
    busy::Busy,
    cache_allocation::{self, CacheAllocation},
    domains::Domains,
};
use corral_policy::{List, Plan, Result, View};

impl Learner {
    /// Allots the `allocations`, and adds as newcomers the unknown `busy` programs that have none.
    pub fn publish(
        &self,
        view: &View,
        domains: &Domains,
        busy: &[Busy<'_>],
        mut allocations: List<CacheAllocation>,
        plan: &mut Plan,
    ) -> Result {
        let unknown = busy.iter().filter(|busy| self.profile(busy).is_none());
        let newcomers = unknown.flat_map(|busy| {
            let domains = busy.threads.iter().filter_map(|thread| domains.of(thread));
            domains.map(|domain| (busy.app.id, domain))
        });
        let is_new =
            |&(app, domain): &_| cache_allocation::find(&allocations, app, domain).is_none();
        let newcomers = List::collect(newcomers.filter(is_new))?;
        cache_allocation::add_newcomers(&mut allocations, &view.caches, newcomers.iter().copied())?;

        let is_watched =
            |record: &Record| record.profile.is_some() || view.now_ns < record.paused_until_ns;
        for app in view.awake_applications() {
            if self.records.get(app.id).is_some_and(is_watched) {
                plan.set_window(app.id, WATCH)?;
            }
        }
        for &CacheAllocation {
            app,
            domain,
            mut allotment,
        } in &allocations
        {
            let Some(cache) = view.caches.get(domain) else {
                continue;
            };
            if let Some(sweep) = self.sweep(view, domain) {
                allotment = sweep.mask(app, cache).into();
                plan.set_window(app, SHORT)?;
            }
            if allotment != cache.all_ways().into() {
                plan.allot(app, cache.id, allotment)?;
            }
        }
        if self.is_sweeping() {
            let step_ns = STEP_NS_PER_APPLICATION
                .saturating_mul(busy.len() as u64)
                .saturating_add(STEP_NS);
            plan.decide_at(view.now_ns.saturating_add(step_ns));
        } else if let Some(due_ns) = self.schedule.next_ns() {
            plan.decide_at(due_ns);
        }
        let mut sweeps = self.sweeps.iter().filter_map(|(_, sweep)| sweep.as_ref());
        sweeps.try_for_each(|sweep| plan.set_window(sweep.app, sweep.window()))
    }
}
