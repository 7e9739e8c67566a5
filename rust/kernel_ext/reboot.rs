// SPDX-License-Identifier: GPL-2.0

//! A callback for an orderly halt, restart or kexec.

use crate::bindings;
use kernel::{container_of, error::to_result, prelude::*, sync::Arc, types::Opaque};

/// Hears that the kernel is about to end.
pub trait Handler: Send + Sync + 'static {
    /// This may sleep. Tasks still run afterwards, for a moment.
    fn going_down(&self);
}

/// Keeps a [`Handler`] registered.
///
/// # Invariants
///
/// The notifier of the instance is registered.
pub struct Registration<T: Handler>(Pin<KBox<Instance<T>>>);

struct Instance<T> {
    notifier: Opaque<bindings::notifier_block>,
    handler: Arc<T>,
}

// SAFETY: Only the chain touches the notifier, under its own lock, and `T` is `Send + Sync`.
unsafe impl<T: Handler> Send for Registration<T> {}
// SAFETY: There is no `&self` method.
unsafe impl<T: Handler> Sync for Registration<T> {}

impl<T: Handler> Registration<T> {
    /// Registers `handler`.
    pub fn new(handler: Arc<T>) -> Result<Self> {
        let notifier = Opaque::new(bindings::notifier_block {
            notifier_call: Some(Self::callback),
            next: core::ptr::null_mut(),
            priority: 0,
        });
        let instance = KBox::pin(Instance { notifier, handler }, GFP_KERNEL)?;
        // SAFETY: The notifier is pinned, and `drop` removes it before it is freed.
        to_result(unsafe { bindings::register_reboot_notifier(instance.notifier.get()) })?;
        // INVARIANT: It was just registered.
        Ok(Self(instance))
    }

    /// # Safety
    ///
    /// `notifier` must be that of a live `Instance<T>`.
    unsafe extern "C" fn callback(
        notifier: *mut bindings::notifier_block,
        _action: c_ulong,
        _command: *mut c_void,
    ) -> c_int {
        const NOTIFY_DONE: c_int = 0;

        let notifier = Opaque::cast_from(notifier);
        // SAFETY: The caller promises it.
        let instance = unsafe { &*container_of!(notifier, Instance<T>, notifier) };
        instance.handler.going_down();
        NOTIFY_DONE
    }
}

impl<T: Handler> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant. This waits for a callback that is under way.
        unsafe { bindings::unregister_reboot_notifier(self.0.notifier.get()) };
    }
}
