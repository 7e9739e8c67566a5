// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Any number of tasks that one thread waits for: what `scope` and the C API are made of.

use crate::{
    latch::{Latch, ThreadLatch, WorkerLatch},
    pool::CallerGuard,
    runtime::Runtime,
    task::{SharedPtr, Task},
    worker::Worker,
    Pool,
};
use std::sync::atomic::{AtomicUsize, Ordering::*};

enum Owner<'a> {
    Worker(WorkerLatch<'a>),
    Thread(ThreadLatch, #[expect(dead_code)] CallerGuard<'a>),
}

pub(crate) struct Group<'a> {
    /// The unfinished tasks, and one more until the owner waits.
    pending: AtomicUsize,
    owner: Owner<'a>,
    runtime: &'a Runtime,
    team: usize,
}

impl<'a> Group<'a> {
    /// The tasks go to the team of `worker`, or else to the global pool.
    pub(crate) fn new(worker: Option<&'a Worker<'a>>) -> Self {
        let (owner, runtime, team) = match worker {
            Some(worker) => {
                let (runtime, id) = worker.address;
                (Owner::Worker(WorkerLatch::new(worker)), runtime, id.team)
            }
            None => {
                let pool = Pool::global();
                let owner = Owner::Thread(ThreadLatch::new(), pool.add_caller());
                (owner, pool.runtime(), 0)
            }
        };
        Self {
            pending: AtomicUsize::new(1),
            owner,
            runtime,
            team,
        }
    }

    /// # Safety
    ///
    /// The group must not move or be dropped until [`Group::wait`] has returned, and what `work`
    /// borrows must live as long. `work` must not unwind. Once `wait` has begun, only the
    /// group's tasks may spawn.
    pub(crate) unsafe fn spawn(&self, work: impl FnOnce() + Send) {
        self.pending.fetch_add(1, Relaxed);
        let group = SharedPtr(self);
        let run = move || {
            let group = group;
            work();
            // SAFETY: This task still counts, so the owner waits.
            unsafe { Self::finish_one(group.0) }
        };
        // SAFETY: `work` outlives the task and does not unwind, by this function's contract.
        let task = unsafe { Task::boxed(run) };
        Worker::with(|worker| match worker {
            Some(worker) if worker.belongs_to(self.runtime, self.team) => worker.push(task),
            _ => self.runtime.inject(self.team, task),
        });
    }

    /// # Safety
    ///
    /// The caller must hold one of the counts in `pending`.
    unsafe fn finish_one(this: *const Self) {
        // SAFETY: The group lives while it has a count, and after the last until its latch is set.
        unsafe {
            if (*this).pending.fetch_sub(1, AcqRel) == 1 {
                match &(*this).owner {
                    Owner::Worker(latch) => WorkerLatch::set(latch),
                    Owner::Thread(latch, _) => ThreadLatch::set(latch),
                }
            }
        }
    }

    /// Returns when all tasks have ended. Call it once, on the thread that made the group.
    pub(crate) fn wait(&self) {
        if self.pending.fetch_sub(1, AcqRel) == 1 {
            return;
        }
        match &self.owner {
            Owner::Worker(latch) => Worker::with(|worker| {
                let worker = worker.expect("a worker made the group");
                worker.wait_for(&latch.flag)
            }),
            Owner::Thread(latch, _) => latch.wait(),
        }
    }
}
