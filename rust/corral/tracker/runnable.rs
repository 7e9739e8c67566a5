// SPDX-License-Identifier: GPL-2.0

//! Keeps each application's count of runnable threads.
//!
//! This runs at every wake-up and block, so it takes no lock unless a plugin wants the events,
//! whose order the thread's lock gives.

use super::{thread::ThreadState, Thread, ThreadEntry, Tracker};
use corral_policy::{EventKind, Subscriptions};
use kernel::sync::rcu;
use kernel_ext::{reader::Reader, task::TaskExt};

const EVENTS: Subscriptions = Subscriptions::ACTIVE.and(Subscriptions::INACTIVE);
/// Each further attempt takes a block and a wake-up within nanoseconds.
const ATTEMPTS: usize = 3;

impl Tracker {
    #[inline(always)]
    pub(super) fn set_runnable(&self, thread: &Thread, runnable: bool, reader: Reader<'_>) {
        match self.subscribers.any(EVENTS.and(Subscriptions::RUNNABLE)) {
            true => self.set_runnable_and_tell(thread, runnable, reader),
            false => _ = thread.runnable.set(runnable, reader),
        }
    }

    /// Out of line, so that the hooks need no stack frame.
    #[inline(never)]
    fn set_runnable_and_tell(&self, thread: &Thread, runnable: bool, reader: Reader<'_>) {
        let state = self.subscribers.any(EVENTS).then(|| thread.state.lock());
        if thread.runnable.set(runnable, reader) {
            self.tell_of_runnable(thread, state.as_deref(), runnable);
        }
    }

    pub(super) fn tell_of_runnable(&self, thread: &Thread, state: Option<&ThreadState>, is: bool) {
        if thread.runnable.group() != 0 {
            self.subscribers.notify(Subscriptions::RUNNABLE);
        }
        let kind = match is {
            true => EventKind::Active,
            false => EventKind::Inactive,
        };
        state.inspect(|state| self.emit(thread, state, kind));
    }

    /// Catches up with the wake-ups and blocks that passed while their hooks were off.
    pub(crate) fn recount_runnable(&self) {
        for thread in self.threads.iter() {
            let state = thread.state.lock();
            let was_runnable = thread.runnable.is_raised();
            if ask_the_scheduler(&thread) != was_runnable {
                self.tell_of_runnable(&thread, Some(&state), !was_runnable);
            }
        }
    }
}

/// Sets the flag of `thread` from the state of its task, and returns it.
///
/// The flag is written before the state is read, and the scheduler writes the state before its hook
/// reads the flag. A block has a full barrier there, so it is never missed, which would count a
/// sleeper for as long as it sleeps. A wake-up has none; one that is missed by nanoseconds is made
/// good at the thread's next tick or wake-up.
pub(super) fn ask_the_scheduler(thread: &ThreadEntry) -> bool {
    let (rcu, task) = (rcu::read_lock(), thread.task());
    let agrees_after = |raised| {
        thread.runnable.set(raised, Reader::from(&rcu));
        raised == (task.is_unborn() || task.is_runnable())
    };
    for _ in 0..ATTEMPTS {
        if agrees_after(true) || agrees_after(false) {
            break;
        }
    }
    thread.runnable.is_raised()
}
