// SPDX-License-Identifier: GPL-2.0

//! A value that one layer replaces, and of which others take snapshots.

use kernel::prelude::*;
use kernel_ext::{new_raw_spinlock, raw_spinlock::RawSpinLock};

/// Usually holds an `Arc`. Its lock is a leaf, and nobody can be preempted while holding it.
#[pin_data]
pub(crate) struct Published<T> {
    #[pin]
    value: RawSpinLock<T>,
}

impl<T: Clone + Unpin> Published<T> {
    pub(crate) fn new(value: T) -> impl PinInit<Self> {
        pin_init!(Self { value <- new_raw_spinlock!(value, c"corral::Published") })
    }

    pub(crate) fn get(&self) -> T {
        self.value.lock().clone()
    }

    /// Looks at the value without keeping it alive. `read` must be brief, and cannot allocate.
    pub(crate) fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.value.lock())
    }

    /// Returns the previous value, which is thereby dropped outside the lock.
    pub(crate) fn replace(&self, value: T) -> T {
        core::mem::replace(&mut *self.value.lock(), value)
    }
}
