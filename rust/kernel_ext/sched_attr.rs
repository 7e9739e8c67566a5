// SPDX-License-Identifier: GPL-2.0

//! Reading and setting all that `sched_setattr` does, but for the parameters of deadline tasks.

use crate::{
    affinity::with_pi_lock,
    bindings,
    priority::{class_of_policy, Class},
};
use kernel::{error::to_result, prelude::*, task::Task};

/// A task's `policy`, `rt_priority`, `nice`, `slice_ns`, `util_min`, `util_max` and
/// `reset_on_fork`. A slice of 0 is the default one.
pub type Attributes = bindings::shim_sched_attr;

/// A utilisation clamp that is not set.
pub const NO_CLAMP: u32 = u32::MAX;
/// Whether this kernel has utilisation clamps.
pub const HAS_CLAMPS: bool = cfg!(CONFIG_UCLAMP_TASK);

impl Attributes {
    /// The attributes of `task`. This takes its `pi_lock`, so scheduler hooks cannot call it.
    pub fn of(task: &Task) -> Self {
        Self::with(task, |attributes| *attributes)
    }

    /// Calls `inspect` with them, under that lock, so they cannot change until it returns.
    pub fn with<R>(task: &Task, inspect: impl FnOnce(&Self) -> R) -> R {
        with_pi_lock(task, |task| {
            // SAFETY: The task is valid, and its `pi_lock` is held.
            inspect(&unsafe { bindings::shim_task_sched_attr(task) })
        })
    }

    /// The class of its policy.
    pub fn class(&self) -> Class {
        class_of_policy(self.policy)
    }

    /// Whether the policy is `SCHED_DEADLINE`.
    pub fn is_deadline(&self) -> bool {
        self.policy == bindings::SCHED_DEADLINE
    }

    /// The same with the policy `SCHED_IDLE`, or with `SCHED_OTHER` in its place.
    pub fn with_idle(self, is_idle: bool) -> Self {
        let policy = match (is_idle, self.policy) {
            (true, _) => bindings::SCHED_IDLE,
            (false, bindings::SCHED_IDLE) => bindings::SCHED_NORMAL,
            (false, policy) => policy,
        };
        Self { policy, ..self }
    }

    /// The policy that a task has for a moment during a change to `wanted`, if that takes two calls.
    /// The kernel ignores the slice of a call that asks for `SCHED_IDLE`.
    pub fn policy_on_way_to(&self, wanted: &Self) -> Option<u32> {
        let takes_two = wanted.class() == Class::Idle && wanted.slice_ns != self.slice_ns;
        let is_batch = self.policy == bindings::SCHED_BATCH;
        takes_two.then_some(if is_batch {
            self.policy
        } else {
            bindings::SCHED_NORMAL
        })
    }

    /// Changes the attributes of `task` from `self` to `wanted`, without any check of permission.
    /// A real-time task keeps its slice, and a deadline task all but its nice value.
    pub fn change(mut self, task: &Task, wanted: &Self) -> Result {
        if let Some(policy) = self.policy_on_way_to(wanted) {
            self.write(task, &Self { policy, ..*wanted })?;
        }
        self.nice = wanted.nice;
        if self != *wanted && !wanted.is_deadline() {
            self.write(task, wanted)?;
        }
        // SAFETY: The task is valid, and the call ignores a value out of range.
        unsafe { bindings::set_user_nice(task.as_ptr(), wanted.nice.into()) };
        Ok(())
    }

    fn write(&mut self, task: &Task, wanted: &Self) -> Result {
        // Then a real-time policy that its user has set meanwhile makes the call fail.
        let keep_policy = self.policy == wanted.policy;
        let set_clamps = (self.util_min, self.util_max) != (wanted.util_min, wanted.util_max);
        *self = *wanted;
        // SAFETY: The task and `wanted` are valid, and the kernel checks the values.
        to_result(unsafe {
            bindings::shim_task_set_sched_attr(task.as_ptr(), wanted, keep_policy, set_clamps)
        })
    }
}
