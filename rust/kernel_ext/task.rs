// SPDX-License-Identifier: GPL-2.0

//! Finding tasks, and reading what the scheduler knows about them.

use crate::{
    bindings,
    priority::{self, Class},
};
use kernel::{
    sync::{aref::ARef, rcu},
    task::{Pid, Task},
};

/// Borrows a task.
///
/// # Safety
///
/// `task` must be valid, with a non-zero reference count, for `'a`.
pub(crate) unsafe fn from_raw<'a>(task: *mut bindings::task_struct) -> &'a Task {
    // SAFETY: `Task` is a transparent wrapper, and the caller promises the rest.
    unsafe { &*task.cast() }
}

/// Borrows a task from a pid or a thread list.
///
/// # Safety
///
/// `task` must be null, or have been found in one of these under `_rcu`.
unsafe fn found(task: *mut bindings::task_struct, _rcu: &rcu::Guard) -> Option<&Task> {
    // SAFETY: A listed task keeps a reference until a grace period after it is unlisted.
    (!task.is_null()).then(|| unsafe { from_raw(task) })
}

/// The thread with the id `pid` in the caller's namespace.
pub fn by_pid(pid: Pid) -> Option<ARef<Task>> {
    borrow_by_pid(pid, &rcu::read_lock()).map(ARef::from)
}

/// As [`by_pid`], without taking a reference.
pub(crate) fn borrow_by_pid(pid: Pid, rcu: &rcu::Guard) -> Option<&Task> {
    // SAFETY: The lookup runs under RCU.
    unsafe { found(bindings::shim_task_by_vpid(pid), rcu) }
}

/// Every thread on the machine, in order of pid. The caller may sleep between them.
pub fn all() -> impl Iterator<Item = ARef<Task>> {
    let mut pid = 0;
    core::iter::from_fn(move || loop {
        let rcu = rcu::read_lock();
        let mut next = pid + 1;
        // SAFETY: The lookup runs under RCU, and `next` is writable.
        let task = unsafe { found(bindings::shim_task_at_or_after(&mut next), &rcu) };
        if next == 0 {
            return None;
        }
        pid = next;
        if let Some(task) = task {
            return Some(task.into());
        }
    })
}

/// Puts the current task behind the others on its run queue, as `sched_yield` does.
pub fn yield_now() {
    // SAFETY: It has no preconditions beyond a context that may sleep.
    unsafe { bindings::shim_yield() }
}

/// Names a process for as long as a reference to one of its tasks is held, even a dead one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessKey(usize);

/// More facts about a [`Task`]. Each may be stale by the time it is returned.
pub trait TaskExt {
    /// Whether it is a kernel thread.
    fn is_kernel_thread(&self) -> bool;
    /// Whether io_uring has made it.
    fn is_io_worker(&self) -> bool;
    /// Whether it has begun to exit.
    fn is_exiting(&self) -> bool;
    /// Whether it is still being forked.
    fn is_unborn(&self) -> bool;
    /// Whether it runs or waits for a CPU.
    fn is_runnable(&self) -> bool;
    /// Whether it is on a run queue, as it still is for a moment after it has begun to wait.
    fn is_queued(&self) -> bool;
    /// Whether it is running right now.
    fn is_on_cpu(&self) -> bool;

    /// Whether a signal or its cgroup's freezer has stopped it.
    fn is_stopped(&self) -> bool;
    /// Whether it is to die, stop or freeze before it next runs in user mode.
    fn must_halt(&self) -> bool;
    /// Whether it is anywhere in `exit` or `exec`. [`TaskExt::is_exiting`] begins later.
    fn leaves_program(&self) -> bool;
    /// Whether it has a real-time priority, if only one that it inherits through a lock.
    fn runs_real_time(&self) -> bool;
    /// Whether its mask may be narrowed without asking it. Real-time tasks do not share a CPU
    /// fairly, and deadline tasks and some of the kernel's refuse.
    fn is_movable(&self) -> bool;
    /// Whether it gives way to ordinary tasks: it is niced, `SCHED_IDLE`, or the idle task.
    fn yields(&self) -> bool;
    /// A value that stays the same throughout one fork of this task. A different one proves that
    /// the fork is over, which nothing else says of one that fails. This takes its `pi_lock`.
    fn fork_marker(&self) -> u64;
    /// The CPU it runs on, or last ran on.
    fn cpu(&self) -> u32;
    /// Its CPU time in nanoseconds, as of the last tick or switch.
    fn run_time_ns(&self) -> u64;
    /// How long it has waited in run queues, up to the last time that it got a CPU.
    fn wait_ns(&self) -> u64;
    /// How often it has left its CPU to sleep.
    fn sleeps(&self) -> u64;
    /// How often it has left its CPU and stayed runnable.
    fn preemptions(&self) -> u64;

