// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stops a cancelled job by unwinding each of its tasks, as a panic would but without a message.
//!
//! A destructor may fork while its thread unwinds. Its tasks must not unwind too, since that would
//! abort the process. So nobody steals from a cancelled job's deques, and a thread that is
//! unwinding already does not start again.

use crate::{core_tokens::CANCELLED, task::Task, worker::Worker};
use std::{
    panic,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

/// Whether a team's job can be unwound, and whether that has begun.
#[derive(Default)]
pub(crate) struct Unwinding {
    is_forbidden: AtomicBool,
    has_begun: AtomicBool,
}

impl Unwinding {
    pub(crate) fn begin_job(&self) {
        self.is_forbidden.store(false, Relaxed);
        self.has_begun.store(false, Relaxed);
    }

    fn of<'a>(worker: &Worker<'a>) -> &'a Self {
        let (runtime, id) = worker.address;
        &runtime.teams[id.team].unwinding
    }
}

fn must_unwind(worker: &Worker<'_>) -> bool {
    let (runtime, id) = worker.address;
    let is_cancelled = runtime.tokens.team_shared(id.team).flags() & CANCELLED != 0;
    is_cancelled && cfg!(panic = "unwind") && !Unwinding::of(worker).is_forbidden.load(Relaxed)
}

/// Unwinds if the job of `worker` is cancelled, and unwinding is possible here.
#[cold]
pub(crate) fn unwind_if_cancelled(worker: &Worker<'_>) {
    if must_unwind(worker) && !thread::panicking() {
        Unwinding::of(worker).has_begun.store(true, Relaxed);
        panic::resume_unwind(Box::new("the job was cancelled"));
    }
}

/// Calls `steal`, unless the job of `thief` is to unwind.
pub(crate) fn steal_unless_cancelled(
    thief: &Worker<'_>,
    steal: impl FnOnce() -> Option<Task>,
) -> Option<Task> {
    let task = (!must_unwind(thief)).then(steal)??;
    // The thief was preempted after its check, and the task may be a destructor's. The deque orders
    // this load after the victim's store.
    if Unwinding::of(thief).has_begun.load(Relaxed) {
        forbid_unwinding();
    }
    Some(task)
}

/// Has the calling job run to its end even if it is cancelled. C functions need that, since nothing
/// may unwind through them.
#[inline]
pub(crate) fn forbid_unwinding() {
    Worker::with(|worker| {
        let flag = worker.map(|worker| &Unwinding::of(worker).is_forbidden);
        // All workers of the team read this cache line.
        if let Some(flag) = flag.filter(|flag| !flag.load(Relaxed)) {
            flag.store(true, Relaxed);
        }
    });
}
