// SPDX-License-Identifier: GPL-2.0

//! Gives one thread the mask, the priority, the precedence and the suspension of the current plan,
//! within the limits that its user has set. No lock is held while the task is changed.

use super::Enforcer;
use crate::{
    counters::Counter,
    deferred::RETRY,
    tasks::{Affinity, Aspect, Limits, Precedence, Priority, Step, ThreadEntry},
    trace,
};
use corral_policy::{ApplicationId, Cpu, CpuSet, Plan, SchedAttr};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};
use kernel_ext::{
    affinity::{self, Masks},
    cpu,
    sched_attr::Attributes,
    task::TaskExt,
};

/// After this many races in a row, the review that the racing change asked for takes over.
const ATTEMPTS: usize = 4;

/// How one attempt to set a mask has ended.
enum Placed {
    Done,
    /// Someone else changed the mask meanwhile.
    Raced,
    Failed,
    /// Nothing was done, because it might have waited for the task.
    WouldWait,
}

impl Enforcer {
    /// Brings `thread` in line with the plan, here or in another thread.
    pub(crate) fn enforce(self: &Arc<Self>, thread: &Arc<ThreadEntry>) {
        // The review that follows its fork does that for a child.
        if thread.state.lock().is_premature(thread.task()) {
            return;
        }
        let mut is_due = thread.begin_update(Aspect::Priority);
        while is_due {
            if self.set_priority(thread).is_err() {
                self.count_failure();
            }
            if (self.set_precedence(thread).and(self.set_suspended(thread))).is_err() {
                self.deferred().out_of_memory();
            }
            is_due = !thread.end_update(Aspect::Priority);
        }
        self.enforce_affinity(thread);
    }

    /// As [`Enforcer::enforce`], for its mask alone.
    pub(super) fn enforce_affinity(self: &Arc<Self>, thread: &Arc<ThreadEntry>) {
        if thread.state.lock().is_premature(thread.task()) {
            return;
        }
        if thread.begin_update(Aspect::Affinity) && !self.update(thread, false) {
            // Undoing must work without memory too.
            if self.migrations.spawn(self, thread).is_err() {
                self.update(thread, true);
            }
        }
    }

    fn count_failure(&self) {
        self.deferred().counters.bump(Counter::FailedPlacements);
        self.deferred().housekeeper.request(RETRY);
    }

    /// Does the update of the affinity that the caller has begun. Returns false if that is not
    /// over, because it might wait for the task and `may_wait` forbids that.
    pub(super) fn update(&self, thread: &Arc<ThreadEntry>, may_wait: bool) -> bool {
        let counters = &self.deferred().counters;
        loop {
            for _ in 0..ATTEMPTS {
                match self.place(thread, may_wait) {
                    Placed::Raced => {
                        counters.bump(Counter::RacedPlacements);
                        continue;
                    }
                    Placed::WouldWait => return false,
                    Placed::Failed => self.count_failure(),
                    Placed::Done => {}
                }
                break;
            }
            if thread.end_update(Aspect::Affinity) {
                self.membership.forget_if_done(thread);
                return true;
            }
        }
    }

    fn set_precedence(&self, thread: &ThreadEntry) -> Result {
        let task = thread.task();
        let application = thread.application().filter(|_| !task.is_exiting());
        let precedence = application.as_ref().map_or(Precedence::Lender, |app| {
            let (yields_to, has_precedence) = self.placement.with(|plan| match plan {
                Some(plan) => (plan.yields_to(app.id), plan.has_precedence(thread.id)),
                None => (None, true),
            });
            match yields_to {
                Some(lenders) if task.is_movable() => Precedence::Yields(lenders),
                Some(_) => Precedence::Exempt,
                None if app.borrows.load(Relaxed) => Precedence::Undecided,
                None if has_precedence => Precedence::Lender,
                None => Precedence::Exempt,
            }
        });
        let tasks = &self.sources.tasks;
        tasks.set_precedence(thread, application.as_ref(), precedence)
    }

    fn set_suspended(&self, thread: &ThreadEntry) -> Result {
        let suspends = |plan: &Arc<Plan>| plan.suspends(thread.id);
        let is_suspended = (self.placement).with(|plan| plan.as_ref().is_some_and(suspends))
            && planned_application(thread).is_some()
            && thread.task().is_movable();
        self.sources.tasks.set_suspended(thread, is_suspended)
    }

