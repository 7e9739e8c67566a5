// SPDX-License-Identifier: GPL-2.0

//! A magic SysRq key.

use crate::bindings;
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Arc,
    },
};

/// What a key does. `kernel.sysrq` allows it together with the key that renices real-time tasks.
pub trait Handler: Send + Sync + 'static {
    /// A letter or digit.
    const KEY: u8;
    /// Its entry in the list of keys.
    const HELP: &'static CStr;
    /// What is logged when it is pressed.
    const ACTION: &'static CStr;

    /// May run in an interrupt.
    fn pressed(&self);
}

/// The kernel passes a key's callback no data, so there is one registration at a time.
static HANDLER: Atomic<*mut c_void> = Atomic::new(ptr::null_mut());

/// Keeps a [`Handler`] registered.
///
/// # Invariants
///
/// `operation` is registered for `T::KEY`, and `HANDLER` points to `_handler`'s value.
pub struct Registration<T: Handler> {
    operation: Pin<KBox<bindings::sysrq_key_op>>,
    _handler: Arc<T>,
}

// SAFETY: The operation is only read, and `T` is `Send + Sync`.
unsafe impl<T: Handler> Send for Registration<T> {}
// SAFETY: There is no `&self` method.
unsafe impl<T: Handler> Sync for Registration<T> {}

impl<T: Handler> Registration<T> {
    /// Fails with `EBUSY` if the key is taken, or the kernel has no SysRq.
    pub fn new(handler: Arc<T>) -> Result<Self> {
        let operation = bindings::sysrq_key_op {
            handler: Some(Self::callback),
            help_msg: T::HELP.as_char_ptr(),
            action_msg: T::ACTION.as_char_ptr(),
            enable_mask: bindings::SYSRQ_ENABLE_RTNICE as c_int,
        };
        let operation = KBox::pin(operation, GFP_KERNEL)?;
        let data = Arc::as_ptr(&handler).cast_mut().cast();
        (HANDLER.cmpxchg(ptr::null_mut(), data, Full)).map_err(|_| EBUSY)?;
        // SAFETY: The operation is pinned, and `drop` removes it before it is freed.
        if unsafe { bindings::shim_register_sysrq_key(T::KEY, &*operation) } != 0 {
            HANDLER.store(ptr::null_mut(), Release);
            return Err(EBUSY);
        }
        // INVARIANT: Both were just set.
        Ok(Self {
            operation,
            _handler: handler,
        })
    }

    /// # Safety
    ///
    /// Only the kernel may call this, while the operation is registered.
    unsafe extern "C" fn callback(_key: u8) {
        // SAFETY: By the invariant, this is null or points to a live `T`.
        if let Some(handler) = unsafe { HANDLER.load(Acquire).cast::<T>().as_ref() } {
            handler.pressed();
        }
    }
}

impl<T: Handler> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant. This waits for a callback that is under way.
        unsafe { bindings::shim_unregister_sysrq_key(T::KEY, &*self.operation) };
        HANDLER.store(ptr::null_mut(), Release);
    }
}
