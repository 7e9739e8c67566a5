// SPDX-License-Identifier: GPL-2.0

//! `READ_ONCE` and `WRITE_ONCE`, for paths that run at every context switch.
//!
//! Unless a kernel is built to inline its Rust helpers, even a relaxed [`Atomic::load`] is a call.

use kernel::sync::atomic::{Atomic, AtomicType};

/// Relaxed accesses that compile to one instruction.
pub trait Once<T> {
    /// Loads the value. As in C, that is ordered before the accesses through a loaded pointer.
    fn read_once(&self) -> T;
    /// Stores `value`.
    fn write_once(&self, value: T);
}

impl<T: AtomicType> Once<T> for Atomic<T> {
    #[inline(always)]
    fn read_once(&self) -> T {
        // SAFETY: The pointer is valid and aligned, and the kernel's memory model takes a volatile
        // access of a word or less for an atomic one.
        unsafe { self.as_ptr().read_volatile() }
    }

    #[inline(always)]
    fn write_once(&self, value: T) {
        // SAFETY: As in `read_once`.
        unsafe { self.as_ptr().write_volatile(value) }
    }
}
