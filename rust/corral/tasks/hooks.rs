// SPDX-License-Identifier: GPL-2.0

//! What each hook does. Nearly all leave after one hash lookup if the task is not tracked.

use super::{PidRules, Priority, Tasks, ThreadEntry};
use crate::{counters::Counter, slot::PluginSlot, time::now_ns};
use corral_policy::{Cpu, CpuSet, EventKind, Subscriptions};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, rcu, ArcBorrow},
    task::Task,
};
use kernel_ext::{
    affinity::Change,
    cpu::{self, CpuBits},
    rcu_token::RcuReadToken,
    sched_hooks::{Observer, CLONE_INTO_CGROUP},
    task::TaskExt,
};

impl Tasks {
    #[inline]
    fn if_tracked(&self, task: &Task, work: impl FnOnce(ArcBorrow<'_, ThreadEntry>)) {
        let rcu = rcu::read_lock();
        if let Some(thread) = self.threads.get(task, &rcu) {
            work(thread);
        }
    }

    /// Has the process of `task` checked against the rules, if any can claim an untracked task.
    fn check_process(&self, task: &Task) {
        if self.has_global_rules.load(Relaxed) && !task.is_kernel_thread() {
            self.add_pending(task, &PidRules::default());
        }
    }

    /// Someone is setting the mask of `child` before the fork hook has seen it. That hook must not
    /// take the mask for a copy of the parent's, so the change needs a record to go into.
    fn prepare_for_change(&self, child: &Task) {
        let rcu = rcu::read_lock();
        let caller = self.threads.get(current!(), &rcu);
        let is_forking = caller.is_some_and(|caller| caller.fork.note_placed(child));
        if is_forking || self.threads.get(child, &rcu).is_some() {
            return;
        }
        let spare = self.spare_records.lock().pop();
        match spare {
            Some(memory) => self.request_review_soon(self.insert(child, memory).as_arc_borrow()),
            None => self.deferred.counters.bump(Counter::FailedAllocations),
        }
    }
}

impl Observer for Tasks {
    fn forking(&self, child: usize) {
        self.if_tracked(current!(), |parent| parent.fork.begin(parent.task(), child));
    }

    fn discarding(&self, task: usize) {
        self.if_tracked(current!(), |parent| parent.fork.abort(task));
    }

    fn forked(&self, child: &Task, clone_flags: u64) {
        // First, since a parent is tracked before it stops being pending.
        self.inherit_pending(current!(), child);
        if let Some(parent) = self.threads.find(current!()) {
            self.finish_fork(&parent, child, clone_flags);
        } else if clone_flags & CLONE_INTO_CGROUP != 0 || current!().is_kernel_thread() {
            self.check_process(child);
        }
        self.if_tracked(child, |child| {
            child.state.lock().announced = true;
            self.request_review_soon(child);
        });
    }

    fn executed(&self, task: &Task, took_leaders_pid: bool) {
        // A scan goes by pid, so it may have just missed this task.
        if took_leaders_pid {
            self.check_process(task);
        }
        self.if_tracked(task, |thread| {
            self.emit(&thread, &mut thread.state.lock(), EventKind::Exec);
            // The pages of its process are no longer its own.
            self.request_review_soon(thread);
        });
    }

    fn exiting(&self, task: &Task) {
        self.if_tracked(task, |thread| {
            self.note_exit(&thread);
            self.note_change(thread);
            self.request_review_soon(thread);
        });
    }

    fn cgroup_changed(&self, task: &Task, whole_process: bool) {
        let thread = self.threads.find(task);
        if let Some(thread) = &thread {
            self.note_change(thread.as_arc_borrow());
        }
        match thread {
            Some(thread) if !whole_process => self.request_review(thread.as_arc_borrow()),
            _ => self.check_process(task),
        }
    }

