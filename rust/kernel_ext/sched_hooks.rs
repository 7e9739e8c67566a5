// SPDX-License-Identifier: GPL-2.0

//! The life of tasks as typed callbacks, over tracepoints and ftrace.
//!
//! ```ignore
//! struct Forks(Atomic<u64>);
//!
//! impl Observer for Forks {
//!     fn forked(&self, _child: &Task, _clone_flags: u64) {
//!         self.0.add(1, Relaxed);
//!     }
//! }
//!
//! let mut hooks = Hooks::new(Arc::new(Forks(Atomic::new(0)), GFP_KERNEL)?);
//! hooks.enable(Hook::Forked, true)?;
//! ```

use crate::{
    affinity::{self, Change},
    bindings::{self, task_struct},
    cpu::CpuBits,
    ftrace::{Arguments, Callback, FunctionHook},
    rcu_token::RcuReadToken,
    task::from_raw,
    tracepoint::{self, Probe},
};
use kernel::{prelude::*, sync::Arc, task::Task};

/// The `clone` flag that makes a thread of the same process.
pub const CLONE_THREAD: u64 = bindings::CLONE_THREAD as u64;
/// The `clone3` flag that starts the child in another cgroup, with no attach event.
pub const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// Receives the events of the enabled hooks. No method may sleep.
///
/// Those marked *scheduler* may run under a run-queue lock or the task's `pi_lock`: they can take
/// raw spinlocks, but cannot allocate, free or wake.
pub trait Observer: Send + Sync + 'static {
    /// The current task is about to be copied to the address `child`. The fork may yet fail.
    fn forking(&self, _child: usize) {}
    /// The task at the address `task` is being freed, perhaps in a softirq. If the current task
    /// was copied there, its fork has failed. One that runs out of memory early does not say so.
    fn discarding(&self, _task: usize) {}
    /// The current task has made `child`, which has not run yet.
    fn forked(&self, _child: &Task, _clone_flags: u64) {}
    /// `task` has called `exec`, and so taken its leader's pid unless it was the leader.
    fn executed(&self, _task: &Task, _took_leaders_pid: bool) {}
    /// `task` is exiting.
    fn exiting(&self, _task: &Task) {}
    /// `task` has moved to another cgroup, alone or with its whole process. Interrupts are off, and
    /// none of the moved tasks can fork until this returns.
    fn cgroup_changed(&self, _task: &Task, _whole_process: bool) {}
    /// The affinity of `task` is about to change, unless the new mask has no active CPU.
    fn affinity_changing(&self, _task: &Task, _change: &Change<'_>) {}
    /// The answer to `sched_getaffinity` for `task`, if the caller may know it. This comes before
    /// the check of that.
    fn affinity_of(&self, task: &Task) -> CpuBits {
        affinity::get(task).allowed
    }
    /// The scheduling policy of `task` has been set.
    fn policy_changed(&self, _task: &Task) {}
    /// `task` is about to get the value `nice`, from another call than `sched_setattr`.
    fn nice_changing(&self, _task: &Task, _nice: i8) {}

    /// `task` is runnable for the first time. *Scheduler*.
    fn started(&self, _task: &Task, _rcu: RcuReadToken<'_>) {}
    /// `task` is runnable, and perhaps was already. *Scheduler*.
    fn woken(&self, _task: &Task, _rcu: RcuReadToken<'_>) {}
    /// This CPU is about to run `next` in place of `previous`, which is no longer runnable if it
    /// `blocks`. *Scheduler*.
    fn switching(&self, _previous: &Task, _next: &Task, _blocks: bool, _rcu: RcuReadToken<'_>) {}
    /// The current task is about to mount a filesystem of the type `name`. The mount may yet fail.
    fn mounting(&self, _name: &CStr) {}
    /// `task` is about to move to `cpu`. *Scheduler*.
    fn migrating(&self, _task: &Task, _cpu: u32) {}
    /// The tick has interrupted the current task.
    fn tick(&self) {}
}

/// The source of one method of [`Observer`].
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub enum Hook {
    Forking,
    Discarding,
    Forked,
    Executed,
    Exiting,
    CgroupChanged,
    AffinityChanging,
    AffinityOf,
    PolicyChanged,
    NiceChanging,
    Started,
    Woken,
    Switching,
    Mounting,
    Migrating,
    Tick,
}

enum Source {
    Tracepoint(&'static CStr, *mut c_void),
    Function(&'static CStr, Callback),
}

enum Installed {
    Tracepoint(#[expect(dead_code)] Probe),
    Function(FunctionHook),
}

/// The hooks of one observer. Dropping it removes them and waits for running calls.
pub struct Hooks<T: Observer> {
    installed: [Option<Installed>; Hook::Tick as usize + 1],
    observer: Arc<T>,
}

// SAFETY: Any thread may remove a hook, and `T` is `Send + Sync`.
unsafe impl<T: Observer> Send for Hooks<T> {}

impl<T: Observer> Hooks<T> {
    /// Creates the hooks of `observer`, all switched off.
    pub fn new(observer: Arc<T>) -> Self {
        Self {
            installed: Default::default(),
            observer,
        }
    }

    /// Switches one hook. This takes the CPU hotplug lock. A few late calls may follow.
    pub fn enable(&mut self, hook: Hook, enabled: bool) -> Result {
        let data = Arc::as_ptr(&self.observer).cast_mut().cast();
        let slot = &mut self.installed[hook as usize];
        if enabled && slot.is_none() {
            // SAFETY: `source` pairs each name with a function of its signature. `data` points to
            // the observer, which `drop` keeps until the last call has returned.
            *slot = Some(unsafe {
                match Self::source(hook) {
                    Source::Tracepoint(name, probe) => {
                        Installed::Tracepoint(Probe::register(name, probe, data)?)
                    }
                    Source::Function(name, callback) => {
                        Installed::Function(FunctionHook::new(name, callback, data)?)
                    }
                }
            });
        }
        match slot {
            Some(Installed::Function(function)) => function.enable(enabled)?,
            _ if !enabled => *slot = None,
            _ => {}
        }
        Ok(())
    }

    /// Whether `hook` is on a function. Switching such a hook off waits until every kernel thread
    /// that is runnable has slept.
    pub fn is_on_function(hook: Hook) -> bool {
        matches!(Self::source(hook), Source::Function(..))
    }

    /// Waits for the late calls of hooks that were switched off.
    pub fn synchronize(&self) {
        tracepoint::synchronize();
    }

    fn source(hook: Hook) -> Source {
        use Source::{Function, Tracepoint};
        match hook {
            Hook::Forking => Function(c"arch_dup_task_struct", forking::<T>),
            Hook::Discarding => Function(c"exit_creds", discarding::<T>),
            // Unlike `sched_process_fork`, this sees io_uring's threads too.
            Hook::Forked => Tracepoint(c"task_newtask", forked::<T> as *mut c_void),
            Hook::Executed => Tracepoint(c"sched_process_exec", executed::<T> as *mut c_void),
            Hook::Exiting => Tracepoint(c"sched_process_exit", exiting::<T> as *mut c_void),
            Hook::CgroupChanged => Tracepoint(c"cgroup_attach_task", attached::<T> as *mut c_void),
            Hook::AffinityChanging => Function(c"__set_cpus_allowed_ptr", set_affinity::<T>),
            Hook::AffinityOf => Function(c"sched_getaffinity", get_affinity::<T>),
            // Only `__sched_setscheduler` calls this, once the new policy is in force.
            Hook::PolicyChanged => Function(c"rt_mutex_adjust_pi", policy_changed::<T>),
            Hook::NiceChanging => Function(c"set_user_nice", nice_changing::<T>),
            Hook::Started => Tracepoint(c"sched_wakeup_new", started::<T> as *mut c_void),
            Hook::Woken => Tracepoint(c"sched_wakeup", woken::<T> as *mut c_void),
            Hook::Switching => Tracepoint(c"sched_switch", switching::<T> as *mut c_void),
            Hook::Mounting => Function(c"vfs_get_tree", mounting::<T>),
            Hook::Migrating => Tracepoint(c"sched_migrate_task", migrating::<T> as *mut c_void),
            Hook::Tick => Function(c"sched_tick", tick::<T>),
        }
    }
}

impl<T: Observer> Drop for Hooks<T> {
    fn drop(&mut self) {
        self.installed = Default::default();
        self.synchronize();
    }
}

/// Defines the C entry points. Each gets its observer and then the kernel's arguments.
macro_rules! entry_points {
    ($(fn $name:ident($observer:ident $(, $argument:tt: $type:ty)*) $body:block)*) => {$(
        /// # Safety
        ///
        /// `data` must point to a live `T`, and the rest be the arguments of the hooked event.
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name<T: Observer>(data: *mut c_void $(, $argument: $type)*) {
            // SAFETY: The caller promises the observer. The kernel keeps the tasks and other
            // arguments of an event valid until its hooks return, and the scheduler runs its
            // hooks with preemption off.
            unsafe {
                let $observer = &*data.cast::<T>();
                $body
            }
        }
    )*};
}

entry_points! {
    fn forking(observer, arguments: *mut Arguments) {
        let [child, _] = *arguments;
        observer.forking(child.addr())
    }
    fn discarding(observer, arguments: *mut Arguments) {
        let [task, _] = *arguments;
        observer.discarding(task.addr())
    }
    fn forked(observer, child: *mut task_struct, clone_flags: u64) {
        observer.forked(from_raw(child), clone_flags)
    }
    fn executed(observer, task: *mut task_struct, old_pid: c_int, _: *mut c_void) {
        let task = from_raw(task);
        observer.executed(task, task.pid() != old_pid)
    }
    fn exiting(observer, task: *mut task_struct, _: bool) {
        observer.exiting(from_raw(task))
    }
    fn attached(observer, _: *mut c_void, _: *const c_char, task: *mut task_struct, whole_process: bool) {
        observer.cgroup_changed(from_raw(task), whole_process)
    }
    fn set_affinity(observer, arguments: *mut Arguments) {
        let [task, context] = *arguments;
        let task = from_raw(task.cast());
        if let Some(change) = Change::from_raw(task, context) {
            observer.affinity_changing(task, &change)
        }
    }
    fn get_affinity(observer, arguments: *mut Arguments) {
        affinity::answer_query(&mut *arguments, |task| observer.affinity_of(task))
    }
    fn policy_changed(observer, arguments: *mut Arguments) {
        let [task, _] = *arguments;
        observer.policy_changed(from_raw(task.cast()))
    }
    fn nice_changing(observer, arguments: *mut Arguments) {
        let [task, nice] = *arguments;
        if let nice @ -20..=19 = nice.addr() as c_long {
            observer.nice_changing(from_raw(task.cast()), nice as i8)
        }
    }

    fn started(observer, task: *mut task_struct) {
        observer.started(from_raw(task), RcuReadToken::unpreempted())
    }
    fn woken(observer, task: *mut task_struct) {
        observer.woken(from_raw(task), RcuReadToken::unpreempted())
    }
    fn switching(observer, preempted: bool, previous: *mut task_struct, next: *mut task_struct, state: c_uint) {
        let blocks = !preempted && state != bindings::TASK_RUNNING;
        observer.switching(from_raw(previous), from_raw(next), blocks, RcuReadToken::unpreempted())
    }
    fn mounting(observer, arguments: *mut Arguments) {
        let [context, _] = *arguments;
        observer.mounting(CStr::from_char_ptr(bindings::shim_fs_context_name(context)))
    }
    fn migrating(observer, task: *mut task_struct, cpu: c_int) {
        observer.migrating(from_raw(task), cpu as u32)
    }
    fn tick(observer, _: *mut Arguments) {
        observer.tick()
    }
}
