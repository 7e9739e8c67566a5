// SPDX-License-Identifier: GPL-2.0

//! Who a task works for.

use crate::bindings;
use kernel::task::Task;

/// The user whose limits `task` counts against, as a uid of the initial namespace.
///
/// That is its real uid, unless it is inside a user namespace that an ordinary user has made: a
/// range of subordinate uids does not make one user many.
pub fn owner_uid(task: &Task) -> u32 {
    // SAFETY: The task is valid.
    let maker = |level| unsafe { bindings::shim_task_user_ns_owner(task.as_ptr(), level) };
    let mut makers = (1..).map(maker).take_while(|&uid| uid != u32::MAX);
    let maker = makers.find(|&uid| uid != 0);
    maker.unwrap_or_else(|| task.uid().into_raw().val)
}

/// Whether `task` can see every process on the machine.
pub fn is_in_initial_pid_namespace(task: &Task) -> bool {
    // SAFETY: The task is valid.
    unsafe { bindings::shim_task_in_init_pid_ns(task.as_ptr()) }
}
