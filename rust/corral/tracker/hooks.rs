// SPDX-License-Identifier: GPL-2.0

//! What each hook does. Nearly all leave after one hash lookup if the task is not tracked.

use super::{now_ns, Seat, ThreadEntry, Tracker, COUNTING, OWNS_MEMORY};
use crate::{counters::Counter, world::RESCTRL};
use corral_policy::{Cpu, CpuSet, EventKind, Subscriptions};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, rcu, ArcBorrow},
    task::Task,
};
use kernel_ext::{
    affinity::{self, Change},
    cpu::{self, CpuBits},
    reader::Reader,
    sched_hooks::{Observer, CLONE_INTO_CGROUP, CLONE_THREAD},
    task::TaskExt,
};

impl Tracker {
    #[inline]
    fn if_tracked(&self, task: &Task, work: impl FnOnce(ArcBorrow<'_, ThreadEntry>)) {
        let rcu = rcu::read_lock();
        if let Some(thread) = self.threads.get(task, &rcu) {
            work(thread);
        }
    }

    /// Whether `task` has a record that carries a pid rule.
    pub(crate) fn is_marked(&self, task: &Task) -> bool {
        let thread = self.threads.find(task);
        thread.is_some_and(|it| it.state.lock().marks.iter().any(Option::is_some))
    }

    fn hand_down(&self, parent: &ThreadEntry, child: &ThreadEntry, clone_flags: u64) {
        let (account, marks, affinity) = {
            let state = parent.state.lock();
            // The review that follows every fork has the last word on the application.
            let account = state.account.as_ref().filter(|account| {
                clone_flags & CLONE_INTO_CGROUP == 0
                    && (clone_flags & CLONE_THREAD != 0 || account.keeps_children)
            });
            // Counted while the parent's lock keeps the counts above zero.
            account.inspect(|account| _ = account.join());
            for rule in state.marks.iter().flatten() {
                rule.carriers.add(1, Relaxed);
            }
            (account.cloned(), state.marks.clone(), state.affinity.get())
        };
        let mut state = child.state.lock();
        state.marks = marks;
        if !parent.has_placed_child(clone_flags) {
            state.affinity.update(|it| it.inherit(&affinity));
        }
        child.runnable.set(true, (&rcu::read_lock()).into());
        if let Some(account) = account {
            self.enter(child, &mut state, account, false);
        }
    }

    /// Without a record nothing could be undone later, so it is undone now. That does not sleep,
    /// since the child is on no run queue.
    fn abandon(&self, parent: &ThreadEntry, child: &Task, clone_flags: u64) {
        self.counters.bump(Counter::UntrackedForks);
        let state = parent.state.lock();
        if state.marks.iter().any(Option::is_some) && !self.foundlings.leave(child, &state.marks) {
            self.counters.bump(Counter::LostRules);
        }
        let inherited = state.affinity.get();
        drop(state);
        if inherited.is_touched() && !parent.has_placed_child(clone_flags) {
            let (from, own) = (affinity::get(child).allowed, inherited.own());
            match affinity::set(child, &own.0) {
                Ok(()) => crate::trace::migration(child, None, &from, own, true),
                Err(_) => self.counters.bump(Counter::FailedPlacements),
            }
        }
        self.request_scan();
    }
}

impl Observer for Tracker {
    fn forking(&self, child: usize) {
        self.if_tracked(current!(), |parent| parent.begin_fork(parent.task(), child));
    }

    fn discarding(&self, task: usize) {
        self.if_tracked(current!(), |parent| parent.abort_fork_of(task));
    }

    fn forked(&self, child: &Task, clone_flags: u64) {
        if self.foundlings.any() && !self.is_marked(current!()) {
            if let Some(had_room) = self.foundlings.leave_child_of(current!(), child) {
                self.counters.add(Counter::LostRules, u64::from(!had_room));
                self.request_scan();
            }
        }
        if let Some(parent) = self.threads.find(current!()) {
            match self.track(child) {
                Ok(child) => self.hand_down(&parent, &child, clone_flags),
                Err(_) => self.abandon(&parent, child, clone_flags),
            }
            parent.end_fork();
        } else if self.claims_strangers.load(Relaxed)
            && !child.is_kernel_thread()
            && (clone_flags & CLONE_INTO_CGROUP != 0 || current!().is_kernel_thread())
        {
            self.request_scan();
        }
        self.if_tracked(child, |child| {
            child.state.lock().announced = true;
            self.request_chore(child);
        });
    }

