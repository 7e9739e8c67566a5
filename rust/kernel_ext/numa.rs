// SPDX-License-Identifier: GPL-2.0

//! What Linux knows about the NUMA placement of a task's memory, without a walk of its pages.

use crate::bindings;
use kernel::{
    error::{from_err_ptr, to_result},
    ffi::c_void,
    prelude::*,
    task::Task,
};

/// The memory of a task's process. Policies that `mbind` has set on single ranges do not show.
pub struct TaskMemory {
    /// Its resident size in base pages, roughly.
    pub pages: u64,
    /// The only node that its memory policy or its cpuset names.
    pub bound_node: Option<u32>,
    /// The node on which NUMA balancing has seen most of the task's accesses.
    pub preferred_node: Option<u32>,
    /// Whether NUMA balancing could move it to any node: it has no memory policy, no cpuset that
    /// leaves out a node, and no hugetlb pages.
    pub is_migratable: bool,
}

impl TaskMemory {
    /// Reads it. This takes the task's `alloc_lock`, so it needs process context.
    pub fn of(task: &Task) -> Self {
        // SAFETY: The task is valid.
        let memory = unsafe { bindings::shim_task_memory(task.as_ptr()) };
        Self {
            pages: memory.pages.saturating_add(memory.hugetlb_pages),
            bound_node: memory.bound_node.try_into().ok(),
            preferred_node: memory.preferred_node.try_into().ok(),
            is_migratable: !memory.has_policy && !memory.has_cpuset && memory.hugetlb_pages == 0,
        }
    }
}

/// The sysctl `kernel.numa_balancing`.
///
/// # Invariants
///
/// The pointer is to an open `struct file`, of which this holds a reference.
pub struct NumaBalancing(*mut c_void);

// SAFETY: Any thread may read the file and drop a reference to it.
unsafe impl Send for NumaBalancing {}

impl NumaBalancing {
    /// Opens it. `None` on a kernel without NUMA balancing.
    pub fn open() -> Result<Option<Self>> {
        // SAFETY: It has no preconditions beyond a context that may sleep.
        match from_err_ptr(unsafe { bindings::shim_numa_balancing_open() }) {
            // INVARIANT: The shim has opened the file, and hands over its reference.
            Ok(file) => Ok(Some(Self(file))),
            Err(error) if error == ENOENT => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Whether Linux moves pages to the nodes of the tasks that use them.
    pub fn is_on(&self) -> Result<bool> {
        // SAFETY: The file is open, by the invariant.
        let mode = unsafe { bindings::shim_numa_balancing_read(self.0) };
        to_result(mode).map(|()| mode != 0)
    }
}

impl Drop for NumaBalancing {
    fn drop(&mut self) {
        // SAFETY: By the invariant this holds a reference, which it does not use again.
        unsafe { bindings::shim_numa_balancing_close(self.0) }
    }
}
