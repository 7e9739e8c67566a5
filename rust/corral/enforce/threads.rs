// SPDX-License-Identifier: GPL-2.0

//! Gives one thread the mask and the priority of the current plan, within the limits that its user
//! has set. No lock is held while the task is changed.

use super::Enforcer;
use crate::{
    counters::Counter,
    deferred::RETRY,
    tasks::{Affinity, Limits, Priority, Step, ThreadEntry},
    trace,
};
use corral_policy::{ApplicationId, Cpu, CpuSet, SchedAttr};
use kernel::{prelude::*, sync::Arc};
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
    /// Brings `thread` in line with the plan, here or in a worker.
    pub(crate) fn enforce(self: &Arc<Self>, thread: &Arc<ThreadEntry>) {
        // The review that follows its fork does that for a child.
        if thread.state.lock().is_premature(thread.task()) || !thread.begin_update() {
            return;
        }
        if !self.update(thread, false) {
            let (this, moving) = (self.clone(), thread.clone());
            let migrate = move |start_ns| {
                this.update(&moving, true);
                this.migrations.finish(start_ns);
            };
            // Undoing must work without memory too.
            if self.migrations.spawn(migrate).is_err() {
                self.update(thread, true);
            }
        }
    }

    /// Does the update that the caller has begun. Returns false if that is not over, because it
    /// might wait for the task and the caller `may_wait` not.
    fn update(&self, thread: &Arc<ThreadEntry>, may_wait: bool) -> bool {
        let counters = &self.sources.tasks.deferred.counters;
        loop {
            let state = thread.state.lock();
            let application = state
                .application_id()
                .filter(|_| !thread.task().is_exiting());
            drop(state);
            let mut has_failed = self.set_priority(thread, application).is_err();
            for _ in 0..ATTEMPTS {
                match self.place(thread, application, may_wait) {
                    Placed::Raced => {
                        counters.bump(Counter::RacedPlacements);
                        continue;
                    }
                    Placed::WouldWait => return false,
                    Placed::Failed => has_failed = true,
                    Placed::Done => {}
                }
                break;
            }
            if has_failed {
                counters.bump(Counter::FailedPlacements);
                self.sources.tasks.deferred.housekeeper.request(RETRY);
            }
            if thread.end_update() {
                self.membership.forget_if_done(thread);
                return true;
            }
        }
    }

    #[inline(never)]
    fn set_priority(&self, thread: &ThreadEntry, application: Option<ApplicationId>) -> Result {
        let planned = self
            .placement
            .with(|plan| Some(plan.as_ref()?.priority(application?, thread.id)));
        let (task, planned) = (thread.task(), planned.unwrap_or(SchedAttr::NONE));
        if planned == SchedAttr::NONE
            && !thread
                .state
                .lock()
                .priority
                .is_some_and(|priority| priority.is_imposed)
        {
            return Ok(());
        }
        let actual = Attributes::of(task);
        let wanted = thread
            .state
            .lock()
            .priority
            .get_or_insert(Priority::new(actual))
            .begin(&actual, &planned, current!());
        let result = actual.change(task, &wanted);
        let actual = Attributes::of(task);
        if let Some(priority) = &mut thread.state.lock().priority {
            priority.finish(&actual, &wanted, result.is_ok());
        }
        result
    }

    #[inline(never)]
    fn place(
        &self,
        thread: &Arc<ThreadEntry>,
        application: Option<ApplicationId>,
        may_wait: bool,
    ) -> Placed {
        let (task, tasks) = (thread.task(), &self.sources.tasks);
        let application = application.filter(|_| task.is_movable());
        let placement = self
            .placement
            .with(|plan| plan.as_ref()?.placement(application?, thread.id).copied());
        if placement.is_none()
            && thread
                .state
                .lock()
                .affinity
                .is_at_rest(&CpuSet(cpu::active()))
        {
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
        if step.stranded {
            step.is_partial = self.reinstate_request(thread).is_err();
        }
        let busy_on = Cpu::new(task.cpu()).filter(|_| task.is_runnable());
        let succeeded = step
            .write
            .as_ref()
            .is_none_or(|cpus| thread.impose(task, cpus).is_ok());
        let undisturbed = thread
            .state
            .lock()
            .affinity
            .update(|own| own.finish(&step, &masks, succeeded));
        if let (Some(to), true) = (&step.write, succeeded) {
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
        if !may_wait
            && step
                .write
                .as_ref()
                .is_some_and(|cpus| affinity::may_wait_for(thread.task(), &cpus.0))
        {
            return None;
        }
        state.affinity.set(&own);
        Some(step)
    }

    /// Linux has forgotten what the user asked for, because the last CPU of our mask went offline.
    #[inline(never)]
    fn reinstate_request(&self, thread: &ThreadEntry) -> Result {
        let counters = &self.sources.tasks.deferred.counters;
        counters.bump(Counter::HotplugRescues);
        let Some(requested) = thread.state.lock().affinity.requested() else {
            return Ok(());
        };
        affinity::reinstate_requested(thread.task(), &requested.0)
            .inspect_err(|_| counters.bump(Counter::FailedAllocations))
    }
}

/// Corral has changed the mask of `thread`, which was runnable on `busy_on` if that is set.
#[inline(never)]
fn report_move(thread: &ThreadEntry, from: &Masks, to: &CpuSet, busy_on: Option<Cpu>) {
    let state = thread.state.lock();
    let (application, restored) = (state.application.clone(), state.affinity.own() == *to);
    drop(state);
    trace::migration(
        thread.task(),
        application.as_ref().map(|application| application.id),
        &from.allowed,
        to,
        restored,
    );
    if let (Some(application), Some(cpu)) = (application, busy_on.filter(|&cpu| !to.contains(cpu)))
    {
        application.count_move(cpu.number(), thread.task().cpu());
    }
}
