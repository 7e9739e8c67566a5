// SPDX-License-Identifier: GPL-2.0

//! A spinlock that may be taken anywhere but in an NMI, even under a run-queue lock.

use crate::bindings;
use kernel::{
    prelude::*,
    sync::lock::{Backend, Lock},
};

/// A `raw_spinlock_t` that is held with interrupts off. Its holder must not allocate, free or
/// wake anything.
///
/// Each CPU counts the locks that it holds, and restores its interrupt flag when it releases the
/// last. So guards may be dropped in any order.
pub type RawSpinLock<T> = Lock<T, RawSpinLockBackend>;

/// Creates a [`RawSpinLock`] initialiser with a lock class of its own.
#[macro_export]
macro_rules! new_raw_spinlock {
    ($value:expr, $name:literal) => {
        $crate::raw_spinlock::RawSpinLock::new($value, $name, ::kernel::static_lock_class!())
    };
}

/// The backend of [`RawSpinLock`].
pub struct RawSpinLockBackend;

// SAFETY: A raw spinlock gives mutual exclusion, and the default `relock` calls `lock`.
unsafe impl Backend for RawSpinLockBackend {
    type State = bindings::raw_spinlock_t;
    type GuardState = ();

    unsafe fn init(
        lock: *mut Self::State,
        name: *const c_char,
        key: *mut bindings::lock_class_key,
    ) {
        // SAFETY: The caller gives a writable lock, and a name and key that outlive it.
        unsafe { bindings::shim_raw_spin_lock_init(lock, name, key) }
    }

    #[inline]
    unsafe fn lock(lock: *mut Self::State) {
        // SAFETY: The caller gives an initialised lock.
        unsafe { bindings::shim_raw_spin_lock(lock) }
    }

    unsafe fn try_lock(lock: *mut Self::State) -> Option<()> {
        // SAFETY: The caller gives an initialised lock.
        unsafe { bindings::shim_raw_spin_trylock(lock) }.then_some(())
    }

    #[inline]
    unsafe fn unlock(lock: *mut Self::State, (): &()) {
        // SAFETY: The caller holds the lock.
        unsafe { bindings::shim_raw_spin_unlock(lock) }
    }

    unsafe fn assert_is_held(lock: *mut Self::State) {
        // SAFETY: The caller gives an initialised lock.
        unsafe { bindings::shim_raw_spin_assert_held(lock) }
    }
}
