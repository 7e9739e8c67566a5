// SPDX-License-Identifier: GPL-2.0

//! Kernel threads that are joined when dropped.

use crate::{bindings, sched_attr::Attributes};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{aref::ARef, Arc},
    task::{might_sleep, Task},
};

/// The work of a [`KThread`].
pub trait Body: Send + Sync + 'static {
    /// Runs in the thread, which ends when this returns.
    fn run(&self);
}

/// A kernel thread. Dropping it waits for [`Body::run`] to return, so tell that to return first.
/// A thread that is dropped before it was first scheduled never runs.
pub struct KThread<T: Body> {
    task: ARef<Task>,
    body: Arc<T>,
}

impl<T: Body> KThread<T> {
    /// Starts a thread called `name` at the priority `nice`.
    pub fn spawn(name: &CStr, nice: i8, body: Arc<T>) -> Result<Self> {
        let data = Arc::as_ptr(&body).cast_mut().cast();
        // SAFETY: `body` outlives the thread, which `drop` joins. The format takes one string.
        let task = from_err_ptr(unsafe {
            bindings::kthread_create_on_node(
                Some(Self::entry),
                data,
                bindings::NUMA_NO_NODE,
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })?;
        // SAFETY: The new task is valid, and cannot end before it is woken.
        let task = ARef::from(unsafe { crate::task::from_raw(task) });
        // SAFETY: The task is valid, and the call ignores a value out of range.
        unsafe { bindings::set_user_nice(task.as_ptr(), nice.into()) };
        task.wake_up();
        Ok(Self { task, body })
    }

    /// The thread's task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Leaves the thread only the CPU time that nothing else wants.
    pub fn demote(&self) {
        self.adjust(|attributes| attributes.with_idle(true));
    }

    /// Gives the thread the lowest real-time priority, with which it preempts any ordinary task.
    pub fn set_real_time(&self) {
        self.adjust(|attributes| Attributes {
            policy: bindings::SCHED_FIFO,
            rt_priority: 1,
            ..attributes
        });
    }

    /// Sets its time slice. When it wakes, it preempts a task that has a longer one.
    pub fn set_slice(&self, slice_ns: u32) {
        self.adjust(|attributes| Attributes {
            slice_ns,
            ..attributes
        });
    }

    fn adjust(&self, change: impl FnOnce(Attributes) -> Attributes) {
        let attributes = Attributes::of(&self.task);
        // If the kernel refuses, the thread still does its work.
        let _ = attributes.change(&self.task, &change(attributes));
    }

    /// What the thread works on.
    pub fn body(&self) -> &T {
        &self.body
    }

    /// # Safety
    ///
    /// `data` must point to a `T` that outlives the call.
    unsafe extern "C" fn entry(data: *mut c_void) -> c_int {
        // SAFETY: The caller promises it.
        unsafe { &*data.cast::<T>() }.run();
        0
    }
}

impl<T: Body> Drop for KThread<T> {
    fn drop(&mut self) {
        // SAFETY: The task is a kernel thread, and our reference keeps it valid if it has ended.
        unsafe { bindings::kthread_stop(self.task.as_ptr()) };
    }
}

/// Lets other tasks run, in a long loop on a kernel that is not preemptible.
pub fn cond_resched() {
    // SAFETY: It has no preconditions beyond a context that may sleep.
    unsafe { bindings::shim_cond_resched() }
}

/// Lets a task that the caller has woken take its CPU now, if the scheduler prefers that task. With
/// lazy preemption, a kernel thread otherwise keeps the CPU until the next tick.
pub fn reschedule() {
    might_sleep();
    // SAFETY: It has no preconditions beyond a context that may sleep.
    unsafe { bindings::schedule() }
}
