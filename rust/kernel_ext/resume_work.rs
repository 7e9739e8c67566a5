// SPDX-License-Identifier: GPL-2.0

//! Work that a task does itself, before it next returns to user mode or enters a guest.
//!
//! The task holds no spinlock there, so the work may sleep. Queueing it interrupts no system call,
//! though those of io_uring run it early.

use crate::bindings;
use kernel::{
    alloc::Flags,
    container_of,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
    task::Task,
    time::{delay::fsleep, Delta},
    types::Opaque,
};

/// How long a registry waits for its works before it says so in the log.
const NOTICE_MS: u64 = 10_000;

/// What a [`ResumeWork`] does.
pub trait Callback: Send + Sync + 'static {
    /// Runs in the task. That may also be about to take a signal, to stop or to exit.
    fn run(&self);
}

/// Makes works, and keeps their module from being unloaded under them.
///
/// Dropping it waits until all its works have been dropped. One that is queued for a sleeping task
/// lives until that wakes, so [`ResumeWork::cancel`] each first.
pub struct Registry {
    works: Arc<Atomic<u32>>,
    is_used: AtomicFlag,
}

/// Counts as one work of a [`Registry`].
struct Registered(Arc<Atomic<u32>>);

/// Work for one task.
///
/// # Invariants
///
/// `head` is on the task's list, or about to be run from it, only while `is_queued` is set. The
/// list then owns a reference to the work.
#[pin_data]
pub struct ResumeWork<T: Callback> {
    #[pin]
    head: Opaque<bindings::callback_head>,
    is_queued: AtomicFlag,
    task: ARef<Task>,
    callback: T,
    /// Last, so that the other fields are dropped while the registry still waits.
    registered: Registered,
}

// SAFETY: `is_queued` gives `head` to one user at a time, and the rest is `Send + Sync`.
unsafe impl<T: Callback> Send for ResumeWork<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Callback> Sync for ResumeWork<T> {}

impl Registry {
    /// Creates a registry without works.
    pub fn new() -> Result<Self> {
        Ok(Self {
            works: Arc::new(Atomic::new(0), GFP_KERNEL)?,
            is_used: AtomicFlag::new(false),
        })
    }

    /// Makes a work for `task`, which is not queued yet.
    pub fn work<T: Callback>(
        &self,
        task: &Task,
        callback: T,
        flags: Flags,
    ) -> Result<Arc<ResumeWork<T>>> {
        self.is_used.store(true, Relaxed);
        let registered = Registered::new(&self.works);
        let work = pin_init!(ResumeWork {
            head <- Opaque::zeroed(),
            is_queued: AtomicFlag::new(false),
            task: task.into(),
            callback,
            registered,
        });
        Arc::pin_init(work, flags)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let mut waited_ms = 0u64;
        while self.works.load(Acquire) != 0 {
            fsleep(Delta::from_millis(1));
            waited_ms += 1;
            if waited_ms == NOTICE_MS {
                pr_info!("unloading waits for a task to return to user mode\n");
            }
        }
        if self.is_used.load(Relaxed) {
            // A task that has dropped its work is still in this module until it returns from `run`.
            // SAFETY: It has no preconditions beyond a context that may sleep.
            unsafe { bindings::shim_synchronize_rcu_tasks() };
        }
    }
}

impl Registered {
    fn new(works: &Arc<Atomic<u32>>) -> Self {
        works.add(1, Relaxed);
        Self(works.clone())
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Full);
    }
}

impl<T: Callback> ResumeWork<T> {
    /// What it does.
    pub fn callback(&self) -> &T {
        &self.callback
    }

    /// Has the task run the callback, and interrupts it if it is in user mode. This does nothing if
    /// the work is queued already or the task has exited. It works under a run-queue lock too.
    pub fn queue(self: &Arc<Self>) {
        if self.is_queued.xchg(true, Full) {
            return;
        }
        // INVARIANT: We set `is_queued`, so `head` is on no list, and this one gets a reference.
        let owned = Arc::into_raw(self.clone());
        // SAFETY: The task is valid, and the reference keeps `head` valid until `run` or `cancel`.
        // If the task refuses the work, the reference is ours again, and is not the last.
        unsafe {
            let head = Opaque::cast_into(&raw const (*owned).head);
            if !bindings::shim_task_work_add(self.task.as_ptr(), head, Some(Self::run)) {
                drop(Arc::from_raw(owned));
            }
        }
    }

    /// Takes the work off its task, unless that is about to run it. This takes the task's `pi_lock`.
    pub fn cancel(self: &Arc<Self>) {
        // SAFETY: The task is valid, and the call only compares the address of `head`.
        if unsafe { bindings::shim_task_work_cancel(self.task.as_ptr(), self.head.get()) } {
            // SAFETY: By the invariant the list owned a reference, which is now ours.
            drop(unsafe { Arc::from_raw(Arc::as_ptr(self)) });
            self.is_queued.xchg(false, Full);
        }
    }

    /// # Safety
    ///
    /// `head` must be that of a work which has just left its task's list.
    unsafe extern "C" fn run(head: *mut bindings::callback_head) {
        // SAFETY: The caller promises it, so the list's reference is ours.
        let this = unsafe { Arc::from_raw(container_of!(Opaque::cast_from(head), Self, head)) };
        // Fully ordered: the callback sees what led to any `queue` that this run absorbs.
        this.is_queued.xchg(false, Full);
        this.callback.run();
        if let Some(last) = Arc::into_unique_or_drop(this) {
            // Freeing can sleep on a real-time kernel, and the registry waits for no sleeper.
            let _registered = Registered::new(&last.registered.0);
            drop(last);
        }
    }
}
