// SPDX-License-Identifier: GPL-2.0

//! The record of one thread.

use super::{
    affinity::{Affinity, Packed},
    fork::Fork,
    priority::Priority,
    suspension::Suspension,
    throttle::SampleThrottle,
    times::ThreadTimes,
    yielding::{AtomicPrecedence, Yielder},
    Application, RdtGroup, Sampling,
};
use crate::{page::Slots, slot::PerSlot};
use core::{mem, ptr};
use corral_policy::{ApplicationId, CpuSet, ThreadId};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, AtomicFlag},
        Arc,
    },
    task::{Pid, Task},
};
use kernel_ext::{
    affinity,
    inline::Once,
    new_raw_spinlock,
    perf::Reading,
    raw_spinlock::RawSpinLock,
    resume_work::ResumeWork,
    runnable_count::RunnableBit,
    sched_attr::Attributes,
    task::TaskExt,
    task_map::{Entry, Reservation},
};

pub(crate) type ThreadEntry = Entry<Thread>;

/// What a context switch reads comes first, near the entry's key.
#[pin_data]
#[repr(C)]
pub(crate) struct Thread {
    /// In a count of its application, which it changes only under the lock.
    pub(crate) runnable: RunnableBit,
    /// Some view shows it as a sleeper, and is to be told when it wakes.
    pub(crate) is_sleeper: Atomic<bool>,
    pub(super) precedence: AtomicPrecedence,
    /// The address of the [`RdtGroup`] that it runs with, or 0, so that a switch within a group
    /// needs no lock.
    rdt_key: Atomic<usize>,
    pub(crate) throttle: SampleThrottle,
    pub(crate) id: ThreadId,
    pub(crate) fork: Fork,
    #[pin]
    pub(crate) state: RawSpinLock<ThreadState>,
}

/// Take a reference out of here before dropping it: nothing may be freed under the lock.
pub(crate) struct ThreadState {
    /// Its application, if it is managed.
    pub(crate) application: Option<Arc<Application>>,
    pub(crate) pid_rules: PidRules,
    pub(crate) slots: Slots,
    /// What it runs with in place of its application's group, if a plan limits it.
    pub(crate) rdt_subgroup: Option<Arc<RdtGroup>>,
    pub(crate) affinity: Packed,
    /// `None` until Corral has set its priority, or one that it was copied from.
    pub(crate) priority: Option<Priority>,
    /// Set while the plan has it yield to lenders.
    pub(super) yielder: Option<Arc<ResumeWork<Yielder>>>,
    /// Set while the plan suspends it.
    pub(super) suspension: Option<Arc<ResumeWork<Suspension>>>,
    pub(super) times: ThreadTimes,
    pub(crate) sampling: PerSlot<Option<KBox<Sampling>>>,
    /// Decaying sums of its cache misses.
    pub(crate) recent_misses: Reading,
    pub(super) last_event_ns: u64,
    /// The address of the mask that Corral is setting, by which the hook knows it, or 0.
    pub(super) mask_in_flight: usize,
    /// Indexed by [`Aspect`].
    updates: [Update; 2],
    pub(crate) exited: bool,
    /// The fork hook is done with it.
    pub(super) announced: bool,
    /// A hook has seen someone else's change since the last review, and that may not have landed.
    pub(crate) change_in_flight: bool,
    /// Where the migration hook last saw it go. The task itself says so only a moment later.
    pub(crate) destination: Option<u32>,
    /// It has left the map.
    pub(crate) forgotten: bool,
}

/// What a plan sets on a task. Each is updated apart, so that a migration which waits for the task
/// keeps nobody from restoring its priority.
#[derive(Clone, Copy)]
pub(crate) enum Aspect {
    Affinity,
    Priority,
}

/// Whether someone is bringing an aspect in line with the plan. No lock is held for that, since it
/// may wait for the task.
#[derive(Clone, Copy, PartialEq)]
enum Update {
    Idle,
    Running,
    /// Its inputs have changed meanwhile, so the same caller has to do it again.
    Outdated,
}

/// All the memory of a record.
pub(super) struct ThreadMemory {
    pub(super) entry: Reservation<Thread>,
    pub(super) affinity: Packed,
}

impl ThreadMemory {
    pub(super) fn new(flags: Flags) -> Result<Self> {
        Ok(Self {
            affinity: Packed::new(flags)?,
            entry: Reservation::new(flags)?,
        })
    }
}

impl Thread {
    pub(super) fn new(id: ThreadId, task: &Task, mut affinity: Packed) -> impl PinInit<Self> {
        affinity.set(&Affinity::new(&affinity::get(task)));
        let state = ThreadState {
            application: None,
            pid_rules: PidRules::default(),
            slots: Slots::default(),
            rdt_subgroup: None,
            affinity,
            priority: None,
            yielder: None,
            suspension: None,
            times: ThreadTimes::of(task),
            sampling: Default::default(),
            recent_misses: Reading::default(),
            last_event_ns: 0,
            mask_in_flight: 0,
            updates: [Update::Idle; 2],
            exited: false,
            announced: false,
            change_in_flight: false,
            destination: None,
            forgotten: false,
        };
        pin_init!(Self {
            runnable: RunnableBit::default(),
            is_sleeper: Atomic::new(false),
            precedence: AtomicPrecedence::new(),
            rdt_key: Atomic::new(0),
            throttle: SampleThrottle::new(),
            id,
            fork: Fork::new(),
            state <- new_raw_spinlock!(state, c"corral::Thread::state"),
        })
    }

