// SPDX-License-Identifier: GPL-2.0

//! Reading, setting and observing the CPU affinity of tasks.

use crate::{
    bindings,
    cpu::{read_mask, CpuBits, MAX_CPUS},
    ftrace::Arguments,
    task::{self, TaskExt},
};
use core::ptr;
use kernel::{
    cpu::nr_cpu_ids,
    error::to_result,
    prelude::*,
    sync::rcu,
    task::{might_sleep, Pid, Task},
};

/// The two masks that the kernel keeps for a task.
#[derive(Clone, Copy)]
pub struct Masks {
    /// Where it may run.
    pub allowed: CpuBits,
    /// What `sched_setaffinity` last asked for. Later changes of its cpuset stay within this.
    pub requested: Option<CpuBits>,
}

pub(crate) fn with_pi_lock<R>(
    task: &Task,
    work: impl FnOnce(*mut bindings::task_struct) -> R,
) -> R {
    // SAFETY: The task is valid.
    unsafe { bindings::shim_pi_lock(task.as_ptr()) };
    let result = work(task.as_ptr());
    // SAFETY: The lock was taken above.
    unsafe { bindings::shim_pi_unlock(task.as_ptr()) };
    result
}

/// Reads the masks of `task`. This takes its `pi_lock`, so scheduler hooks cannot call it.
pub fn get(task: &Task) -> Masks {
    // SAFETY: `pi_lock` keeps both masks from being changed or freed.
    with_pi_lock(task, |task| unsafe {
        let requested = (*task).user_cpus_ptr;
        Masks {
            allowed: read_mask(&raw const (*task).cpus_mask),
            requested: (!requested.is_null()).then(|| read_mask(requested)),
        }
    })
}

/// Calls `inspect` with [`Masks::allowed`] of `task`, which cannot change until it returns. That
/// runs under the task's `pi_lock`.
pub fn with_allowed<R>(task: &Task, inspect: impl FnOnce(&CpuBits) -> R) -> R {
    with_pi_lock(task, |task| {
        // SAFETY: `pi_lock` keeps the mask from being changed.
        inspect(&unsafe { read_mask(&raw const (*task).cpus_mask) })
    })
}

/// Makes a call of `sched_getaffinity(pid, mask)` give what `answer` says about its task.
///
/// The answer goes into the caller's mask, and the function is left to fill one that nobody reads.
/// So it still asks the security modules, and its caller discards the answer if they refuse.
///
/// # Safety
///
/// `arguments` must be those of such a call, which the current task is about to make from a
/// [`FunctionHook`](crate::ftrace::FunctionHook). The function does not sleep, so removing the hook
/// then waits until it is done with this module's mask.
pub(crate) unsafe fn answer_query(
    arguments: &mut Arguments,
    answer: impl FnOnce(&Task) -> CpuBits,
) {
    const NO_TASK: usize = u32::MAX as usize;

    let [pid, mask] = arguments;
    let rcu = rcu::read_lock();
    let cpus = match pid.addr() as Pid {
        0 => Some(answer(current!())),
        pid => task::borrow_by_pid(pid, &rcu).map(answer),
    };
    let Some(cpus) = cpus else {
        // A task that is born with this pid meanwhile must not be found without the hook.
        *pid = ptr::without_provenance_mut(NO_TASK);
        return;
    };
    // SAFETY: The function may write its mask, and `cpus` holds `MAX_CPUS` bits. Asking for the
    // sink has no preconditions.
    unsafe {
        bindings::shim_cpumask_write(mask.cast(), cpus.as_ptr().cast(), MAX_CPUS);
        *mask = bindings::shim_cpumask_sink().cast();
    }
}

/// Lets `task` run only on `cpus`, and waits until it is there. This ignores its cpuset.
pub fn set(task: &Task, cpus: &CpuBits) -> Result {
    might_sleep();
    if nr_cpu_ids() > MAX_CPUS {
        return Err(EOVERFLOW);
    }
    // SAFETY: The task is valid. The kernel reads no more of a mask than `cpumask_size()`, which
    // is `nr_cpu_ids` bits rounded up, or `NR_CPUS` bits where that is at most 256.
    to_result(unsafe { bindings::set_cpus_allowed_ptr(task.as_ptr(), cpus.as_ptr().cast()) })
}