    /// A number that all threads of a process share, and that each `exec` changes.
    fn exec_id(&self) -> u64;
    /// Its command name, padded with NULs.
    fn name(&self) -> [u8; 16];
    /// The pid of its process, in the first namespace.
    fn process_id(&self) -> Pid;
    /// Its process.
    fn process(&self) -> ProcessKey;
    /// The threads of its process, oldest first.
    fn threads<'a>(&'a self, rcu: &'a rcu::Guard) -> impl Iterator<Item = &'a Task>;

    /// The oldest thread of its process that is not exiting.
    fn live_thread(&self) -> Option<ARef<Task>> {
        let rcu = rcu::read_lock();
        let thread = self.threads(&rcu).find(|thread| !thread.is_exiting());
        thread.map(ARef::from)
    }
}

fn has_flag(task: &Task, flag: u32) -> bool {
    // SAFETY: The task is valid.
    unsafe { bindings::shim_task_flags(task.as_ptr()) & flag != 0 }
}

fn state(task: &Task) -> u32 {
    // SAFETY: The task is valid.
    unsafe { bindings::shim_task_state(task.as_ptr()) }
}

impl TaskExt for Task {
    fn is_kernel_thread(&self) -> bool {
        has_flag(self, bindings::PF_KTHREAD)
    }

    fn is_io_worker(&self) -> bool {
        has_flag(self, bindings::PF_IO_WORKER)
    }

    fn is_exiting(&self) -> bool {
        has_flag(self, bindings::PF_EXITING)
    }

    fn is_unborn(&self) -> bool {
        state(self) == bindings::TASK_NEW
    }

    fn is_runnable(&self) -> bool {
        state(self) == bindings::TASK_RUNNING
    }

    fn is_queued(&self) -> bool {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_queued(self.as_ptr()) }
    }

    fn is_on_cpu(&self) -> bool {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_on_cpu(self.as_ptr()) }
    }

    fn is_stopped(&self) -> bool {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_stopped(self.as_ptr()) }
    }

    fn must_halt(&self) -> bool {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_must_halt(self.as_ptr()) }
    }

    fn leaves_program(&self) -> bool {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_leaves_program(self.as_ptr()) }
    }

    fn runs_real_time(&self) -> bool {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_runs_real_time(self.as_ptr()) }
    }

    fn yields(&self) -> bool {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_yields(self.as_ptr()) }
    }

    fn is_movable(&self) -> bool {
        priority::class(self) != Class::RealTime
            && !has_flag(self, bindings::PF_KTHREAD | bindings::PF_NO_SETAFFINITY)
    }

    fn fork_marker(&self) -> u64 {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_fork_marker(self.as_ptr()) }
    }

    fn cpu(&self) -> u32 {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_cpu(self.as_ptr()) }
    }

    #[inline]
    fn run_time_ns(&self) -> u64 {
        // SAFETY: The task is valid.
        unsafe { (&raw const (*self.as_ptr()).se.sum_exec_runtime).read_volatile() }
    }

    fn wait_ns(&self) -> u64 {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_run_delay(self.as_ptr()) }
    }

    fn sleeps(&self) -> u64 {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_sleeps(self.as_ptr()) }
    }

    fn preemptions(&self) -> u64 {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_preemptions(self.as_ptr()) }
    }

    fn exec_id(&self) -> u64 {
        // SAFETY: The task is valid.
        unsafe { bindings::shim_task_exec_id(self.as_ptr()) }
    }

    fn name(&self) -> [u8; 16] {
        let mut name = [0; bindings::TASK_COMM_LEN as usize];
        // SAFETY: The task is valid, and `name` holds `TASK_COMM_LEN` bytes.
        unsafe { bindings::shim_task_comm(self.as_ptr(), name.as_mut_ptr()) };
        name
    }

    fn process_id(&self) -> Pid {
        // SAFETY: The task is valid, and its `tgid` does not change once it has been made.
        unsafe { (*self.as_ptr()).tgid }
    }

    fn process(&self) -> ProcessKey {
        // SAFETY: `signal` never changes, and is freed only with the last task that points to it.
        ProcessKey(unsafe { (*self.as_ptr()).signal }.addr())
    }

    fn threads<'a>(&'a self, rcu: &'a rcu::Guard) -> impl Iterator<Item = &'a Task> {
        // SAFETY: The list's head is in `signal`, which `self` keeps valid, and RCU is held.
        let first = unsafe { found(bindings::shim_first_thread(self.as_ptr()), rcu) };
        core::iter::successors(first, move |thread| {
            // SAFETY: `thread` was found in the list under this same guard.
            unsafe { found(bindings::shim_next_thread(thread.as_ptr()), rcu) }
        })
    }
}
