// SPDX-License-Identifier: GPL-2.0

//! Allocations that another task's memory cgroup pays for.

use crate::{bindings, worker::lend};
use kernel::{
    alloc::{flags::__GFP_NOWARN, Flags},
    prelude::*,
    task::Task,
};

/// Flags for a small allocation that is charged, and never waits for the cgroup that pays.
///
/// A cgroup at its limit would keep the caller in reclaim, with whatever locks that holds. So the
/// charge is forced, and the cgroup's own next allocation makes up for it.
pub fn flags() -> Flags {
    (GFP_KERNEL_ACCOUNT & !GFP_KERNEL) | GFP_ATOMIC | __GFP_NOWARN
}

/// Runs `allocate` with [`flags`], at the cost of the cgroup of `task`. This works in any context.
pub fn charge<R, E: Into<Error>>(
    task: &Task,
    allocate: impl FnOnce(Flags) -> Result<R, E>,
) -> Result<R> {
    let work = || allocate(flags()).map_err(Into::into);
    // SAFETY: The task is valid, and the shim makes one call, in this thread.
    unsafe {
        lend(work, |entry, data| {
            bindings::shim_with_memcg_of(task.as_ptr(), entry, data)
        })
    }
}