    pub(crate) fn application(&self) -> Option<Arc<Application>> {
        self.state.lock().application.clone()
    }

    #[inline]
    pub(crate) fn rdt_key(&self) -> usize {
        self.rdt_key.read_once()
    }

    /// Whether it has an application, which gives it a group. This takes no lock.
    #[inline]
    pub(super) fn is_managed(&self) -> bool {
        self.rdt_key() != 0
    }

    /// Returns the previous subgroup, which the caller must drop after the lock.
    pub(crate) fn set_rdt_subgroup(
        &self,
        state: &mut ThreadState,
        subgroup: Option<Arc<RdtGroup>>,
    ) -> Option<Arc<RdtGroup>> {
        let whole = state.application.as_ref().map(|app| &app.rdt);
        let group = subgroup.as_deref().or(whole);
        let key = group.map_or(0, |group| ptr::from_ref(group).addr());
        self.rdt_key.write_once(key);
        mem::replace(&mut state.rdt_subgroup, subgroup)
    }

    /// Makes the caller the one who updates `aspect`, or has whoever does so do it again.
    pub(crate) fn begin_update(&self, aspect: Aspect) -> bool {
        let update = &mut self.state.lock().updates[aspect as usize];
        *update = match *update {
            Update::Idle => Update::Running,
            Update::Running | Update::Outdated => Update::Outdated,
        };
        *update == Update::Running
    }

    /// Returns false if the caller has to update `aspect` again.
    pub(crate) fn end_update(&self, aspect: Aspect) -> bool {
        let update = &mut self.state.lock().updates[aspect as usize];
        *update = match *update {
            Update::Running => Update::Idle,
            Update::Idle | Update::Outdated => Update::Running,
        };
        *update == Update::Idle
    }

    /// If Corral has set the priority of its `task`, calls `observe` with the attributes that the
    /// task has. Those cannot change meanwhile, or an old one could pass for the user's.
    pub(crate) fn observe_priority(
        &self,
        task: &Task,
        observe: impl FnOnce(&mut Priority, &Attributes),
    ) {
        Attributes::with(task, |actual| {
            if let Some(priority) = &mut self.state.lock().priority {
                observe(priority, actual);
            }
        });
    }

    /// Sets the affinity of its `task` without the hook taking that for the user's wish. The caller
    /// is the one who updates the task. This may wait for the task; see `affinity::may_wait_for`.
    pub(crate) fn impose(&self, task: &Task, cpus: &CpuSet) -> Result {
        self.state.lock().mask_in_flight = cpus.0.as_ptr().addr();
        let result = affinity::set(task, &cpus.0);
        self.state.lock().mask_in_flight = 0;
        result
    }
}

impl ThreadState {
    pub(crate) fn application_id(&self) -> Option<ApplicationId> {
        self.application.as_ref().map(|application| application.id)
    }

    pub(crate) fn discard_open_samples(&mut self) {
        for sampling in self.sampling.iter_mut().flatten() {
            sampling.reset();
        }
    }

    pub(crate) fn has_pid_rules(&self) -> bool {
        self.pid_rules.iter().any(Option::is_some)
    }

    pub(crate) fn is_updating(&self) -> bool {
        self.updates != [Update::Idle; 2]
    }

    /// Whether the task may have a mask, a priority or work of Corral's.
    pub(crate) fn is_imposed(&self) -> bool {
        self.affinity.is_imposed()
            || self.yielder.is_some()
            || self.suspension.is_some()
            || self.priority.is_some_and(|priority| priority.is_imposed)
    }

    /// Whether it has ever had one, which a child may have copied.
    pub(crate) fn is_touched(&self) -> bool {
        self.affinity.is_touched() || self.priority.is_some()
    }

    /// Whether the fork hook has yet to fill in this record of `task`.
    pub(crate) fn is_premature(&self, task: &Task) -> bool {
        !self.announced && task.is_unborn()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RuleKind {
    /// It makes a lender or a borrower.
    Attach,
    Exclude,
}

impl RuleKind {
    pub(crate) const ALL: [Self; 2] = [Self::Attach, Self::Exclude];
}

/// The pid rules that a thread carries and hands down, indexed by [`RuleKind`].
pub(crate) type PidRules = [Option<Arc<PidRule>>; 2];

/// A rule for a process and its future children. It ends with the last thread that carries it.
pub(crate) struct PidRule {
    pub(crate) id: u64,
    pub(crate) kind: RuleKind,
    /// A task of the process, and the pid it had in the initial namespace.
    pub(crate) process: ARef<Task>,
    pub(crate) pid: Pid,
    /// Its application is a borrower. This changes in place, since children hold the rule.
    pub(crate) borrows: AtomicFlag,
    /// Its users drop it at their next review.
    pub(crate) revoked: AtomicFlag,
    /// The threads and pending tasks that carry it. The fork hook raises this under the lock of
    /// one of them, and only `membership` lowers it.
    pub(crate) users: Atomic<u32>,
}
