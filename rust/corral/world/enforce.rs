// SPDX-License-Identifier: GPL-2.0

//! Applies the plan to threads, within the limits that users have set.

use super::World;
use crate::{
    counters::Counter,
    trace,
    tracker::{Limits, Seat, ThreadEntry},
};
use corral_policy::{Cpu, CpuSet, Plan};
use kernel_ext::{affinity, cpu, kthread::cond_resched, task::TaskExt};

/// After this many races in a row, the review that the racing change asked for takes over.
const ATTEMPTS: usize = 4;

impl World {
    /// Puts `plan` in force for `seat`. The empty plan undoes everything.
    pub(super) fn enforce_plan(&mut self, seat: Seat, plan: Plan) {
        let has_gates = plan.gates_beacons() || self.has_gates;
        if seat == Seat::Placement {
            self.has_gates = plan.gates_beacons();
        }
        self.tenures.0[seat as usize].plan = plan;
        // Before the windows, so that a sample with a new tag has only the new masks in it.
        if self.tenures.0[seat as usize].owns_memory || self.enclaves.are_wanted() {
            self.partition();
        }
        let places = seat == Seat::Placement;
        for (&id, application) in self.applications.by_id.iter().filter(|_| places) {
            let grant = self.tenures.placement().grant(id);
            (application.account).set_alarm(grant.and_then(|grant| grant.alarm));
        }
        // Workers can then stop meanwhile. One that sleeps is quick to move, and crowds nobody.
        if places {
            self.lower_targets();
        }
        let (tracker, active) = (self.tracker.clone(), CpuSet(cpu::active()));
        for thread in tracker.threads.iter() {
            if !thread.state.lock().is_premature(thread.task()) {
                if places {
                    self.enforce(&thread, &active);
                    if has_gates {
                        self.set_gate(&thread);
                    }
                }
                self.set_windows(&thread);
            }
            cond_resched();
        }
        if places {
            self.publish_targets();
        }
    }

    fn limits(&self) -> Limits {
        let active = CpuSet(cpu::active());
        let usable = self.machine.usable & active;
        Limits { active, usable }
    }

    pub(super) fn enforce(&mut self, thread: &ThreadEntry, active: &CpuSet) {
        for _ in 0..ATTEMPTS {
            match self.place(thread, active) {
                Some(true) => return,
                Some(false) => self.tracker.counters.bump(Counter::RacedPlacements),
                None => {
                    self.tracker.counters.bump(Counter::FailedPlacements);
                    return self.try_again_later();
                }
            }
        }
    }

    /// Returns whether nobody else changed the mask meanwhile, or `None` if the kernel refused.
    fn place(&mut self, thread: &ThreadEntry, active: &CpuSet) -> Option<bool> {
        let (task, counters) = (thread.task(), &self.tracker.counters);
        let placement = {
            let state = thread.state.lock();
            let is_placeable = task.is_movable() && !task.is_exiting();
            let account = state.account.as_ref().filter(|_| is_placeable);
            let placement =
                account.and_then(|it| self.tenures.placement().placement(it.id, thread.id));
            let at_rest = !state.affinity.is_imposed() && state.affinity.own().overlaps(active);
            if placement.is_none() && at_rest {
                return Some(true);
            }
            placement
        };

        let masks = affinity::get(task);
        let limits = self.limits();
        let mut step =
            (thread.state.lock().affinity).update(|it| it.begin(&masks, placement, &limits));
        if step.missed {
            counters.bump(Counter::EmptyPlacements);
        }
        if step.stranded {
            counters.bump(Counter::HotplugRescues);
            let requested = thread.state.lock().affinity.requested();
            if requested.is_some_and(|it| affinity::reinstate_requested(task, &it.0).is_err()) {
                counters.bump(Counter::FailedAllocations);
                step.is_partial = true;
            }
        }
        let busy_on = Cpu::new(task.cpu()).filter(|_| task.is_runnable());
        let succeeded =
            (step.write.as_ref()).is_none_or(|it| self.tracker.impose(task, it).is_ok());
        let undisturbed =
            (thread.state.lock().affinity).update(|it| it.finish(&step, &masks, succeeded));
        if let Some(to) = step.write.as_ref().filter(|_| succeeded) {
            trace::placement(thread, &masks.allowed, to);
            if let Some(from) = busy_on.filter(|&cpu| !to.contains(cpu)) {
                self.count_move(thread, from);
            }
        }
        (succeeded && !step.is_partial).then_some(undisturbed)
    }

    fn count_move(&mut self, thread: &ThreadEntry, from: Cpu) {
        let id = thread.application();
        if let Some(application) = id.and_then(|id| self.applications.by_id.get_mut(&id)) {
            application.moves.add(from.number(), thread.task().cpu());
        }
    }
}
