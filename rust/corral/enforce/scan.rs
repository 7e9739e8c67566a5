// SPDX-License-Identifier: GPL-2.0

//! Reviews the threads that a change concerns. Locks are taken for one thread at a time.

use super::Enforcer;
use crate::{
    counters::Counter,
    deferred::{SCAN, SOON},
    membership::{Assignment, Subtree},
    tasks::{PendingTask, PidRule, ThreadEntry},
};
use kernel::{
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed, rcu, Arc},
    task::Task,
};
use kernel_ext::{
    kthread::cond_resched,
    task::{self, TaskExt},
};

/// How often a scan looks again for tasks that were forked meanwhile, before it leaves that to the
/// housekeeper.
const ROUNDS: usize = 3;

/// How a pass over some tasks has ended, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    Settled,
    /// A task had other rules than it would have handed down, and may have forked just before.
    Changed,
    /// A task had no record, for want of memory. The housekeeper will scan again.
    Failed,
    /// A task was still being forked, or was missed.
    Incomplete,
}

impl Enforcer {
    /// Brings `thread` in line with the rules and the plan.
    fn review(self: &Arc<Self>, thread: &Arc<ThreadEntry>) {
        cond_resched();
        let tasks = &self.sources.tasks;
        if thread.state.lock().is_premature(thread.task()) {
            return tasks.request_review_soon(thread.as_arc_borrow());
        }
        self.membership.assign(thread);
        self.follow_assignment(thread);
    }

    fn follow_assignment(self: &Arc<Self>, thread: &Arc<ThreadEntry>) {
        let tasks = &self.sources.tasks;
        if self.sources.clients.link(thread) {
            self.update_replies();
        }
        let perf = &self.sources.hardware.perf;
        let is_runnable = thread.task().is_runnable();
        if perf.update_sampling(thread, is_runnable).is_err() {
            tasks.deferred.out_of_memory();
        }
        // A review can overtake the change that asked for it.
        let must_repeat = core::mem::take(&mut thread.state.lock().change_in_flight);
        // Even an exiting thread is restored: a zombie's mask can still be read, and a dead
        // leader's passes for its process's.
        self.enforce(thread);
        if must_repeat {
            tasks.request_review_soon(thread.as_arc_borrow());
        }
    }

    /// Reviews the threads that the hooks have queued, and the pending processes.
    pub(crate) fn review_queued(self: &Arc<Self>) {
        let tasks = &self.sources.tasks;
        tasks.drain_reviews(|thread| self.review(&thread));
        let mut index = 0;
        for _ in 0..tasks.pending.len() {
            let Some(PendingTask { task, serial, .. }) = tasks.pending.get(index) else {
                return;
            };
            // One pass is enough, since a fork meanwhile makes the process or its child pending.
            let pass = self.examine_process(&task);
            if pass == Pass::Incomplete {
                tasks.deferred.housekeeper.request(SOON);
            }
            let is_done =
                pass <= Pass::Changed && self.membership.remove_pending(&task, Some(serial));
            index += usize::from(!is_done);
        }
    }

    pub(crate) fn review_all(self: &Arc<Self>) {
        for thread in self.sources.tasks.threads.iter() {
            self.review(&thread);
        }
    }

    /// Reviews the threads that carry a pid rule which has ended.
    pub(crate) fn review_revoked(self: &Arc<Self>) {
        let is_revoked = |rule: &Arc<PidRule>| rule.revoked.load(Relaxed);
        for thread in self.sources.tasks.threads.iter() {
            let state = thread.state.lock();
            let has_revoked = state.pid_rules.iter().flatten().any(is_revoked);
            drop(state);
            if has_revoked {
                self.review(&thread);
            }
            cond_resched();
        }
    }

    /// Catches up with the migrations that passed while their hook was off.
    pub(crate) fn refresh_slots(self: &Arc<Self>) {
        for thread in self.sources.tasks.threads.iter() {
            let mut state = thread.state.lock();
            state.destination = None;
            let has_slots = !state.slots.is_empty();
            drop(state);
            if has_slots {
                self.review(&thread);
            }
            cond_resched();
        }
    }

    /// Checks every task on the machine against the rules.
    pub(crate) fn scan_all(self: &Arc<Self>) {
        if !self.membership.has_rules() {
            return self.review_all();
        }
        self.deferred().counters.bump(Counter::FullScans);
        self.until_settled(&|| self.examine_all(&|_| true));
    }

    /// Checks the tasks in `subtree`. A module cannot list those, so it asks each task's cgroup.
    pub(crate) fn scan_subtree(self: &Arc<Self>, subtree: &Subtree) {
        self.until_settled(&|| self.examine_all(&|task| subtree.contains(task)));
    }

    /// Checks the threads of the process of `task`.
    pub(crate) fn scan_process(self: &Arc<Self>, task: &Task) {
        self.until_settled(&|| self.examine_process(task));
    }

    /// Repeats `pass` until it changes nothing, because a thread may fork just before it is found.
    fn until_settled(&self, pass: &dyn Fn() -> Pass) {
        if !(0..ROUNDS).any(|_| matches!(pass(), Pass::Settled | Pass::Failed)) {
            self.deferred().housekeeper.request(SCAN);
        }
    }

    fn examine_all(self: &Arc<Self>, is_concerned: &dyn Fn(&Task) -> bool) -> Pass {
        let mut pass = Pass::Settled;
        for task in task::all() {
            if is_concerned(&task) {
                pass = pass.max(self.examine(&task));
            }
            cond_resched();
        }
        pass
    }

    fn examine_process(self: &Arc<Self>, task: &Task) -> Pass {
        let count = task.threads(&rcu::read_lock()).count();
        let Ok(mut threads) = KVVec::with_capacity(count, GFP_KERNEL) else {
            // Slower, but it needs no memory, and the caller relies on every thread being seen.
            self.deferred().counters.bump(Counter::FailedAllocations);
            return self.examine_all(&|other| other.process() == task.process());
        };
        let mut pass = Pass::Settled;
        for thread in task.threads(&rcu::read_lock()) {
            if threads.push_within_capacity(ARef::from(thread)).is_err() {
                pass = Pass::Incomplete;
                break;
            }
        }
        for thread in &threads {
            pass = pass.max(self.examine(thread));
            cond_resched();
        }
        pass
    }

    /// Reviews `task`, and tracks it first if a rule claims it.
    fn examine(self: &Arc<Self>, task: &Task) -> Pass {
        match self.membership.assign_task(task) {
            Assignment::Unclaimed => Pass::Settled,
            Assignment::Unborn => Pass::Incomplete,
            Assignment::Failed => Pass::Failed,
            Assignment::Tracked { thread, is_new } => {
                self.follow_assignment(&thread);
                if is_new {
                    Pass::Changed
                } else {
                    Pass::Settled
                }
            }
        }
    }
}
