// SPDX-License-Identifier: GPL-2.0

//! Hooks on the entry of kernel functions, for events that have no tracepoint.

use crate::bindings;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};

/// The first two arguments of a hooked function. The hook may change them before it runs.
pub(crate) type Arguments = [*mut c_void; 2];

/// Gets the hook's data and the hooked function's arguments.
pub(crate) type Callback = unsafe extern "C" fn(*mut c_void, *mut Arguments);

/// A hook that can be switched on and off. Without `CONFIG_KPROBES`, finding its function is
/// slow, so keep it while it is off.
///
/// # Invariants
///
/// `raw` is a valid hook, registered exactly while `enabled`.
pub(crate) struct FunctionHook {
    raw: *mut bindings::shim_ftrace_hook,
    enabled: bool,
}

impl FunctionHook {
    /// Prepares a hook on `function`, which must not be static: the compiler may inline those.
    ///
    /// # Safety
    ///
    /// `callback` must be safe to call with `data` and the arguments of `function` until the hook
    /// is dropped. It must not sleep.
    pub(crate) unsafe fn new(
        function: &CStr,
        callback: Callback,
        data: *mut c_void,
    ) -> Result<Self> {
        // ftrace parses the name in place.
        let mut name = KVec::new();
        name.extend_from_slice(function.to_bytes_with_nul(), GFP_KERNEL)?;
        // SAFETY: `name` is a writable C string, and the caller vouches for the rest.
        let raw = unsafe { bindings::shim_ftrace_create(name.as_mut_ptr(), Some(callback), data) };
        // INVARIANT: A new hook is not registered.
        Ok(Self {
            raw: from_err_ptr(raw)?,
            enabled: false,
        })
    }

    /// Switches the hook. Switching it off waits for running calls, and until each task that has
    /// passed the hook has slept or left the kernel.
    pub(crate) fn enable(&mut self, enabled: bool) -> Result {
        match (self.enabled, enabled) {
            // SAFETY: The hook is valid and not registered.
            (false, true) => to_result(unsafe { bindings::shim_ftrace_register(self.raw) })?,
            // SAFETY: The hook is valid and registered.
            (true, false) => to_result(unsafe { bindings::shim_ftrace_unregister(self.raw) })?,
            _ => {}
        }
        self.enabled = enabled;
        Ok(())
    }
}

impl Drop for FunctionHook {
    fn drop(&mut self) {
        // Unregistering fails only if ftrace has shut itself down. ftrace still lists the hook
        // then, so the hook is leaked.
        if self.enable(false).is_ok() {
            // SAFETY: The hook is valid, not registered, and not used again.
            unsafe { bindings::shim_ftrace_free(self.raw) };
        }
    }
}
