// SPDX-License-Identifier: GPL-2.0

//! References that keep a module from being unloaded.

use crate::bindings;
use kernel::ThisModule;

/// While it lives, `rmmod` refuses the module.
///
/// # Invariants
///
/// We own one count of the module.
pub struct ModuleRef(&'static ThisModule);

impl ModuleRef {
    /// Returns `None` if the module is on its way out already.
    pub fn new(module: &'static ThisModule) -> Option<Self> {
        // SAFETY: A `ThisModule` holds a valid module, or null for built-in code.
        let counted = unsafe { bindings::shim_try_module_get(module.as_ptr()) };
        // INVARIANT: The count is ours if the call succeeded.
        counted.then(|| Self(module))
    }
}

impl Drop for ModuleRef {
    fn drop(&mut self) {
        // SAFETY: We own a count.
        unsafe { bindings::shim_module_put(self.0.as_ptr()) };
    }
}
