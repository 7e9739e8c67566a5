// SPDX-License-Identifier: GPL-2.0

//! Keeps a thread asleep, on its way back to user mode, while a plan suspends it.
//!
//! `SIGSTOP` would stop the whole process, and its parent would see that.

use super::{Tasks, ThreadEntry};
use kernel::{
    new_condvar, new_spinlock,
    prelude::*,
    sync::{Arc, CondVar, SpinLock},
};
use kernel_ext::{memcg, resume_work::Callback, task::TaskExt};

/// One stretch of time for which a thread is suspended.
pub(crate) struct Suspension(Pin<KBox<End>>);

#[pin_data]
struct End {
    #[pin]
    has_come: SpinLock<bool>,
    #[pin]
    changed: CondVar,
}

impl Suspension {
    fn new(flags: kernel::alloc::Flags) -> Result<Self> {
        let end = pin_init!(End {
            has_come <- new_spinlock!(false),
            changed <- new_condvar!(),
        });
        KBox::pin_init(end, flags).map(Self)
    }

    fn end(&self) {
        *self.0.has_come.lock() = true;
        self.0.changed.notify_all();
    }
}

impl Callback for Suspension {
    /// Any signal ends the sleep, and so do the freezers, which send one.
    fn run(&self) {
        let task = current!();
        // No signal would wake a thread in `exit`. One in `exec`, and those of io_uring, get here
        // with a lock held that other tasks need.
        if task.leaves_program() || task.is_io_worker() || task.runs_real_time() {
            return;
        }
        let mut has_come = self.0.has_come.lock();
        while !*has_come && !self.0.changed.wait_interruptible(&mut has_come) {}
    }
}

impl Tasks {
    /// Suspends `thread`, also anew after a signal, or lets it go on. The caller is the one who
    /// updates its priority.
    pub(crate) fn set_suspended(&self, thread: &ThreadEntry, is_suspended: bool) -> Result {
        let known = thread.state.lock().suspension.clone();
        match (known, is_suspended) {
            (None, false) => {}
            (Some(work), true) => work.queue(),
            (Some(work), false) => {
                // `work` keeps it from being freed under the lock.
                thread.state.lock().suspension = None;
                work.callback().end();
                work.cancel();
            }
            (None, true) => {
                let task = thread.task();
                let new = |flags| self.works.work(task, Suspension::new(flags)?, flags);
                let work: Arc<_> = memcg::charge(task, new)?;
                thread.state.lock().suspension = Some(work.clone());
                work.queue();
            }
        }
        Ok(())
    }
}
