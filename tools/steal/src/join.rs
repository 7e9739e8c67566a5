// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Two closures side by side.

use crate::{
    cancel::postpone_unwinding_for,
    host,
    latch::WorkerLatch,
    task::{catch, discard, StackTask},
    worker::Worker,
    Pool,
};
use std::{panic, thread};

/// Runs `a` and `b`, perhaps in parallel, and returns both results.
///
/// Both run, unless the job is cancelled. If one panics, the panic resumes here once the other has
/// ended; if both do, it is that of `a`. Outside a [`Pool`], the global one is used.
#[inline]
pub fn join<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    // SAFETY: The reference ends with this call.
    match unsafe { Worker::current() } {
        Some(worker) => join_on(worker, a, b),
        None => join_from_outside(a, b),
    }
}

#[cold]
fn join_from_outside<RA: Send, RB: Send>(
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce() -> RB + Send,
) -> (RA, RB) {
    match host::adopted() {
        Some(host) => host.join(a, b),
        None => Pool::global().install(|| {
            Worker::with(|worker| join_on(worker.expect("a pool runs on workers"), a, b))
        }),
    }
}

#[inline]
fn join_on<'w, RA: Send, RB: Send>(
    worker: &'w Worker<'w>,
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce() -> RB + Send,
) -> (RA, RB) {
    let b = StackTask::new(b, WorkerLatch::new(worker));
    // SAFETY: Nothing below unwinds or returns before the task is back or its latch is set.
    let mut task = unsafe { b.task() };
    if thread::panicking() {
        task = postpone_unwinding_for(task, worker);
    }
    let a = catch(|| {
        worker.push(task);
        a()
    });
    let a = match a {
        Ok(result) => result,
        Err(payload) => {
            worker.wait_for(&b.latch.flag);
            discard(b);
            panic::resume_unwind(payload);
        }
    };
    while !b.latch.flag.is_set() {
        match worker.pop() {
            Some(task) if b.is(&task) => break,
            // This task was spawned into an enclosing scope, or wraps `b`.
            Some(task) => task.run(),
            None => worker.wait_for(&b.latch.flag),
        }
    }
    (a, b.finish())
}

/// A task boundary and nothing else: lets the worker give up its core, if the job has lost one.
///
/// Call it now and then in a task that runs long without spawning. It unwinds if the job is
/// [cancelled](crate::server::Server::cancel).
#[inline]
pub fn boundary() {
    Worker::with(|worker| match (worker, host::adopted()) {
        (Some(worker), _) => worker.boundary(),
        (None, Some(host)) => (host.boundary)(),
        (None, None) => {}
    });
}