    fn affinity_changing(&self, task: &Task, change: &Change<'_>) {
        if change.comes_from_set(self.test_mask.load(Relaxed)) {
            return self.test_mask.store(0, Relaxed);
        }
        let is_unborn = task.is_unborn() && !task.is_kernel_thread();
        let is_copy = is_unborn && change.copies_caller();
        if is_unborn && !is_copy {
            self.prepare_for_change(task);
        }
        self.if_tracked(task, |thread| {
            let active = CpuSet(cpu::active());
            let mut state = thread.state.lock();
            if is_copy {
                if !state.announced {
                    state.affinity.update(|own| own.recopy(change));
                }
            } else if !change.comes_from_set(state.mask_in_flight) {
                state.affinity.update(|own| own.record(change, &active));
                state.change_in_flight = true;
                self.note_change(thread);
                if state.affinity.is_imposed() {
                    self.request_review(thread);
                } else {
                    self.request_review_soon(thread);
                }
            }
        });
    }

    fn affinity_of(&self, task: &Task) -> CpuBits {
        self.own_affinity(task).0
    }

    fn policy_changed(&self, task: &Task) {
        self.if_tracked(task, |thread| {
            let is_ours = |priority: Priority| priority.is_written_by(current!());
            if thread.state.lock().priority.is_some_and(is_ours) {
                return;
            }
            thread.observe_priority(task, Priority::observe_user);
            self.note_change(thread);
            // Real-time threads are not placed, so this one may also gain or lose its placement.
            self.request_review(thread);
        });
    }

    fn nice_changing(&self, task: &Task, nice: i8) {
        self.if_tracked(task, |thread| {
            let mut state = thread.state.lock();
            if let Some(priority) = &mut state.priority {
                if priority.is_written_by(current!()) {
                    return;
                }
                priority.own.nice = nice;
                state.change_in_flight = true;
                self.request_review(thread);
            }
            self.note_change(thread);
        });
    }

    #[inline]
    fn woken(&self, task: &Task, rcu: RcuReadToken<'_>) {
        if let Some(thread) = self.threads.get(task, rcu) {
            self.set_runnable(thread, true, rcu);
        }
    }

    #[inline]
    fn switching(&self, previous: &Task, _next: &Task, blocks: bool, rcu: RcuReadToken<'_>) {
        if blocks {
            if let Some(thread) = self.threads.get(previous, rcu) {
                self.set_runnable(thread, false, rcu);
            }
        }
    }

    fn migrating(&self, task: &Task, cpu: u32) {
        self.if_tracked(task, |thread| {
            let mut state = thread.state.lock();
            state.destination = Some(cpu);
            if !state.slots.is_empty() && !task.is_exiting() {
                state.slots.set_core_type(self.core_type(cpu));
            }
            if let (Some(from), Some(to)) = (Cpu::new(task.cpu()), Cpu::new(cpu)) {
                if from != to {
                    self.emit(&thread, &mut state, EventKind::Migrate { from, to });
                }
            }
        });
    }

    fn tick(&self) {
        let rcu = rcu::read_lock();
        let slots = self.subscribers.slots(Subscriptions::ACTIVITY);
        let Some(thread) = self.threads.get(current!(), &rcu) else {
            return self.unmanaged.sample(current!(), slots);
        };
        // A thread that was adopted on its way to sleep may have stayed awake after all.
        self.set_runnable(thread, true, RcuReadToken::from(&rcu));
        let mut state = thread.state.lock();
        if let Some(cpu) = Cpu::new(thread.task().cpu()) {
            self.emit(&thread, &mut state, EventKind::Tick { cpu });
        }
        let Some(application) = &state.application else {
            return self.unmanaged.sample(current!(), slots);
        };
        let load = &application.load;
        if load.sample(now_ns(), slots, &self.default_alarm) {
            let doorbell = self.subscribers.doorbell(PluginSlot::Placement);
            doorbell.ring(Subscriptions::ACTIVITY.0);
        }
    }
}
