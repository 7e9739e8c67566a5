// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writes masks and windows into a plan: the policy's own, except where a cache is sampling.

use super::{Learner, WATCH};
use crate::{
    census::Busy,
    lease::{self, Lease},
    sites::Sites,
};
use corral_policy::{List, Plan, Result, View, Window};

/// The window of those whom a sweep squeezes. Their samples say nothing of their phase, but bring
/// the decisions that end the sweep if its subject falls silent.
const BYSTANDER: Window = Window {
    tag: u32::MAX,
    urgent: true,
    ..WATCH
};

impl Learner {
    /// Allots the `leases` of the known programs, and adds the other `busy` ones as guests.
    pub fn publish(
        &self,
        view: &View,
        sites: &Sites,
        busy: &[Busy<'_>],
        mut leases: List<Lease>,
        plan: &mut Plan,
    ) -> Result {
        let unknown = busy.iter().filter(|it| self.profile(it).is_none());
        let guests = unknown.flat_map(|busy| {
            let sites = busy.threads.iter().filter_map(|it| sites.of(it));
            sites.map(|site| (busy.app.id, site))
        });
        lease::add_guests(&mut leases, &view.caches, guests)?;

        for (app, record) in self.records.iter() {
            if record.profile.is_some() || view.now_ns < record.paused_until_ns {
                plan.set_window(*app, WATCH)?;
            }
        }
        for &Lease {
            app,
            site,
            mut allotment,
        } in &leases
        {
            let Some(cache) = view.caches.get(site) else {
                continue;
            };
            if let Some(sweep) = self.sweep(view, site) {
                allotment = sweep.mask(app, cache).into();
                // A newcomer's warm-up goes on.
                if plan.window(app).is_some() {
                    plan.set_window(app, BYSTANDER)?;
                }
            }
            if allotment != cache.all_ways().into() {
                plan.allot(app, cache.id, allotment)?;
            }
        }
        let mut sweeps = self.sweeps.iter().filter_map(|(_, sweep)| sweep.as_ref());
        sweeps.try_for_each(|sweep| plan.set_window(sweep.app, sweep.window()))
    }
}
