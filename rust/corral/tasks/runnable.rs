// SPDX-License-Identifier: GPL-2.0

//! Follows wake-ups and blocks.
//!
//! This takes no lock unless a plugin wants the events, whose order the thread's lock gives.

use super::{thread::Thread, Precedence, Tasks, ThreadEntry, ThreadState};
use corral_policy::{EventKind, Subscriptions};
use kernel::sync::{atomic::Relaxed, rcu, ArcBorrow};
use kernel_ext::{inline::Once, rcu_token::RcuReadToken, task::TaskExt};

const EVENTS: Subscriptions = Subscriptions::ACTIVE.and(Subscriptions::INACTIVE);
/// Each further attempt takes a block and a wake-up within nanoseconds.
const ATTEMPTS: usize = 3;

impl Tasks {
    #[inline(always)]
    pub(super) fn set_runnable(
        &self,
        thread: ArcBorrow<'_, ThreadEntry>,
        runnable: bool,
        rcu: RcuReadToken<'_>,
    ) {
        if (runnable && thread.is_sleeper.read_once())
            || self.subscribers.any(EVENTS.and(Subscriptions::RUNNABLE))
            || thread.runnable.try_set(runnable, rcu).is_none()
        {
            self.set_runnable_and_announce(thread, runnable, rcu);
        }
    }

    /// Out of line, so that the hooks need no stack frame.
    #[inline(never)]
    fn set_runnable_and_announce(
        &self,
        thread: ArcBorrow<'_, ThreadEntry>,
        runnable: bool,
        rcu: RcuReadToken<'_>,
    ) {
        if runnable {
            self.note_awake(thread);
        }
        let mut state = self.subscribers.any(EVENTS).then(|| thread.state.lock());
        if thread.runnable.set(runnable, rcu) {
            self.announce_runnable(&thread, state.as_deref_mut(), runnable);
        }
    }

    /// Tells the views that `thread` is awake, if one of them shows it as a sleeper.
    #[inline]
    pub(crate) fn note_awake(&self, thread: ArcBorrow<'_, ThreadEntry>) {
        if thread.is_sleeper.read_once() {
            thread.is_sleeper.write_once(false);
            self.note_change(thread);
            if self.has_stale_sleepers.load(Relaxed) {
                self.request_review(thread);
            }
            // A plan leaves out a borrower that sleeps, so it would not yield until the next one.
            if thread.precedence.get() == Precedence::Undecided {
                self.subscribers.notify(Subscriptions::ACTIVITY);
            }
        }
    }

    pub(super) fn announce_runnable(
        &self,
        thread: &Thread,
        state: Option<&mut ThreadState>,
        runnable: bool,
    ) {
        if thread.is_managed() {
            self.subscribers.notify(Subscriptions::RUNNABLE);
        }
        if let Some(state) = state {
            use EventKind::{Active, Inactive};
            self.emit(thread, state, if runnable { Active } else { Inactive });
        }
    }

    /// Catches up with the wake-ups and blocks that passed while their hooks were off.
    pub(crate) fn recount_runnable(&self) {
        for thread in self.threads.iter() {
            ask_the_scheduler(&thread);
            kernel_ext::kthread::cond_resched();
        }
    }
}

/// Sets the runnable bit of `thread` from the state of its task.
///
/// The bit is written before the state is read, and the scheduler writes the state before its hook
/// reads the bit. A block has a full barrier there, so it is never missed, which would count a
/// sleeper for as long as it sleeps. A wake-up has none; one that is missed by nanoseconds is made
/// good at the thread's next tick or wake-up.
pub(super) fn ask_the_scheduler(thread: &ThreadEntry) {
    let (rcu, task) = (rcu::read_lock(), thread.task());
    let agrees_after = |runnable| {
        thread.runnable.set(runnable, RcuReadToken::from(&rcu));
        runnable == (task.is_unborn() || task.is_runnable())
    };
    for _ in 0..ATTEMPTS {
        if agrees_after(true) || agrees_after(false) {
            break;
        }
    }
}
