// SPDX-License-Identifier: GPL-2.0

//! Processes that the housekeeper has yet to check against the rules.
//!
//! A hook cannot do that itself, and may have no memory for a record. So the process waits here, in
//! room that was set aside: one that has moved to another cgroup, was born into one, or could not
//! be tracked at its fork. Its children wait too, until it is tracked.

use super::{PidRules, RuleKind, Tasks};
use crate::{
    counters::Counter,
    deferred::{NOW, SCAN},
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, AtomicFlag, Relaxed, Release},
    },
    task::Task,
};
use kernel_ext::{new_raw_spinlock, raw_spinlock::RawSpinLock, task::TaskExt};

/// Beyond this many, the housekeeper scans every task.
const CAPACITY: usize = 256;

#[derive(Clone)]
pub(crate) struct PendingTask {
    pub(crate) task: ARef<Task>,
    /// What it has inherited. It is one of their users, so they outlive the parent.
    pub(crate) pid_rules: PidRules,
    /// Raised whenever it is added again, so that a check which began before does not remove it.
    pub(crate) serial: u64,
}

/// Hooks only append, and only `membership` removes.
#[pin_data]
pub(crate) struct PendingTasks {
    #[pin]
    list: RawSpinLock<KVec<PendingTask>>,
    /// Keeps the lock off ordinary forks and reviews. It is set before a pending task can fork.
    any: AtomicFlag,
}

fn position(list: &[PendingTask], task: &Task) -> Option<usize> {
    let is_same = |pending: &PendingTask| pending.task.process() == task.process();
    list.iter().position(is_same)
}

impl PendingTasks {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            list <- new_raw_spinlock!(
                KVec::with_capacity(CAPACITY, GFP_KERNEL)?,
                c"corral::PendingTasks"
            ),
            any: AtomicFlag::new(false),
        })
    }

    /// Says whether there was room. Another user keeps `pid_rules` meanwhile.
    fn add(&self, list: &mut KVec<PendingTask>, task: &Task, pid_rules: &PidRules) -> bool {
        let index = position(list, task).unwrap_or(list.len());
        if index == list.len() && index < list.capacity() {
            let new = PendingTask {
                task: task.into(),
                pid_rules: PidRules::default(),
                serial: 0,
            };
            let _ = list.push_within_capacity(new);
        }
        let Some(pending) = list.get_mut(index) else {
            return false;
        };
        pending.serial += 1;
        for (own, rule) in pending.pid_rules.iter_mut().zip(pid_rules) {
            if let (None, Some(rule)) = (&own, rule) {
                rule.users.add(1, Relaxed);
                *own = Some(rule.clone());
            }
        }
        self.any.store(true, Relaxed);
        true
    }

    /// `carried`, with its gaps filled by what the process of `task` has inherited here.
    pub(crate) fn complete(&self, task: &Task, carried: &PidRules) -> PidRules {
        let guard = self.any.load(Acquire).then(|| self.list.lock());
        let list = guard.as_deref().map_or(&[][..], |list| list);
        let pending = position(list, task).and_then(|index| list.get(index));
        RuleKind::ALL.map(|kind| {
            let inherited = pending.and_then(|pending| pending.pid_rules[kind as usize].as_ref());
            carried[kind as usize].as_ref().or(inherited).cloned()
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.list.lock().len()
    }

    pub(crate) fn get(&self, index: usize) -> Option<PendingTask> {
        self.list.lock().get(index).cloned()
    }

    /// Removes the process of `task`, unless it has been added again since it had `serial`. The
    /// caller takes it off the users of its rules.
    pub(crate) fn remove(&self, task: &Task, serial: Option<u64>) -> Option<PendingTask> {
        let mut list = self.list.lock();
        let index = position(&list, task)?;
        if serial.is_some_and(|serial| list[index].serial != serial) {
            return None;
        }
        let removed = list.remove(index).ok();
        // Pairs with `inherit_pending`: a fork that finds the list empty finds its parent tracked.
        self.any.store(!list.is_empty(), Release);
        removed
    }
}

impl Tasks {
    /// Makes the process of `task` pending. The caller holds the lock of a user of `pid_rules`.
    pub(super) fn add_pending(&self, task: &Task, pid_rules: &PidRules) {
        self.add_to(&mut self.pending.list.lock(), task, pid_rules);
    }

    /// If `parent` is pending, `child` is too, unless a record of the parent has all to hand down.
    #[inline]
    pub(super) fn inherit_pending(&self, parent: &Task, child: &Task) {
        if !self.pending.any.load(Acquire) {
            return;
        }
        let record = self.threads.find(parent);
        let has_pid_rules = record
            .as_ref()
            .map(|record| record.state.lock().has_pid_rules());
        let mut list = self.pending.list.lock();
        let lacks_something = |&index: &usize| match has_pid_rules {
            Some(has_some) => !has_some && list[index].pid_rules.iter().any(Option::is_some),
            None => true,
        };
        if let Some(index) = position(&list, parent).filter(lacks_something) {
            // The parent's entry keeps the rules, so dropping this copy frees nothing.
            let pid_rules = list[index].pid_rules.clone();
            self.add_to(&mut list, child, &pid_rules);
        }
    }

    fn add_to(&self, list: &mut KVec<PendingTask>, task: &Task, pid_rules: &PidRules) {
        if self.pending.add(list, task, pid_rules) {
            return self.deferred.housekeeper.request(NOW);
        }
        if pid_rules.iter().any(Option::is_some) {
            self.deferred.counters.bump(Counter::LostRules);
        }
        self.deferred.housekeeper.request(SCAN);
    }
}