/// Whether [`set`] may have to wait for `task` itself, which takes as long as that is kept from
/// running. It does if the task has to leave its CPU from within `migrate_disable`.
pub fn may_wait_for(task: &Task, cpus: &CpuBits) -> bool {
    let cpu = task.cpu();
    let word = cpus.get((cpu / u64::BITS) as usize).unwrap_or(&0);
    // SAFETY: The task is valid.
    let is_pinned = unsafe { bindings::shim_task_migration_disabled(task.as_ptr()) };
    word >> (cpu % u64::BITS) & 1 == 0 && (is_pinned || task.is_runnable())
}

/// Puts back [`Masks::requested`], which the kernel forgets when it has to move a task off its
/// last CPU. Does nothing if the task has such a mask.
pub fn reinstate_requested(task: &Task, cpus: &CpuBits) -> Result {
    if nr_cpu_ids() > MAX_CPUS {
        return Err(EOVERFLOW);
    }
    let mask = KBox::into_raw(KBox::new(*cpus, GFP_KERNEL)?);
    // SAFETY: `pi_lock` protects the pointer. The kernel wants memory from `kmalloc` that holds
    // both `cpumask_size()` bytes and an `rcu_head`, as this does, and takes over freeing it.
    let installed = with_pi_lock(task, |task| unsafe {
        let vacant = (*task).user_cpus_ptr.is_null();
        if vacant {
            (*task).user_cpus_ptr = mask.cast();
        }
        vacant
    });
    if !installed {
        // SAFETY: The box is still ours.
        drop(unsafe { KBox::from_raw(mask) });
    }
    Ok(())
}

/// A change of affinity that is about to be made.
///
/// The scheduler's `SCA_*` flags are private and may be renumbered, so its three callers of
/// `__set_cpus_allowed_ptr` on x86 are told apart without them:
///
/// | Caller                 | New mask                   | Flags |
/// |------------------------|----------------------------|-------|
/// | `migrate_enable`       | the task's own `cpus_mask` | some  |
/// | `sched_setaffinity`    | a temporary                | some  |
/// | `set_cpus_allowed_ptr` | its argument               | none  |
///
/// # Invariants
///
/// `new_mask` is valid, and `user_mask` is null or valid.
pub struct Change<'a>(&'a bindings::shim_affinity_context);

impl<'a> Change<'a> {
    /// Returns `None` if `task` is given the mask that it has, as `migrate_enable` does.
    ///
    /// # Safety
    ///
    /// `task` and `context` must be the arguments of a call to `__set_cpus_allowed_ptr` that lasts
    /// for `'a`.
    pub(crate) unsafe fn from_raw(task: &Task, context: *const c_void) -> Option<Self> {
        // SAFETY: The shim's struct mirrors the scheduler's.
        let context = unsafe { &*context.cast::<bindings::shim_affinity_context>() };
        // SAFETY: The task is valid, and only the address of its field is taken.
        let task_mask = unsafe { &raw const (*task.as_ptr()).cpus_mask };
        // INVARIANT: The scheduler is about to use the same pointers.
        (!ptr::eq(context.new_mask, task_mask)).then_some(Self(context))
    }

    /// The new mask. Unless [`Self::is_request`], it is yet to be narrowed to the requested one.
    pub fn mask(&self) -> CpuBits {
        // SAFETY: Valid by the invariant.
        unsafe { read_mask(self.0.new_mask) }
    }

    /// Whether this is `sched_setaffinity`, which also replaces [`Masks::requested`].
    pub fn is_request(&self) -> bool {
        self.0.flags != 0
    }

    /// What the caller of `sched_setaffinity` asked for, before its cpuset narrowed it.
    pub fn requested(&self) -> Option<CpuBits> {
        // SAFETY: Valid by the invariant, if not null.
        (!self.0.user_mask.is_null()).then(|| unsafe { read_mask(self.0.user_mask) })
    }

    /// Whether this is a call of [`set`] with the mask at `address`. That holds only if the
    /// scheduler's private structure is laid out as we expect. Concurrent calls are told apart as
    /// long as each has a mask of its own.
    pub fn comes_from_set(&self, address: usize) -> bool {
        self.0.new_mask.addr() == address && self.0.flags == 0 && self.0.user_mask.is_null()
    }

    /// Whether the new mask is the calling task's own, as when `fork` hands it down.
    pub fn copies_caller(&self) -> bool {
        // SAFETY: The current task is valid, and only it changes its own `cpus_ptr`, or the
        // scheduler while it is switched out.
        ptr::eq(self.0.new_mask, unsafe { (*Task::current_raw()).cpus_ptr })
    }
}
