// SPDX-License-Identifier: GPL-2.0

//! A task's scheduling settings, and those of its cgroups. Each may be stale once it is returned.

use crate::bindings;
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{prelude::*, sync::rcu, task::Task};

/// What a task's scheduling policy makes of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// `SCHED_IDLE`.
    Idle,
    /// Any policy that goes by weight.
    Normal,
    /// `SCHED_FIFO`, `SCHED_RR` or `SCHED_DEADLINE`.
    RealTime,
}

/// The class of `task`.
pub fn class(task: &Task) -> Class {
    // SAFETY: The task is valid.
    class_of_policy(unsafe { bindings::shim_task_policy(task.as_ptr()) })
}

pub(crate) fn class_of_policy(policy: u32) -> Class {
    match policy {
        bindings::SCHED_IDLE => Class::Idle,
        bindings::SCHED_FIFO | bindings::SCHED_RR | bindings::SCHED_DEADLINE => Class::RealTime,
        _ => Class::Normal,
    }
}

/// The nice value of `task`.
pub fn nice(task: &Task) -> i8 {
    // SAFETY: The task is valid.
    unsafe { bindings::shim_task_nice(task.as_ptr()) as i8 }
}

/// The scheduler's decaying averages of a task's time, where 1,024 is all of it.
pub struct LoadAverages {
    /// The time that it ran.
    pub running: usize,
    /// The time that it ran or waited for a CPU.
    pub runnable: usize,
}

/// The averages of `task`. They are not kept up to date for a real-time task.
pub fn load_averages(task: &Task) -> LoadAverages {
    LoadAverages {
        // SAFETY: The task is valid.
        running: unsafe { bindings::shim_task_util_avg(task.as_ptr()) },
        // SAFETY: The task is valid.
        runnable: unsafe { bindings::shim_task_runnable_avg(task.as_ptr()) },
    }
}

/// The CPU controller's state in a cgroup other than the root, borrowed under RCU.
///
/// # Invariants
///
/// The pointer is valid for `'a`, and the state belongs to the CPU controller.
#[derive(Clone, Copy)]
pub struct CpuCgroup<'a>(
    NonNull<bindings::cgroup_subsys_state>,
    PhantomData<&'a rcu::Guard>,
);

impl<'a> CpuCgroup<'a> {
    /// # Safety
    ///
    /// `css` must be null, or a state of the CPU controller that is valid for `'a`.
    unsafe fn unless_root(css: *mut bindings::cgroup_subsys_state) -> Option<Self> {
        // SAFETY: A state that is not null is valid, and its parent never changes.
        let css = NonNull::new(css).filter(|css| unsafe { !(*css.as_ptr()).parent.is_null() })?;
        // INVARIANT: The caller promises it.
        Some(Self(css, PhantomData))
    }

    /// The nearest cgroup of `task` that has the controller.
    pub fn of(task: &'a Task, _rcu: &'a rcu::Guard) -> Option<Self> {
        // SAFETY: The task is valid and keeps its cgroups' states, which are freed a grace period
        // after their last task has left. RCU is held for `'a`.
        unsafe { Self::unless_root(bindings::shim_task_cpu_css(task.as_ptr())) }
    }

    /// Its parent.
    pub fn parent(self) -> Option<Self> {
        // SAFETY: The state is valid, and holds a reference to its parent until it is freed.
        unsafe { Self::unless_root((*self.0.as_ptr()).parent) }
    }

    /// Its id, which is higher than its parent's and never reused.
    pub fn id(self) -> u64 {
        // SAFETY: The state is valid, and holds a reference to its cgroup.
        unsafe { bindings::shim_cgroup_id((*self.0.as_ptr()).cgroup) }
    }

    /// Its distance from the root.
    pub fn depth(self) -> usize {
        // SAFETY: As for `id`.
        unsafe { (*(*self.0.as_ptr()).cgroup).level as usize }
    }

    /// `name` must be a file whose handler only reads a field, since RCU is held.
    fn read(self, name: &CStr) -> Option<u64> {
        // SAFETY: The state is valid and the CPU controller's, and `name` ends in a NUL.
        let value = unsafe { bindings::shim_cpu_css_read(self.0.as_ptr(), name.as_char_ptr()) };
        value.try_into().ok()
    }

    /// `cpu.weight`.
    pub fn weight(self) -> u32 {
        self.read(c"weight").map_or(100, |weight| weight as u32)
    }

    /// `cpu.idle`.
    pub fn is_idle(self) -> bool {
        self.read(c"idle") == Some(1)
    }

    /// `cpu.max`: the quota and its period in microseconds, if there is a limit.
    pub fn bandwidth_us(self) -> Option<(u64, u64)> {
        Some((self.read(c"cfs_quota_us")?, self.read(c"cfs_period_us")?))
    }
}
