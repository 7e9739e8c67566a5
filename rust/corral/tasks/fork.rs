// SPDX-License-Identifier: GPL-2.0

//! What a child inherits from a tracked thread.
//!
//! A child copies its parent's mask and priority at the start of `fork`, but is announced only at
//! the end. So the parent's record says whether it is between the two.

use super::{Priority, Tasks, ThreadEntry};
use crate::{counters::Counter, trace};
use kernel::{
    sync::{
        atomic::{Acquire, Atomic, AtomicFlag, Full, Relaxed},
        rcu, Arc,
    },
    task::Task,
};
use kernel_ext::{
    affinity,
    compat::smp_mb,
    sched_attr::Attributes,
    sched_hooks::{CLONE_INTO_CGROUP, CLONE_THREAD},
    task::TaskExt,
};

/// The fork that a thread is making, if any.
pub(crate) struct Fork {
    /// The address of the child, or 0. A fork that runs out of memory early leaves this set.
    child: Atomic<usize>,
    /// The parent's [`TaskExt::fork_marker`] when the fork began.
    marker: Atomic<u64>,
    /// Since then, the parent has set the mask of an unborn task.
    has_placed_child: AtomicFlag,
}

impl Fork {
    pub(super) fn new() -> Self {
        Self {
            child: Atomic::new(0),
            marker: Atomic::new(0),
            has_placed_child: AtomicFlag::new(false),
        }
    }

    /// `parent` is about to be copied to the address `child`.
    pub(super) fn begin(&self, parent: &Task, child: usize) {
        self.has_placed_child.store(false, Relaxed);
        self.marker.store(parent.fork_marker(), Relaxed);
        // Fully ordered, to pair with `may_be_running`: either the fork copies the restored
        // mask, or the restorer sees the fork.
        self.child.xchg(child, Full);
    }

    /// The task at the address `discarded` is gone, so a fork that was making it has failed.
    pub(super) fn abort(&self, discarded: usize) {
        let _ = self.child.cmpxchg(discarded, 0, Full);
    }

    /// The parent is setting the mask of `task`. Says whether that is the child of this fork.
    pub(super) fn note_placed(&self, task: &Task) -> bool {
        let is_child = self.child.load(Relaxed) == task.as_ptr().addr();
        if is_child {
            self.has_placed_child.store(true, Relaxed);
        }
        is_child
    }

    /// Whether the child has the mask of another cpuset, and not a copy of its parent's.
    fn has_placed_child(&self, clone_flags: u64) -> bool {
        clone_flags & CLONE_INTO_CGROUP != 0 && self.has_placed_child.load(Relaxed)
    }

    /// Whether a child of `parent` may be on its way with a copy of an earlier mask. A fork can
    /// take any time, so only proof that it has ended counts.
    pub(crate) fn may_be_running(&self, parent: &Task) -> bool {
        smp_mb();
        self.child.load(Acquire) != 0 && self.marker.load(Relaxed) == parent.fork_marker()
    }

    /// Whether `parent` is forking `child`, which has a copy of its mask.
    pub(super) fn hands_mask_to(&self, parent: &Task, child: &Task) -> bool {
        self.child.load(Acquire) == child.as_ptr().addr()
            && !self.has_placed_child.load(Relaxed)
            && self.may_be_running(parent)
    }
}

impl Tasks {
    /// Gives `child` a record like that of `parent`, or else its own mask and priority.
    pub(super) fn finish_fork(&self, parent: &ThreadEntry, child: &Task, clone_flags: u64) {
        if parent.state.lock().priority.is_some() {
            // No hook sees a change of `SCHED_RESET_ON_FORK` alone.
            parent.observe_priority(parent.task(), Priority::observe_user);
        }
        match self.track(child) {
            Ok(child) => self.hand_down(parent, &child, clone_flags),
            Err(_) => self.abandon(parent, child, clone_flags),
        }
        parent.fork.child.xchg(0, Full);
    }

    #[inline(never)]
    fn hand_down(&self, parent: &ThreadEntry, child: &Arc<ThreadEntry>, clone_flags: u64) {
        let inherited = parent.state.lock();
        // The review that follows every fork has the last word on the application.
        let application = inherited.application.clone().filter(|application| {
            clone_flags & CLONE_INTO_CGROUP == 0
                && (clone_flags & CLONE_THREAD != 0 || application.keeps_children())
        });
        // Counted while the parent's lock keeps the counts above zero.
        if let Some(application) = &application {
            application.join();
        }
        let pid_rules = inherited.pid_rules.clone();
        for rule in pid_rules.iter().flatten() {
            rule.users.add(1, Relaxed);
        }
        let (affinity, priority) = (inherited.affinity.get(), inherited.priority);
        drop(inherited);

        let priority = priority.map(|priority| priority.for_child(Attributes::of(child.task())));
        let mut state = child.state.lock();
        (state.pid_rules, state.priority) = (pid_rules, priority);
        if !parent.fork.has_placed_child(clone_flags) {
            state.affinity.update(|own| own.inherit(&affinity));
        }
        child.precedence.set(parent.precedence.get().for_child());
        child.runnable.set(true, (&rcu::read_lock()).into());
        if let Some(application) = application {
            self.enter(child, &mut state, application, false);
            self.note_change(child.as_arc_borrow());
        }
    }

    /// Without a record nothing could be undone later, so it is undone now. That does not sleep,
    /// since the child is on no run queue.
    #[inline(never)]
    fn abandon(&self, parent: &ThreadEntry, child: &Task, clone_flags: u64) {
        let counters = &self.deferred.counters;
        counters.bump(Counter::UntrackedForks);
        let state = parent.state.lock();
        self.add_pending(child, &state.pid_rules);
        let (inherited, priority) = (state.affinity.get(), state.priority);
        drop(state);

        if inherited.is_touched() && !parent.fork.has_placed_child(clone_flags) {
            let (from, own) = (affinity::get(child).allowed, inherited.own());
            match affinity::set(child, &own.0) {
                Ok(()) => trace::migration(child, None, &from, own, true),
                Err(_) => counters.bump(Counter::FailedPlacements),
            }
        }
        if let Some(priority) = priority {
            let actual = Attributes::of(child);
            let own = priority.for_child(actual).own;
            if actual.change(child, &own).is_err() {
                counters.bump(Counter::FailedPlacements);
            }
        }
    }
}
