// SPDX-License-Identifier: GPL-2.0

//! An empty filesystem called resctrl, so that tests can mount it and compete for the registers.

use crate::{bindings, machine::Machine};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

/// Keeps the filesystem registered. A mount pins the module.
pub(crate) struct Registration {
    _machine: Arc<Machine>,
}

impl Registration {
    /// Registers the filesystem, unless the kernel has the real one.
    ///
    /// # Safety
    ///
    /// There must be no other `Registration`, since the shim has one `struct file_system_type`.
    pub(crate) unsafe fn new(machine: &Arc<Machine>) -> Result<Option<Self>> {
        let data = Arc::as_ptr(machine).cast();
        // SAFETY: The type is free by the caller's promise, and the machine is kept until `drop`.
        match to_result(unsafe { bindings::testbed_resctrl_register(Some(changed), data) }) {
            Err(EBUSY) => Ok(None),
            result => result.map(|()| {
                let _machine = machine.clone();
                Some(Self { _machine })
            }),
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: `new` registered it.
        unsafe { bindings::testbed_resctrl_unregister() };
    }
}

/// # Safety
///
/// `data` must point to a live `Machine`.
unsafe extern "C" fn changed(data: *const c_void, mounted: bool) {
    // SAFETY: The caller promises it.
    let machine = unsafe { &*data.cast::<Machine>() };
    // The real resctrl resets every register as it is unmounted.
    if !mounted {
        for handle in machine.caches() {
            handle.with(|cache, _| {
                for core in &mut cache.cores {
                    (core.class, core.rmid) = (0, 0);
                }
                cache.reset_controls();
            });
        }
    }
    machine.resctrl_mounted.store(mounted, Relaxed);
}
