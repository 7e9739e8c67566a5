// SPDX-License-Identifier: GPL-2.0

//! Finds the applications and threads for which a plan differs from the one before it.

use super::{Enforcer, DECISION_TIMEOUT_NS};
use crate::{slot::PluginSlot, view::ViewKeeper};
use corral_policy::{ApplicationId, CpuSet, Grant, Lenders, Plan, Thread, ThreadId, View};
use kernel::sync::{atomic::Relaxed, Arc};
use kernel_ext::{kthread::reschedule, task::TaskExt};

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

/// Whether the thread target of the application `id` rises from the first plan to the second.
fn grows(plans: [&Plan; 2], id: ApplicationId) -> bool {
    let [old, new] = plans.map(|plan| plan.grant(id)?.thread_target);
    old.is_some() && old < new
}

/// A thread of an application whose part of the plan has changed.
struct Affected<'a> {
    thread: &'a Thread,
    /// It sleeps, and a rise of the thread target may wake it.
    is_awaited: bool,
    /// More than its mask has changed.
    has_new_priority: bool,
}

/// Visits the threads of each application whose mask, priority or precedence differs. Returns false
/// if it has left out sleepers.
fn for_each_affected(plans: [&Plan; 2], view: &View, visit: &mut dyn FnMut(Affected<'_>)) -> bool {
    let (mut budget, mut is_whole) = (MAX_SLEEPERS, true);
    let mut visit_all = |id, has_new_priority| {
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
        let grows = grows(plans, id);
        for thread in threads {
            visit(Affected {
                thread,
                is_awaited: grows && !thread.runnable,
                has_new_priority,
            });
        }
    };
    for_each_change(plans, Plan::grants, imposed, &mut |id| {
        let [old, new] = plans.map(|plan| plan.yields_to(id));
        visit_all(id, old != new);
    });
    for_each_change(plans, Plan::priorities, Some, &mut |id| visit_all(id, true));
    is_whole
}

/// Whether [`Enforcer::enforce_changes`] leaves out sleepers that the change concerns.
pub(super) fn skips_sleepers(plans: [&Plan; 2], view: &View) -> bool {
    !for_each_affected(plans, view, &mut |_| ())
}

/// The applications for which `plan` sets an alarm.
fn with_alarms(plan: &Plan) -> impl Iterator<Item = ApplicationId> + '_ {
    let grants = plan.grants().iter();
    grants.filter_map(|(id, grant)| grant.alarm.is_some().then_some(*id))
}

/// Visits the threads that are to be resumed or suspended. A signal may have woken one that was
/// suspended before.
fn for_each_suspension(
    [old, new]: [&Plan; 2],
    keeper: &ViewKeeper,
    visit: &mut dyn FnMut(ThreadId),
) {
    let runs = |id| {
        keeper
            .thread(id)
            .is_some_and(|thread| thread.task().is_runnable())
    };
    let resumed = old.suspensions().iter().filter(|&&id| !new.suspends(id));
    let suspended = new.suspensions().iter();
    let suspended = suspended.filter(|&&id| !old.suspends(id) || runs(id));
    resumed.chain(suspended).copied().for_each(visit);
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

    /// Enforces the threads for which the plans differ, and wakes those that are admitted.
    ///
    /// A core changes hands soonest in this order:
    ///
    /// 1. The threads that run on a CPU which their application loses begin to move.
    /// 2. The waiting threads of the applications whose thread target rises get their masks.
    /// 3. All others get theirs. As soon as the moves are over, those applications are told their
    ///    targets, so that the threads which they wake find the new CPUs idle.
    pub(super) fn enforce_changes(
        self: &Arc<Self>,
        plans: [&Plan; 2],
        keeper: &ViewKeeper,
        view: &View,
    ) {
        let mut enforce = |id: ThreadId| {
            if let Some(thread) = keeper.thread(id) {
                self.enforce(thread);
            }
        };
        for_each_change(plans, Plan::placements, Some, &mut enforce);
        for_each_change(plans, Plan::thread_priorities, Some, &mut enforce);
        for_each_change(plans, Plan::precedences, Some, &mut enforce);
        for_each_suspension(plans, keeper, &mut enforce);

        for_each_change(plans, Plan::grants, imposed, &mut |id| {
            let (Some(app), Some(grant)) = (view.application(id), plans[1].grant(id)) else {
                return;
            };
            let must_leave = |thread: &&Thread| {
                grant.confined && thread.runnable && !grant.cpus.contains(thread.cpu)
            };
            let leaving = app.awake_threads().iter().filter(must_leave);
            for thread in leaving.filter_map(|thread| keeper.thread(thread.id)) {
                self.enforce_affinity(thread);
            }
        });

        let update = |affected: Affected<'_>| match keeper.thread(affected.thread.id) {
            Some(thread) if affected.has_new_priority => self.enforce(thread),
            Some(thread) => self.enforce_affinity(thread),
            None => {}
        };
        for_each_affected(plans, view, &mut |affected| {
            if affected.is_awaited {
                update(affected);
            }
        });
        let mut is_told = false;
        for_each_affected(plans, view, &mut |affected| {
            if !is_told && self.migrations.are_over(DECISION_TIMEOUT_NS) {
                self.reply_to_growing(plans);
                is_told = true;
            }
            if !affected.is_awaited {
                update(affected);
            }
        });

        for_each_change(plans, Plan::admissions, Some, &mut |id| {
            if let Some(thread) = keeper.thread(id) {
                self.sources.clients.wake_gated(thread.task().process());
            }
        });
    }

    fn reply_to_growing(&self, plans: [&Plan; 2]) {
        let ids = plans[1].grants().iter().map(|&(id, _)| id);
        for id in ids.filter(|&id| grows(plans, id)) {
            self.with_placement(|plan| self.sources.clients.reply_to_application(id, plan));
            reschedule();
        }
    }
}
