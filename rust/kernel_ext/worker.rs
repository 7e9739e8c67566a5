// SPDX-License-Identifier: GPL-2.0

//! Calls that run in a kernel worker.

use crate::bindings;
use core::ptr::NonNull;
use kernel::{prelude::*, workqueue::Queue};

/// Hands `work` to `caller` as a C function and its argument.
///
/// # Safety
///
/// `caller` may call the function once, and that call must have ended when `caller` returns. If it
/// is made in another thread, `F` and `R` must be `Send`.
pub(crate) unsafe fn lend<F: FnOnce() -> Result<R>, R>(
    work: F,
    caller: impl FnOnce(Option<unsafe extern "C" fn(*mut c_void)>, *mut c_void),
) -> Result<R> {
    /// # Safety
    ///
    /// `call` must point to such a pair, which nothing else uses meanwhile.
    unsafe extern "C" fn entry<F: FnOnce() -> Result<R>, R>(call: *mut c_void) {
        // SAFETY: The caller promises it.
        let (work, result) = unsafe { &mut *call.cast::<(Option<F>, Result<R>)>() };
        if let Some(work) = work.take() {
            *result = work();
        }
    }

    let mut call: (Option<F>, Result<R>) = (Some(work), Err(EINVAL));
    caller(Some(entry::<F, R>), (&raw mut call).cast());
    call.1
}

/// Runs `work` in a worker, which the caller's priority, affinity and limits do not slow.
pub fn run<R: Send>(work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    // SAFETY: The shim calls it once and waits for that, and both types are `Send`.
    unsafe {
        lend(work, |entry, data| {
            bindings::shim_call_in_worker(entry, data)
        })
    }
}

/// An unbound workqueue of high priority. Dropping it waits for its work, so that must not own it.
///
/// # Invariants
///
/// We own the workqueue.
pub struct OwnedQueue(NonNull<bindings::workqueue_struct>);

// SAFETY: Any thread may use or destroy a workqueue.
unsafe impl Send for OwnedQueue {}
// SAFETY: As for `Send`.
unsafe impl Sync for OwnedQueue {}

impl OwnedQueue {
    /// Creates one called `name`.
    pub fn new(name: &CStr) -> Result<Self> {
        // SAFETY: `name` ends in a NUL, and is copied.
        let queue = unsafe { bindings::shim_alloc_workqueue(name.as_char_ptr()) };
        // INVARIANT: The new workqueue is ours.
        Ok(Self(NonNull::new(queue).ok_or(ENOMEM)?))
    }

    /// The queue, to put work on it.
    pub fn queue(&self) -> &Queue {
        // SAFETY: The workqueue lives until `self` is dropped.
        unsafe { Queue::from_raw(self.0.as_ptr()) }
    }

    /// Waits until the work that has been queued has returned.
    pub fn flush(&self) {
        // SAFETY: The workqueue is valid.
        unsafe { bindings::__flush_workqueue(self.0.as_ptr()) };
    }
}

impl Drop for OwnedQueue {
    fn drop(&mut self) {
        // SAFETY: We own it, and do not use it again.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) };
    }
}
