// SPDX-License-Identifier: GPL-2.0

//! The cgroup v2 that a task is in.

use crate::bindings;
use core::marker::PhantomData;
use kernel::{prelude::*, sync::rcu, task::Task};

/// A cgroup, borrowed under RCU.
///
/// # Invariants
///
/// The pointer is valid for `'a`.
pub struct Cgroup<'a>(*mut bindings::cgroup, PhantomData<&'a rcu::Guard>);

impl<'a> Cgroup<'a> {
    /// The cgroup of `task`.
    pub fn of(task: &'a Task, _rcu: &'a rcu::Guard) -> Self {
        // SAFETY: The task is valid, and RCU is held.
        let cgroup = unsafe { bindings::shim_task_cgroup(task.as_ptr()) };
        // INVARIANT: A cgroup is freed a grace period after its last task lets go of it.
        Self(cgroup, PhantomData)
    }

    /// Its path from the root of the hierarchy, cut short if `buffer` is too small.
    pub fn path<'b>(&self, buffer: &'b mut [u8]) -> &'b [u8] {
        // SAFETY: The cgroup is valid, and at most `buffer.len()` bytes are written.
        unsafe { bindings::shim_cgroup_path(self.0, buffer.as_mut_ptr(), buffer.len()) };
        buffer.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Its id, which is never reused.
    pub fn id(&self) -> u64 {
        // SAFETY: The cgroup is valid.
        unsafe { bindings::shim_cgroup_id(self.0) }
    }

    /// The id of its ancestor at `depth`, where the root is at 0. Ids are never reused.
    pub fn ancestor_id(&self, depth: usize) -> Option<u64> {
        // SAFETY: The cgroup is valid, and the call checks the depth.
        let ancestor = unsafe { bindings::shim_cgroup_ancestor(self.0, depth.try_into().ok()?) };
        // SAFETY: A cgroup keeps its ancestors valid.
        (!ancestor.is_null()).then(|| unsafe { bindings::shim_cgroup_id(ancestor) })
    }
}

/// The id of the cgroup at `path` in the caller's cgroup namespace, if any task is in or below it.
pub fn find_populated(path: &CStr) -> Option<u64> {
    // SAFETY: `path` ends in a NUL.
    Some(unsafe { bindings::shim_populated_cgroup_id(path.as_char_ptr()) }).filter(|&id| id != 0)
}
