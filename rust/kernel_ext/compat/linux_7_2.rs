// SPDX-License-Identifier: GPL-2.0

//! What the `kernel` crate gained or changed after Linux 7.2.

use crate::bindings;
use core::{mem, ops::Deref, ptr::NonNull};
use kernel::{
    module_param::ModuleParamAccess,
    prelude::*,
    sync::{poll::PollCondVar, LockClassKey},
    types::Opaque,
};

pub(crate) use crate::bindings::callback_head as kvfree_rcu_head;
pub use kernel::sync::barrier::smp_mb;

/// Quota exceeded.
pub const EDQUOT: Error = error::<{ bindings::EDQUOT }>();
/// File name too long.
pub const ENAMETOOLONG: Error = error::<{ bindings::ENAMETOOLONG }>();
/// Operation not supported.
pub const EOPNOTSUPP: Error = error::<{ bindings::EOPNOTSUPP }>();

/// `Error` has no public constructor that is `const`.
const fn error<const ERRNO: u32>() -> Error {
    const { assert!(ERRNO > 0 && ERRNO <= bindings::MAX_ERRNO) };
    // SAFETY: An `Error` holds nothing but a negated errno, and this one is in range.
    unsafe { mem::transmute::<i32, Error>(-(ERRNO as i32)) }
}

/// The value of a module parameter.
pub fn parameter<T: Copy>(parameter: &ModuleParamAccess<T>) -> T {
    *parameter.value()
}

/// Waits for the RCU callbacks that are queued.
pub(crate) fn rcu_barrier() {
    // SAFETY: It has no requirements, but that it may sleep.
    unsafe { bindings::rcu_barrier() };
}

/// Initialises `slot`.
///
/// # Safety
///
/// As for [`PinInit::__pinned_init`].
pub(crate) unsafe fn raw_try_init<T, E>(slot: *mut T, init: impl PinInit<T, E>) -> Result<(), E> {
    // SAFETY: By the caller's promise.
    unsafe { init.__pinned_init(slot) }
}

#[pin_data]
struct Boxed {
    #[pin]
    condition: PollCondVar,
    rcu: Opaque<kvfree_rcu_head>,
}

/// A [`PollCondVar`] on the heap, whose drop does not wait for a grace period.
///
/// # Invariants
///
/// It owns the `Boxed`, which is pinned and came from `kmalloc`.
pub struct PollCondVarBox(NonNull<Boxed>);

// SAFETY: It is a box of a `PollCondVar`, which is `Send`; only RCU touches the rest.
unsafe impl Send for PollCondVarBox {}
// SAFETY: It lends only the `PollCondVar`, which is `Sync`.
unsafe impl Sync for PollCondVarBox {}

impl PollCondVarBox {
    /// Allocates one.
    pub fn new(name: &'static CStr, key: Pin<&'static LockClassKey>) -> Result<Self> {
        let boxed = pin_init!(Boxed {
            condition <- PollCondVar::new(name, key),
            rcu: Opaque::uninit(),
        });
        let boxed = KBox::pin_init(boxed, GFP_KERNEL)?;
        // SAFETY: Nothing moves out of the allocation.
        let boxed = unsafe { Pin::into_inner_unchecked(boxed) };
        // INVARIANT: The box has given up its allocation.
        Ok(Self(KBox::leak(boxed).into()))
    }
}

impl Deref for PollCondVarBox {
    type Target = PollCondVar;

    fn deref(&self) -> &PollCondVar {
        // SAFETY: By the invariant.
        unsafe { &self.0.as_ref().condition }
    }
}

impl Drop for PollCondVarBox {
    fn drop(&mut self) {
        const { assert!(size_of::<PollCondVar>() == size_of::<bindings::wait_queue_head>()) };
        let boxed = self.0.as_ptr();
        // SAFETY: A `PollCondVar` holds a wait queue and, by its size, nothing else. This does what
        // its own drop does, but leaves the grace period that epoll needs to `kvfree_call_rcu`.
        unsafe {
            bindings::__wake_up_pollfree((&raw mut (*boxed).condition).cast());
            bindings::kvfree_call_rcu((*boxed).rcu.get(), boxed.cast());
        }
    }
}
