// SPDX-License-Identifier: GPL-2.0

//! Calls that run in a kernel worker while the caller waits.

use crate::bindings;
use kernel::prelude::*;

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
