// SPDX-License-Identifier: GPL-2.0

//! Finds the applications and threads for which a plan differs from the one before it.

use super::Enforcer;
use crate::{slot::PluginSlot, view::ViewKeeper};
use corral_policy::{ApplicationId, CpuSet, Grant, Lenders, Plan, ThreadId, View};
use kernel::sync::{atomic::Relaxed, Arc};
use kernel_ext::task::TaskExt;

/// The most sleepers that follow their applications at once. The audit takes care of the rest.
const MAX_SLEEPERS: u32 = 32;

/// Visits each key of the sorted `list` for which `part` of its value differs between two plans.
fn for_each_change<'a, K: Ord + Copy, V, P: PartialEq>(
    plans: [&'a Plan; 2],
    list: fn(&'a Plan) -> &'a [(K, V)],
    part: fn(&'a V) -> Option<P>,
    visit: &mut dyn FnMut(K),
) {
    let [mut old, mut new] = plans.map(list);
    let first_key = |list: &[(K, V)]| list.first().map(|(key, _)| *key);
    while let Some(key) = first_key(old).into_iter().chain(first_key(new)).min() {
        let [before, after] = [&mut old, &mut new].map(|list| match list.split_first() {
            Some(((first, value), rest)) if *first == key => {
                *list = rest;
                part(value)
            }
            _ => None,
        });
        if before != after {
            visit(key);
        }
    }
}

/// The mask that `grant` imposes and whom it has yield, unless it does neither.
fn imposed(grant: &Grant) -> Option<(Option<&CpuSet>, Option<Lenders>)> {
    let parts = (grant.confined.then_some(&grant.cpus), grant.yields_to);
    (parts != (None, None)).then_some(parts)
}

/// The applications for which `plan` sets an alarm.
fn with_alarms(plan: &Plan) -> impl Iterator<Item = ApplicationId> + '_ {
    let grants = plan.grants().iter();
    grants.filter_map(|(id, grant)| grant.alarm.is_some().then_some(*id))
}

impl Enforcer {
    /// Updates the records of the applications that either plan names.
    pub(super) fn update_applications(&self, slot: PluginSlot, old: &Plan, new: &Plan) {
        let windows = old.windows().chain(new.windows());
        for (id, _) in windows.filter(|&(id, _)| old.window(id) != new.window(id)) {
            if let Some(application) = self.membership.application(id) {
                application.set_window(slot, new.window(id));
            }
        }
        if slot != PluginSlot::Placement {
            return;
        }

        let yields = |grant: &Grant| grant.yields_to.map(drop);
        for_each_change([old, new], Plan::grants, yields, &mut |id| {
            if let Some(application) = self.membership.application(id) {
                (application.yields).store(new.yields_to(id).is_some(), Relaxed);
            }
        });

        // An alarm goes off only once, so each plan sets all of its own.
        let alarm = |id| new.grant(id)?.alarm;
        let dropped = with_alarms(old).filter(|&id| alarm(id).is_none());
        for id in dropped.chain(with_alarms(new)) {
            if let Some(application) = self.membership.application(id) {
                application.load.set_alarm(alarm(id));
            }
        }
        self.sources.tasks.default_alarm.set(new.default_alarm());

        if old.gates_beacons() && !new.gates_beacons() {
            self.sources.clients.wake_all_gated();
        }
    }

    /// Enforces the threads whose mask, priority or precedence differs, and wakes those that are admitted.
    /// Returns false if it has left out sleepers.
    pub(super) fn enforce_changes(
        self: &Arc<Self>,
        old: &Plan,
        new: &Plan,
        keeper: &ViewKeeper,
        view: &View,
    ) -> bool {
        let plans = [old, new];
        let mut enforce = |id: ThreadId| {
            if let Some(thread) = keeper.thread(id) {
                self.enforce(thread);
            }
        };
        for_each_change(plans, Plan::placements, Some, &mut enforce);
        for_each_change(plans, Plan::thread_priorities, Some, &mut enforce);
        for_each_change(plans, Plan::precedences, Some, &mut enforce);

        let (mut budget, mut is_whole) = (MAX_SLEEPERS, true);
        let mut enforce_all = |id| {
            let Some(app) = view.application(id) else {
                return;
            };
            let threads = if app.sleepers <= budget {
                budget -= app.sleepers;
                &app.threads
            } else {
                is_whole = false;
                app.awake_threads()
            };
            threads.iter().for_each(|thread| enforce(thread.id));
        };
        for_each_change(plans, Plan::grants, imposed, &mut enforce_all);
        for_each_change(plans, Plan::priorities, Some, &mut enforce_all);

        for_each_change(plans, Plan::admissions, Some, &mut |id| {
            if let Some(thread) = keeper.thread(id) {
                self.sources.clients.wake_gated(thread.task().process());
            }
        });
        is_whole
    }
}
