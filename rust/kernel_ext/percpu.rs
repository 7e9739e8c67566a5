// SPDX-License-Identifier: GPL-2.0

//! One value for each CPU, in the kernel's per-CPU area.

use crate::{bindings, compat, cpu::is_possible};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    prelude::*,
};

/// A pinned `T` for each possible CPU.
///
/// Any CPU may borrow any value, so `T` does its own synchronisation. The gain is that a CPU
/// which keeps to its own value shares no cache line.
///
/// # Invariants
///
/// `base` is a per-CPU allocation for a `T`, initialised for every possible CPU.
pub struct PerCpu<T> {
    base: NonNull<c_void>,
    values: PhantomData<T>,
}

// SAFETY: This owns its values and lends them only by shared reference, as an array would.
unsafe impl<T: Send> Send for PerCpu<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Sync> Sync for PerCpu<T> {}

fn possible_cpus() -> impl Iterator<Item = CpuId> {
    (0..nr_cpu_ids())
        .filter_map(CpuId::from_u32)
        .filter(|&cpu| is_possible(cpu))
}

impl<T> PerCpu<T> {
    /// Allocates the values and initialises each with `init`.
    pub fn new<I: PinInit<T>>(mut init: impl FnMut(CpuId) -> I) -> Result<Self> {
        // SAFETY: The allocator checks the size and the alignment itself.
        let base = unsafe { bindings::shim_alloc_percpu(size_of::<T>().max(1), align_of::<T>()) };
        let base = NonNull::new(base).ok_or(ENOMEM)?;
        for cpu in possible_cpus() {
            // SAFETY: `cpu` is possible, so its slot exists. The slot is unused and never moves.
            let Ok(()) = unsafe {
                let slot = bindings::shim_per_cpu_ptr(base.as_ptr(), cpu.as_u32());
                compat::raw_try_init(slot.cast(), init(cpu))
            };
        }
        // INVARIANT: The loop initialised every slot.
        Ok(Self {
            base,
            values: PhantomData,
        })
    }

    /// The value of `cpu`, unless that CPU can never be online.
    pub fn get(&self, cpu: CpuId) -> Option<&T> {
        // SAFETY: By the invariant, the slot of a possible CPU is initialised.
        is_possible(cpu).then(|| unsafe { &*self.slot(cpu) })
    }

    /// The value of the CPU that the caller is on, or was on a moment ago.
    #[inline]
    pub fn local(&self) -> &T {
        // SAFETY: A CPU that runs code is possible, so its slot is initialised.
        unsafe { &*bindings::shim_raw_cpu_ptr(self.base.as_ptr()).cast() }
    }

    /// The values of all possible CPUs.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        possible_cpus().filter_map(|cpu| self.get(cpu))
    }

    fn slot(&self, cpu: CpuId) -> *mut T {
        // SAFETY: This only adds the offset of a CPU below `nr_cpu_ids` to `base`.
        unsafe { bindings::shim_per_cpu_ptr(self.base.as_ptr(), cpu.as_u32()) }.cast()
    }
}

impl<T> Drop for PerCpu<T> {
    fn drop(&mut self) {
        for cpu in possible_cpus() {
            // SAFETY: The slot is initialised, and nothing borrows it any more.
            unsafe { self.slot(cpu).drop_in_place() };
        }
        // SAFETY: `base` came from the per-CPU allocator and is not used again.
        unsafe { bindings::shim_free_percpu(self.base.as_ptr()) };
    }
}
