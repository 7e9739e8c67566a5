// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stops a cancelled job by unwinding each of its tasks, as a panic would but without a message.
//!
//! A destructor may fork while its thread unwinds, whether from a panic or a cancellation. If one
//! of its tasks unwound too, that would resume in the destructor and abort the process. So no task
//! of a job begins to unwind while a destructor waits for tasks.

use crate::{core_tokens::CANCELLED, task::Task, worker::Worker};
use std::{
    panic,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

/// Whether a team's job can be unwound.
#[derive(Default)]
pub(crate) struct Unwinding {
    is_forbidden: AtomicBool,
    /// How many [`Postponement`]s there are. The queue that a task passes through orders its
    /// spawner's increment before the task's loads.
    postponements: AtomicUsize,
}

impl Unwinding {
    pub(crate) fn begin_job(&self) {
        self.is_forbidden.store(false, Relaxed);
    }

    fn of<'a>(worker: &Worker<'a>) -> &'a Self {
        let (runtime, id) = worker.address;
        &runtime.teams[id.team].unwinding
    }
}

/// Keeps the tasks of a job from beginning to unwind, until it is dropped.
pub(crate) struct Postponement<'a>(&'a AtomicUsize);

impl<'a> Postponement<'a> {
    pub(crate) fn new(worker: &Worker<'a>) -> Self {
        let count = &Unwinding::of(worker).postponements;
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Postponement<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Postpones unwinding until `task`, which is for the deque of `worker`, has run.
#[cold]
pub(crate) fn postpone_unwinding_for(task: Task, worker: &Worker<'_>) -> Task {
    let postponement = Postponement::new(worker);
    let run = move || {
        task.run();
        drop(postponement);
    };
    // SAFETY: The closure borrows only from the runtime, which outlives the workers that can run
    // it, and a task never unwinds.
    unsafe { Task::boxed(run) }
}

/// Whether the job of `worker` is cancelled, and is not one that runs to its end.
pub(crate) fn must_unwind(worker: &Worker<'_>) -> bool {
    let (runtime, id) = worker.address;
    let is_cancelled = runtime.tokens.team_shared(id.team).flags() & CANCELLED != 0;
    is_cancelled && cfg!(panic = "unwind") && !Unwinding::of(worker).is_forbidden.load(Relaxed)
}

/// Unwinds if the job of `worker` is cancelled, and unwinding is possible here.
#[cold]
pub(crate) fn unwind_if_cancelled(worker: &Worker<'_>) {
    let is_postponed = || Unwinding::of(worker).postponements.load(Relaxed) > 0;
    if must_unwind(worker) && !thread::panicking() && !is_postponed() {
        panic::resume_unwind(Box::new("the job was cancelled"));
    }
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
