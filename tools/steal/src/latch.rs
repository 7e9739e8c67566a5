// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Latches, which tell a waiting thread that a task has ended.

use crate::core_tokens::{DoneFlag, WorkerId};
use crate::{runtime::Runtime, worker::Worker};
use std::{
    sync::atomic::{AtomicBool, Ordering::*},
    thread::{self, Thread},
};

pub(crate) trait Latch: Sync {
    /// # Safety
    ///
    /// `this` must be valid on entry. Its owner may free it before this returns.
    unsafe fn set(this: *const Self);
}

/// The latch of a worker, which runs other tasks meanwhile. Only a worker of its runtime may set
/// it.
pub(crate) struct WorkerLatch<'a> {
    pub(crate) flag: DoneFlag,
    owner: &'a (&'a Runtime, WorkerId),
}

impl<'a> WorkerLatch<'a> {
    #[inline]
    pub(crate) fn new(owner: &'a Worker<'a>) -> Self {
        Self {
            flag: DoneFlag::default(),
            owner: &owner.address,
        }
    }
}

impl Latch for WorkerLatch<'_> {
    unsafe fn set(this: *const Self) {
        // SAFETY: The owner waits until the flag is set. The runtime outlives that, since the
        // calling thread holds it too.
        let (runtime, id) = unsafe { *(*this).owner };
        // SAFETY: The flag is valid until this one atomic access.
        if unsafe { (*this).flag.set() } {
            runtime.tokens.wake_waiter(runtime, id);
        }
    }
}

/// The latch of any other thread, which sleeps meanwhile.
pub(crate) struct ThreadLatch {
    is_set: AtomicBool,
    owner: Thread,
}

impl ThreadLatch {
    pub(crate) fn new() -> Self {
        Self {
            is_set: AtomicBool::new(false),
            owner: thread::current(),
        }
    }

    pub(crate) fn wait(&self) {
        while !self.is_set.load(Acquire) {
            thread::park();
        }
    }
}

impl Latch for ThreadLatch {
    unsafe fn set(this: *const Self) {
        // SAFETY: The owner waits until the store, after which `this` is not used.
        let owner = unsafe {
            let owner = (*this).owner.clone();
            (*this).is_set.store(true, Release);
            owner
        };
        owner.unpark();
    }
}