    fn executed(&self, task: &Task, took_leaders_pid: bool) {
        // A scan goes by pid, so it may have just missed this task.
        if took_leaders_pid && self.claims_strangers.load(Relaxed) {
            self.request_scan();
        }
        self.if_tracked(task, |thread| {
            let state = thread.state.lock();
            self.emit(&thread, &state, EventKind::Exec);
            if took_leaders_pid || !state.slots.is_empty() {
                self.request_review(thread);
            }
        });
    }

    fn exiting(&self, task: &Task) {
        self.if_tracked(task, |thread| {
            self.note_exit(&thread);
            self.request_chore(thread);
        });
    }

    fn cgroup_changed(&self) {
        if self.claims_strangers.load(Relaxed) {
            self.request_scan();
        }
    }

    fn affinity_changing(&self, task: &Task, change: &Change<'_>) {
        if change.comes_from_set(self.own_mask.load(Relaxed)) {
            self.own_mask_seen.store(true, Relaxed);
            return;
        }
        if task.is_unborn() && !task.is_kernel_thread() {
            if change.copies_caller() {
                return self.if_tracked(task, |child| {
                    let mut state = child.state.lock();
                    if !state.announced {
                        state.affinity.update(|it| it.recopy(change));
                    }
                });
            }
            // The fork hook is yet to run, and must not give this child its parent's mask.
            self.if_tracked(current!(), |parent| parent.note_placed_child());
            if self.track(task).is_err() {
                self.counters.bump(Counter::FailedAllocations);
            }
        }
        self.if_tracked(task, |thread| {
            let active = CpuSet(cpu::active());
            let mut state = thread.state.lock();
            state.affinity.update(|it| it.record(change, &active));
            if state.affinity.is_imposed() {
                state.change_in_flight = true;
                self.request_review(thread);
            }
        });
    }

    fn affinity_of(&self, task: &Task) -> CpuBits {
        self.own_affinity(task).0
    }

    fn policy_changed(&self, task: &Task) {
        // Real-time threads are not placed, so this one may have to get or lose its placement.
        self.if_tracked(task, |thread| self.request_review(thread));
    }

    #[inline]
    fn woken(&self, task: &Task, reader: Reader<'_>) {
        if let Some(thread) = self.threads.get(task, reader) {
            self.set_runnable(&thread, true, reader);
        }
    }

    fn migrating(&self, task: &Task, cpu: u32) {
        self.if_tracked(task, |thread| {
            let mut state = thread.state.lock();
            state.destination = Some(cpu);
            if !state.slots.is_empty() {
                state.slots.set_core_type(self.core_type(cpu));
            }
            if let (Some(from), Some(to)) = (Cpu::new(task.cpu()), Cpu::new(cpu)) {
                if from != to {
                    self.emit(&thread, &state, EventKind::Migrate { from, to });
                }
            }
        });
    }

    #[inline]
    fn switching(&self, previous: &Task, next: &Task, blocks: bool, reader: Reader<'_>) {
        let previous = self.threads.get(previous, reader);
        if self.subscribers.any(COUNTING.and(OWNS_MEMORY)) {
            let next = self.threads.get(next, reader);
            match (previous.as_deref(), next.as_deref()) {
                (None, None) => self.dissociate(),
                (previous, next) => self.switch_with_meters(previous, next, blocks, reader),
            }
        } else if let Some(previous) = previous.filter(|_| blocks) {
            self.set_runnable(&previous, false, reader);
        }
    }

    fn mounting(&self, name: &CStr) {
        if name == RESCTRL {
            self.ports.yield_to_resctrl();
            self.subscribers.notify_reconfigured();
        }
    }

    fn tick(&self) {
        let rcu = rcu::read_lock();
        let thread = self.threads.get(current!(), &rcu);
        self.meter_tick(thread.as_deref());
        let seats = self.subscribers.seats(Subscriptions::ACTIVITY);
        let Some(thread) = thread else {
            return self.unmanaged.sample(current!(), seats);
        };
        // A thread that was adopted on its way to sleep may have stayed awake after all.
        self.set_runnable(&thread, true, Reader::from(&rcu));
        let state = thread.state.lock();
        if let Some(cpu) = Cpu::new(thread.task().cpu()) {
            self.emit(&thread, &state, EventKind::Tick { cpu });
        }
        let Some(account) = &state.account else {
            return self.unmanaged.sample(current!(), seats);
        };
        if account.sample(now_ns(), seats) {
            let doorbell = self.subscribers.doorbell(Seat::Placement);
            doorbell.ring(Subscriptions::ACTIVITY.0);
        }
    }
}
