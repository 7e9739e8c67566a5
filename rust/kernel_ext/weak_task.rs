// SPDX-License-Identifier: GPL-2.0

//! A name for a thread that does not keep its memory from being freed.

use crate::{bindings, task};
use kernel::{
    sync::{aref::ARef, rcu},
    task::{Pid, Task},
};

/// Names a thread until it is reaped, or takes its leader's place in `exec`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WeakTask {
    pid: Pid,
    /// Tells it from later threads with that number.
    start_ns: u64,
}

impl WeakTask {
    /// The name of `task`.
    pub fn of(task: &Task) -> Self {
        Self {
            pid: task.pid(),
            // SAFETY: The task is valid. Only its own `exec` writes the field, as one aligned word.
            start_ns: unsafe { (&raw const (*task.as_ptr()).start_time).read_volatile() },
        }
    }

    /// The thread, if it is still there.
    pub fn upgrade(self) -> Option<ARef<Task>> {
        let (_rcu, mut pid) = (rcu::read_lock(), self.pid);
        // SAFETY: The lookup runs under RCU, and `pid` is writable.
        let found = unsafe { bindings::shim_task_at_or_after(&mut pid) };
        // SAFETY: A listed task keeps a reference until a grace period after it is unlisted.
        let found = (!found.is_null()).then(|| unsafe { task::from_raw(found) });
        found.filter(|task| Self::of(task) == self).map(ARef::from)
    }
}
