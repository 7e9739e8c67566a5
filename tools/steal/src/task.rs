// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Closures as the deques hold them.

use crate::{deque::Item, latch::Latch};
use std::{
    cell::UnsafeCell,
    mem,
    panic::{self, AssertUnwindSafe},
    thread,
};

/// A closure that must be run exactly once. It never unwinds.
pub(crate) struct Task {
    data: *const (),
    run: unsafe fn(*const ()),
}

// SAFETY: The constructors take only closures and results that are `Send`.
unsafe impl Send for Task {}

impl Task {
    /// # Safety
    ///
    /// What `work` borrows must live until the task has run, and `work` must not unwind.
    pub(crate) unsafe fn boxed<F: FnOnce() + Send>(work: F) -> Self {
        unsafe fn run<F: FnOnce()>(data: *const ()) {
            // SAFETY: `data` is from the box below, and a task runs once.
            let work = unsafe { Box::from_raw(data.cast_mut().cast::<F>()) };
            work();
        }
        Self {
            data: Box::into_raw(Box::new(work)).cast(),
            run: run::<F>,
        }
    }

    #[inline]
    pub(crate) fn into_item(self) -> Item {
        [self.data.cast_mut(), self.run as *mut ()]
    }

    /// # Safety
    ///
    /// The item must be from [`Task::into_item`], and be turned back only once.
    #[inline]
    pub(crate) unsafe fn from_item([data, run]: Item) -> Self {
        // SAFETY: `into_item` has made the pointer from such a function.
        let run = unsafe { mem::transmute::<*mut (), unsafe fn(*const ())>(run) };
        Self { data, run }
    }

    #[inline]
    pub(crate) fn run(self) {
        // SAFETY: The constructors pair `data` with its function, and this consumes the task.
        unsafe { (self.run)(self.data) }
    }
}

/// A shared reference without a lifetime, for a task that its target waits for.
pub(crate) struct SharedPtr<T>(pub(crate) *const T);

// SAFETY: The pointer is used only as a shared reference, and its target is `Sync`.
unsafe impl<T: Sync> Send for SharedPtr<T> {}

#[inline]
pub(crate) fn catch<R>(work: impl FnOnce() -> R) -> thread::Result<R> {
    panic::catch_unwind(AssertUnwindSafe(work))
}

#[inline]
pub(crate) fn resume<R>(result: thread::Result<R>) -> R {
    result.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Drops a user's value where nothing may unwind, ignoring a panic of its destructor.
pub(crate) fn discard<T>(value: T) {
    if let Err(payload) = catch(|| drop(value)) {
        mem::forget(payload);
    }
}

/// A task in the frame of the function that waits for it.
pub(crate) struct StackTask<F, R, L> {
    work: UnsafeCell<Option<F>>,
    result: UnsafeCell<Option<thread::Result<R>>>,
    pub(crate) latch: L,
}

impl<F: FnOnce() -> R + Send, R: Send, L: Latch> StackTask<F, R, L> {
    #[inline]
    pub(crate) fn new(work: F, latch: L) -> Self {
        Self {
            work: UnsafeCell::new(Some(work)),
            result: UnsafeCell::new(None),
            latch,
        }
    }

    /// # Safety
    ///
    /// Call this once. `self` must not move or be dropped until its latch is set, or the task
    /// has been taken back and dropped.
    #[inline]
    pub(crate) unsafe fn task(&self) -> Task {
        Task {
            data: (&raw const *self).cast(),
            run: Self::run,
        }
    }

    #[inline]
    pub(crate) fn is(&self, task: &Task) -> bool {
        task.data == (&raw const *self).cast()
    }

    /// # Safety
    ///
    /// `data` must be from [`Self::task`].
    unsafe fn run(data: *const ()) {
        let this = data.cast::<Self>();
        // SAFETY: The frame lives, and leaves both cells to the task, until the latch is set.
        unsafe {
            *(*this).result.get() = (*(*this).work.get()).take().map(catch);
            L::set(&raw const (*this).latch);
        }
    }

    /// Returns the result, running the task here if no worker has. A panic resumes here.
    #[inline]
    pub(crate) fn finish(self) -> R {
        match (self.work.into_inner(), self.result.into_inner()) {
            (Some(work), _) => work(),
            (None, result) => resume(result.expect("a task that has run has a result")),
        }
    }
}
