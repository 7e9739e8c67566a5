// SPDX-License-Identifier: GPL-2.0

//! The record of one thread.

use super::{
    account::Account,
    affinity::{Affinity, Packed},
    pace::Pace,
    windows::Windows,
};
use crate::{hardware::ports::Ticket, page::Slots};
use corral_policy::{ApplicationId, Event, EventKind, ThreadId};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
    task::{Pid, Task},
};
use kernel_ext::{
    compat::smp_mb, new_raw_spinlock, perf::Reading, raw_spinlock::RawSpinLock,
    sched_hooks::CLONE_INTO_CGROUP, tally::Flag, task::TaskExt, task_map::Entry,
};

pub(crate) type ThreadEntry = Entry<Thread>;

/// What a context switch reads comes first, near the entry's key.
#[pin_data]
#[repr(C)]
pub(crate) struct Thread {
    /// In the tally of its account, which it changes only under the lock.
    pub(super) runnable: Flag,
    pub(super) pace: Pace,
    pub(crate) id: ThreadId,
    /// The address of the child that it is forking, or 0. A fork that runs out of memory
    /// early leaves this set.
    unborn_child: Atomic<usize>,
    /// Its [`TaskExt::fork_marker`] when that fork began.
    fork_marker: Atomic<u64>,
    /// Since that fork began, it has set the mask of an unborn task.
    has_placed_child: AtomicFlag,
    #[pin]
    pub(crate) state: RawSpinLock<ThreadState>,
}

/// Take a reference out of here before dropping it: nothing may be freed under the lock.
pub(crate) struct ThreadState {
    /// Its application, if it is managed.
    pub(crate) account: Option<Arc<Account>>,
    pub(crate) marks: Marks,
    pub(crate) slots: Slots,
    /// What it runs with in place of its application's ticket, for the limits in its slots.
    pub(crate) enclave: Option<Arc<Ticket>>,
    /// While a plan gates its beacons: the serial of the one that is admitted, if any is.
    pub(crate) gate: Option<Option<u32>>,
    pub(crate) affinity: Packed,
    pub(super) windows: Windows,
    /// Fading sums of its metered laps.
    pub(super) recent_misses: Reading,
    pub(super) exited: bool,
    /// The fork hook is done with it.
    pub(super) announced: bool,
    /// The affinity hook has fired since the last review, and the change may not have landed.
    pub(crate) change_in_flight: bool,
    /// Where the migration hook last saw it go. The task itself says so only a moment later.
    pub(crate) destination: Option<u32>,
    /// It has left the map.
    pub(crate) forgotten: bool,
}

impl Thread {
    pub(super) fn new(id: ThreadId, task: &Task, flags: Flags) -> Result<impl PinInit<Self>> {
        let state = ThreadState::new(task, flags)?;
        Ok(pin_init!(Self {
            id,
            unborn_child: Atomic::new(0),
            fork_marker: Atomic::new(0),
            has_placed_child: AtomicFlag::new(false),
            runnable: Flag::default(),
            pace: Pace::new(),
            state <- new_raw_spinlock!(state, c"corral::Thread::state"),
        }))
    }

    pub(crate) fn application(&self) -> Option<ApplicationId> {
        self.state.lock().account.as_ref().map(|account| account.id)
    }

    pub(super) fn event(&self, application: ApplicationId, kind: EventKind) -> Event {
        Event {
            thread: self.id,
            application,
            kind,
        }
    }

    /// Its `task` is about to be copied to the address `child`.
    pub(super) fn begin_fork(&self, task: &Task, child: usize) {
        self.has_placed_child.store(false, Relaxed);
        self.fork_marker.store(task.fork_marker(), Relaxed);
        // Fully ordered, to pair with `may_be_forking`: either the fork copies the restored
        // mask, or the restorer sees the fork.
        self.unborn_child.xchg(child, Full);
    }

    /// The child has its record, or its own mask.
    pub(super) fn end_fork(&self) {
        self.unborn_child.xchg(0, Full);
    }

    /// The task at the address `discarded` is gone, so a fork that was making it has failed.
    pub(super) fn abort_fork_of(&self, discarded: usize) {
        let _ = self.unborn_child.cmpxchg(discarded, 0, Full);
    }

    pub(super) fn note_placed_child(&self) {
        self.has_placed_child.store(true, Relaxed);
    }

    /// Whether the child of its fork has the mask of another cpuset. This is kept here, since
    /// there may be no memory for the child's record.
    pub(super) fn has_placed_child(&self, clone_flags: u64) -> bool {
        clone_flags & CLONE_INTO_CGROUP != 0 && self.has_placed_child.load(Relaxed)
    }

    /// Whether a child of its `task` may be on its way with a copy of an earlier mask. A fork can
    /// take any time, so only proof that it has ended counts.
    pub(crate) fn may_be_forking(&self, task: &Task) -> bool {
        smp_mb();
        self.unborn_child.load(Acquire) != 0 && self.fork_marker.load(Relaxed) == task.fork_marker()
    }

    /// Whether its `task` is forking `child`, which has a copy of its mask.
    pub(super) fn hands_mask_to(&self, task: &Task, child: &Task) -> bool {
        self.unborn_child.load(Acquire) == child.as_ptr().addr()
            && !self.has_placed_child.load(Relaxed)
            && self.may_be_forking(task)
    }
}

impl ThreadState {
    /// Whether it must go on waiting in its beacon.
    pub(crate) fn is_held(&self) -> bool {
        let waiting = self.slots.hints().beacon.filter(|it| it.waits);
        (self.gate.zip(waiting)).is_some_and(|(admitted, beacon)| admitted != Some(beacon.serial))
    }

    fn new(task: &Task, flags: Flags) -> Result<Self> {
        Ok(Self {
            account: None,
            marks: Marks::default(),
            slots: Slots::default(),
            enclave: None,
            gate: None,
            affinity: Packed::new(&Affinity::new(&kernel_ext::affinity::get(task)), flags)?,
            windows: Windows::default(),
            recent_misses: Reading::default(),
            exited: false,
            announced: false,
            change_in_flight: false,
            destination: None,
            forgotten: false,
        })
    }

    /// Whether the fork hook has yet to fill in this record of `task`.
    pub(crate) fn is_premature(&self, task: &Task) -> bool {
        !self.announced && task.is_unborn()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RuleKind {
    Attach,
    Exclude,
}

impl RuleKind {
    pub(crate) const ALL: [Self; 2] = [Self::Attach, Self::Exclude];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Attach => "attach",
            Self::Exclude => "exclude",
        }
    }
}

/// The pid rules that a thread carries and hands down, indexed by [`RuleKind`].
pub(crate) type Marks = [Option<Arc<PidRule>>; 2];

/// A rule for a process and its future children. It ends with the last thread that carries it.
pub(crate) struct PidRule {
    pub(crate) id: u64,
    pub(crate) kind: RuleKind,
    /// A task of the process, and the pid it had in the initial namespace.
    pub(crate) process: ARef<Task>,
    pub(crate) pid: Pid,
    /// Its carriers drop it at their next review.
    pub(crate) revoked: AtomicFlag,
    /// Raised by the fork hook, under the lock of a carrier; lowered only by the world.
    pub(crate) carriers: Atomic<u32>,
}
