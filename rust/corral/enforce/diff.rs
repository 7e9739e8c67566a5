// SPDX-License-Identifier: GPL-2.0

//! Finds the applications and threads for which a plan differs from the one before it.

use super::Enforcer;
use crate::{slot::PluginSlot, view::ViewKeeper};
use corral_policy::{Grant, Plan, ThreadId, View};
use kernel::sync::Arc;
use kernel_ext::task::TaskExt;

/// The most sleepers that follow their applications at once. The audit takes care of the rest.
const MAX_SLEEPERS: u32 = 32;

/// Visits each key for which `part` of its value differs between two sorted lists.
fn for_each_change<'a, K: Ord + Copy, V, P: PartialEq + ?Sized>(
    mut old: &'a [(K, V)],
    mut new: &'a [(K, V)],
    part: fn(&V) -> Option<&P>,
    visit: &mut dyn FnMut(K),
) {
    while let Some(key) = Iterator::chain(old.first().into_iter(), new.first())
        .map(|(key, _)| *key)
        .min()
    {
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

impl Enforcer {
    /// Sets the windows and the alarms of the applications that either plan names.
    pub(super) fn update_applications(&self, slot: PluginSlot, old: &Plan, new: &Plan) {
        for (id, _) in Iterator::chain(old.windows(), new.windows())
            .filter(|&(id, _)| old.window(id) != new.window(id))
        {
            self.membership
                .application(id)
                .inspect(|application| application.set_window(slot, new.window(id)));
        }
        if slot != PluginSlot::Placement {
            return;
        }

        // An alarm goes off only once, so each plan sets all of its own.
        let alarm = |id| new.grant(id)?.alarm;
        let dropped = old
            .grants()
            .iter()
            .filter(|(id, grant)| grant.alarm.is_some() && alarm(*id).is_none());
        for &(id, _) in Iterator::chain(
            dropped,
            new.grants()
                .iter()
                .filter(|(_, grant)| grant.alarm.is_some()),
        ) {
            self.membership
                .application(id)
                .inspect(|application| application.load.set_alarm(alarm(id)));
        }
        self.sources.tasks.default_alarm.set(new.default_alarm());

        if old.gates_beacons() && !new.gates_beacons() {
            self.sources.clients.wake_all_gated();
        }
    }

    /// Enforces the threads whose mask or priority differs, and wakes those that are admitted.
    /// Returns false if it has left out sleepers.
    pub(super) fn enforce_changes(
        self: &Arc<Self>,
        old: &Plan,
        new: &Plan,
        keeper: &ViewKeeper,
        view: &View,
    ) -> bool {
        let mut enforce =
            |id: ThreadId| _ = keeper.thread(id).inspect(|thread| self.enforce(thread));
        for_each_change(
            old.placements(),
            new.placements(),
            |cpus| Some(cpus),
            &mut enforce,
        );
        for_each_change(
            old.thread_priorities(),
            new.thread_priorities(),
            |attr| Some(attr),
            &mut enforce,
        );

        let (mut budget, mut is_whole) = (MAX_SLEEPERS, true);
        let mut enforce_all = |id| {
            let Some(app) = view.application(id) else {
                return;
            };
            let rest = budget.checked_sub(app.sleepers);
            (budget, is_whole) = (rest.unwrap_or(budget), is_whole && rest.is_some());
            let threads = if rest.is_some() {
                &app.threads
            } else {
                app.awake_threads()
            };
            threads.iter().for_each(|thread| enforce(thread.id));
        };
        for_each_change(
            old.grants(),
            new.grants(),
            |grant: &Grant| grant.confined.then_some(&grant.cpus),
            &mut enforce_all,
        );
        for_each_change(
            old.priorities(),
            new.priorities(),
            |attr| Some(attr),
            &mut enforce_all,
        );

        let mut wake = |id| {
            _ = keeper
                .thread(id)
                .inspect(|thread| self.sources.clients.wake_gated(thread.task().process()))
        };
        for_each_change(
            old.admissions(),
            new.admissions(),
            |serial| Some(serial),
            &mut wake,
        );
        is_whole
    }
}
