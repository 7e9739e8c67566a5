// SPDX-License-Identifier: GPL-2.0

//! Probes on the kernel's tracepoints, exported or not.

use crate::bindings;
use kernel::{error::to_result, prelude::*};

/// A registered probe. After it is dropped, calls may be running until [`synchronize`] returns.
///
/// # Invariants
///
/// `function` and `data` are registered on `tracepoint`.
pub(crate) struct Probe {
    tracepoint: *mut bindings::tracepoint,
    function: *mut c_void,
    data: *mut c_void,
}

impl Probe {
    /// Registers `function` on the tracepoint `name`, or fails with `ENOENT`.
    ///
    /// # Safety
    ///
    /// `function` must be an `extern "C"` function that takes `data` and then the tracepoint's
    /// arguments, and be safe to call so until the probe is dropped and [`synchronize`] returns.
    pub(crate) unsafe fn register(
        name: &CStr,
        function: *mut c_void,
        data: *mut c_void,
    ) -> Result<Self> {
        let tracepoint = find(name).ok_or(ENOENT)?;
        // SAFETY: Tracepoints of the core kernel are static, and the caller vouches for the rest.
        to_result(unsafe { bindings::tracepoint_probe_register(tracepoint, function, data) })?;
        // INVARIANT: Just registered.
        Ok(Self {
            tracepoint,
            function,
            data,
        })
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // SAFETY: Registered, by the invariant. Short of memory, the kernel leaves a stub behind.
        unsafe { bindings::tracepoint_probe_unregister(self.tracepoint, self.function, self.data) };
    }
}

/// Waits for the calls of every probe that has been dropped.
pub(crate) fn synchronize() {
    // SAFETY: It has no preconditions beyond a context that may sleep.
    unsafe { bindings::shim_tracepoint_synchronize() }
}

fn find(name: &CStr) -> Option<*mut bindings::tracepoint> {
    type Search<'a> = (&'a CStr, Option<*mut bindings::tracepoint>);

    /// # Safety
    ///
    /// `tracepoint` must be valid, and `search` an exclusive pointer to a `Search`.
    unsafe extern "C" fn visit(tracepoint: *mut bindings::tracepoint, search: *mut c_void) {
        // SAFETY: The caller promises both, and a tracepoint's name is a static string.
        let (name, search) = unsafe {
            let name = CStr::from_char_ptr((*tracepoint).name);
            (name, &mut *search.cast::<Search<'_>>())
        };
        if name == search.0 {
            search.1 = Some(tracepoint);
        }
    }

    let mut search: Search<'_> = (name, None);
    // SAFETY: `visit` gets each tracepoint with `search`, during this call only.
    unsafe { bindings::for_each_kernel_tracepoint(Some(visit), (&raw mut search).cast()) };
    search.1
}
