// SPDX-License-Identifier: GPL-2.0

//! Callbacks for a suspend, a hibernation, and an orderly halt, restart or kexec.

use crate::bindings;
use kernel::{container_of, error::to_result, prelude::*, sync::Arc, types::Opaque};

/// Hears that the kernel is about to pause or end. The callbacks may sleep.
pub trait Handler: Send + Sync + 'static {
    /// The kernel is about to end. Tasks still run afterwards, for a moment.
    fn going_down(&self);

    /// Called with `true` before tasks are frozen, and with `false` once they are thawed, also
    /// after an attempt that failed.
    fn set_asleep(&self, asleep: bool);
}

/// Keeps a [`Handler`] registered.
pub struct Registration<T: Handler> {
    _notifiers: [Notifier<T>; 2],
}

impl<T: Handler> Registration<T> {
    /// Registers `handler`.
    pub fn new(handler: Arc<T>) -> Result<Self> {
        let reboot = Notifier::new(Chain::Reboot, handler.clone())?;
        Ok(Self {
            _notifiers: [reboot, Notifier::new(Chain::Sleep, handler)?],
        })
    }
}

#[derive(Clone, Copy)]
enum Chain {
    Reboot,
    Sleep,
}

/// # Invariants
///
/// The block of the instance is registered on its chain.
struct Notifier<T: Handler>(Pin<KBox<Instance<T>>>);

struct Instance<T> {
    block: Opaque<bindings::notifier_block>,
    chain: Chain,
    handler: Arc<T>,
}

// SAFETY: Only the chain touches the block, under its own lock, and `T` is `Send + Sync`.
unsafe impl<T: Handler> Send for Notifier<T> {}
// SAFETY: There is no `&self` method.
unsafe impl<T: Handler> Sync for Notifier<T> {}

impl<T: Handler> Notifier<T> {
    fn new(chain: Chain, handler: Arc<T>) -> Result<Self> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(Self::callback),
            next: core::ptr::null_mut(),
            priority: 0,
        });
        let instance = Instance {
            block,
            chain,
            handler,
        };
        let instance = KBox::pin(instance, GFP_KERNEL)?;
        // SAFETY: The block is pinned, and `drop` removes it before it is freed.
        to_result(unsafe {
            match chain {
                Chain::Reboot => bindings::register_reboot_notifier(instance.block.get()),
                Chain::Sleep => bindings::shim_register_pm_notifier(instance.block.get()),
            }
        })?;
        // INVARIANT: It was just registered.
        Ok(Self(instance))
    }

    /// # Safety
    ///
    /// `block` must be that of a live `Instance<T>`.
    unsafe extern "C" fn callback(
        block: *mut bindings::notifier_block,
        action: c_ulong,
        _command: *mut c_void,
    ) -> c_int {
        use bindings::{PM_HIBERNATION_PREPARE, PM_RESTORE_PREPARE, PM_SUSPEND_PREPARE};
        use bindings::{PM_POST_HIBERNATION, PM_POST_RESTORE, PM_POST_SUSPEND};
        const NOTIFY_DONE: c_int = 0;

        // SAFETY: The caller promises it.
        let instance = unsafe { &*container_of!(Opaque::cast_from(block), Instance<T>, block) };
        match (instance.chain, action as u32) {
            (Chain::Reboot, _) => instance.handler.going_down(),
            (_, PM_SUSPEND_PREPARE | PM_HIBERNATION_PREPARE | PM_RESTORE_PREPARE) => {
                instance.handler.set_asleep(true)
            }
            (_, PM_POST_SUSPEND | PM_POST_HIBERNATION | PM_POST_RESTORE) => {
                instance.handler.set_asleep(false)
            }
            _ => {}
        }
        NOTIFY_DONE
    }
}

impl<T: Handler> Drop for Notifier<T> {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant. This waits for a callback that is under way.
        unsafe {
            match self.0.chain {
                Chain::Reboot => bindings::unregister_reboot_notifier(self.0.block.get()),
                Chain::Sleep => bindings::shim_unregister_pm_notifier(self.0.block.get()),
            }
        };
    }
}