    #[inline(never)]
    fn set_priority(&self, thread: &ThreadEntry) -> Result {
        let (task, application) = (thread.task(), planned_application(thread));
        let planned = self.placement.with(|plan| match (plan, application) {
            (Some(plan), Some(application)) => plan.priority(application, thread.id),
            _ => SchedAttr::NONE,
        });
        let is_imposed = |priority: Priority| priority.is_imposed;
        if planned == SchedAttr::NONE && !thread.state.lock().priority.is_some_and(is_imposed) {
            return Ok(());
        }
        let (actual, wanted) = Attributes::with(task, |actual| {
            let mut state = thread.state.lock();
            let priority = state.priority.get_or_insert(Priority::new(*actual));
            (*actual, priority.begin(actual, &planned, current!()))
        });
        let result = actual.change(task, &wanted);
        thread.observe_priority(task, |priority, actual| {
            priority.finish(actual, &wanted, result.is_ok())
        });
        result
    }

    #[inline(never)]
    fn place(&self, thread: &Arc<ThreadEntry>, may_wait: bool) -> Placed {
        let (task, tasks) = (thread.task(), &self.sources.tasks);
        let application = planned_application(thread).filter(|_| task.is_movable());
        let placement = self
            .placement
            .with(|plan| plan.as_ref()?.placement(application?, thread.id).copied());
        if placement.is_none() && is_at_rest(thread) {
            return Placed::Done;
        }

        let masks = affinity::get(task);
        let Some(mut step) = self.begin(thread, &masks, placement.as_ref(), may_wait) else {
            return Placed::WouldWait;
        };
        if step.missed {
            tasks.deferred.counters.bump(Counter::EmptyPlacements);
        }
        if step.has_new_own {
            tasks.note_change(thread.as_arc_borrow());
        }
        if step.is_rescue {
            tasks.deferred.counters.bump(Counter::HotplugRescues);
        }
        if step.stranded {
            step.is_partial = self.reinstate_request(thread).is_err();
        }
        let busy_on = Cpu::new(task.cpu()).filter(|_| task.is_runnable());
        let write = step.write.as_ref();
        let succeeded = write.is_none_or(|cpus| thread.impose(task, cpus).is_ok());
        let finish = |own: &mut Affinity| own.finish(&step, &masks, succeeded);
        let undisturbed = thread.state.lock().affinity.update(finish);
        if let (Some(to), true) = (write, succeeded) {
            report_move(thread, &masks, to, busy_on);
        }
        match (succeeded && !step.is_partial, undisturbed) {
            (false, _) => Placed::Failed,
            (true, false) => Placed::Raced,
            (true, true) => Placed::Done,
        }
    }

    /// Returns `None`, and changes nothing, if the step might wait and `may_wait` forbids that.
    #[inline(never)]
    fn begin(
        &self,
        thread: &ThreadEntry,
        masks: &Masks,
        placement: Option<&CpuSet>,
        may_wait: bool,
    ) -> Option<Step> {
        let active = CpuSet(cpu::active());
        let usable = self.sources.machine.usable() & active;
        let mut state = thread.state.lock();
        let mut own: Affinity = state.affinity.get();
        let step = own.begin(masks, placement, &Limits { active, usable });
        let would_wait = |cpus: &CpuSet| affinity::may_wait_for(thread.task(), &cpus.0);
        if !may_wait && step.write.as_ref().is_some_and(would_wait) {
            return None;
        }
        state.affinity.set(&own);
        Some(step)
    }

    /// Linux has forgotten what the user asked for, because the last CPU of our mask went offline.
    #[inline(never)]
    fn reinstate_request(&self, thread: &ThreadEntry) -> Result {
        let counters = &self.deferred().counters;
        let Some(requested) = thread.state.lock().affinity.requested() else {
            return Ok(());
        };
        affinity::reinstate_requested(thread.task(), &requested.0)
            .inspect_err(|_| counters.bump(Counter::FailedAllocations))
    }
}

fn is_at_rest(thread: &ThreadEntry) -> bool {
    let state = thread.state.lock();
    state.affinity.is_at_rest(&CpuSet(cpu::active()))
}

/// The application whose part of the plan holds for `thread`.
fn planned_application(thread: &ThreadEntry) -> Option<ApplicationId> {
    let application = thread.state.lock().application_id();
    application.filter(|_| !thread.task().is_exiting())
}

/// Corral has changed the mask of `thread`, which was runnable on `busy_on` if that is set.
#[inline(never)]
fn report_move(thread: &ThreadEntry, from: &Masks, to: &CpuSet, busy_on: Option<Cpu>) {
    let state = thread.state.lock();
    let (application, restored) = (state.application.clone(), state.affinity.own() == *to);
    drop(state);
    let id = application.as_ref().map(|application| application.id);
    trace::migration(thread.task(), id, &from.allowed, to, restored);
    let left = busy_on.filter(|&cpu| !to.contains(cpu));
    if let (Some(application), Some(cpu)) = (application, left) {
        application.count_move(cpu.number(), thread.task().cpu());
    }
}
