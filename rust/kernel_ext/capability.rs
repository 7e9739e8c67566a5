// SPDX-License-Identifier: GPL-2.0

//! Capabilities in the initial user namespace.

use crate::bindings;
use kernel::{prelude::*, task::Task};

/// One of the capabilities of `capabilities(7)`.
///
/// # Invariants
///
/// The number is at most `CAP_LAST_CAP`.
#[derive(Clone, Copy)]
pub struct Capability(c_int);

impl Capability {
    /// `CAP_SYS_ADMIN`.
    // INVARIANT: The kernel defines this capability.
    pub const SYS_ADMIN: Self = Self(bindings::CAP_SYS_ADMIN as c_int);

    /// Fails with `EPERM` unless the current task may use it. Security modules log a denial.
    pub fn require(self) -> Result {
        // SAFETY: By the invariant, the number is valid.
        let is_capable = unsafe { bindings::capable(self.0) };
        is_capable.then_some(()).ok_or(EPERM)
    }

    /// Whether the current task may use it. Nothing is logged, so this suits an operation that
    /// goes ahead either way.
    pub fn is_held_by_current(self) -> bool {
        // SAFETY: By the invariant, the number is valid.
        unsafe { bindings::shim_capable_noaudit(self.0) }
    }

    /// Whether `task` has it, other than through a set-user-ID program that anyone could start.
    /// Security modules are not asked, so this must not decide on access.
    pub fn is_held_by_user_of(self, task: &Task) -> bool {
        // SAFETY: The task is valid, and by the invariant so is the number.
        unsafe { bindings::shim_task_user_has_capability(task.as_ptr(), self.0) }
    }
}
