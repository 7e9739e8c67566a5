// SPDX-License-Identifier: GPL-2.0

//! How long the threads of an application have run and waited, and how often they were switched.
//!
//! The scheduler counts that for each thread. What the counts have grown by is added to its
//! application whenever a view describes the thread, and when the thread leaves.

use super::{yielding::Precedence, ThreadEntry, ThreadState};
use corral_policy::Usage;
use kernel::{
    sync::atomic::{Atomic, Relaxed},
    task::Task,
};
use kernel_ext::task::TaskExt;

/// The totals of an application. Times are in nanoseconds.
#[derive(Default)]
pub(crate) struct Times {
    pub(crate) run: Total,
    /// In run queues, or asleep for a lender's sake.
    pub(crate) wait: Total,
    /// The part of `run` in which it was ready to yield.
    pub(crate) borrowed: Total,
    /// The part of `run` on cores that it took from a borrower. The tick samples this.
    pub(crate) taken_back: Total,
    /// The part of `borrowed` in spin loops. The tick samples this too.
    pub(super) spin: Total,
    sleeps: Total,
    preemptions: Total,
}

impl Times {
    pub(crate) fn usage(&self) -> Usage {
        Usage {
            run_ns: self.run.get(),
            spin_ns: self.spin.get(),
            sleeps: self.sleeps.get(),
            preemptions: self.preemptions.get(),
        }
    }
}

pub(crate) struct Total(Atomic<u64>);

impl Default for Total {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Total {
    pub(super) fn add(&self, amount: u64) {
        if amount != 0 {
            self.0.add(amount, Relaxed);
        }
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The times of a thread, as of their last addition to an application.
#[derive(Clone, Copy, Default)]
pub(crate) struct ThreadTimes {
    pub(crate) run_ns: u64,
    pub(crate) wait_ns: u64,
    sleeps: u32,
    preemptions: u32,
}

impl ThreadTimes {
    pub(super) fn of(task: &Task) -> Self {
        Self {
            run_ns: task.run_time_ns(),
            wait_ns: task.wait_ns(),
            sleeps: task.sleeps() as u32,
            preemptions: task.preemptions() as u32,
        }
    }
}

impl ThreadState {
    /// Adds the recent times of `thread`, whose state this is, to its application. Returns its own.
    pub(crate) fn account_times(&mut self, thread: &ThreadEntry) -> ThreadTimes {
        let before = core::mem::replace(&mut self.times, ThreadTimes::of(thread.task()));
        if let Some(application) = &self.application {
            let totals = &application.times;
            let run_ns = self.times.run_ns.saturating_sub(before.run_ns);
            totals.run.add(run_ns);
            (totals.wait).add(self.times.wait_ns.saturating_sub(before.wait_ns));
            let sleeps = self.times.sleeps.wrapping_sub(before.sleeps);
            let preemptions = self.times.preemptions.wrapping_sub(before.preemptions);
            totals.sleeps.add(sleeps.into());
            totals.preemptions.add(preemptions.into());
            if matches!(thread.precedence.get(), Precedence::Yields(_)) {
                totals.borrowed.add(run_ns);
            }
        }
        self.times
    }
}
