// SPDX-License-Identifier: GPL-2.0

//! Atomic accesses of one instruction, for paths that run at every context switch.
//!
//! Unless a kernel is built to inline its Rust helpers, each method of [`Atomic`] is a call, even
//! a relaxed load. These are what the C side compiles to, and so follow the same memory model.

use core::arch::asm;
use kernel::sync::atomic::{Atomic, AtomicType, Full, Relaxed};

/// The sanitizers see only the helpers.
const USES_HELPERS: bool = cfg!(any(CONFIG_KASAN, CONFIG_KCSAN));

/// `READ_ONCE` and `WRITE_ONCE`.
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

/// A fully ordered `cmpxchg`. Returns what it found, which is `old` if it succeeded.
#[inline(always)]
pub(crate) fn cmpxchg<T>(atomic: &Atomic<*mut T>, old: *mut T, new: *mut T) -> *mut T {
    if USES_HELPERS {
        return atomic.cmpxchg(old, new, Full).unwrap_or_else(|found| found);
    }
    let mut found = old;
    // SAFETY: This is one atomic access to a valid, aligned word.
    unsafe {
        asm!(
            "lock cmpxchg qword ptr [{}], {}",
            in(reg) atomic.as_ptr(),
            in(reg) new,
            inout("rax") found,
            options(nostack),
        )
    };
    found
}

/// `atomic_add`.
#[inline(always)]
pub(crate) fn add<const VALUE: i32>(atomic: &Atomic<i32>) {
    if USES_HELPERS {
        return atomic.add(VALUE, Relaxed);
    }
    // SAFETY: This is one atomic access to a valid, aligned integer.
    unsafe {
        asm!(
            "lock add dword ptr [{}], {}",
            in(reg) atomic.as_ptr(),
            const VALUE,
            options(nostack),
        )
    };
}
