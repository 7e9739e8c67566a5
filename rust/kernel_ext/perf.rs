// SPDX-License-Identifier: GPL-2.0

//! Hardware counters that count all that runs on one CPU, and are read without sleeping.

use crate::bindings;
use core::ptr::NonNull;
use kernel::{cpu::CpuId, error::from_err_ptr, prelude::*};

/// What to count.
#[derive(Clone, Copy)]
pub enum Event {
    /// A `PERF_COUNT_HW_*` number.
    Generic(u64),
    /// A `PERF_COUNT_HW_CACHE_*` cache, operation and result, a byte each.
    Cache(u64),
    /// A number that the CPU's own PMU understands.
    Raw(u64),
}

/// The clock of [`Counter::read`]. It is steady only on one CPU.
pub fn clock_ns() -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { bindings::shim_local_clock() }
}

/// The totals of a [`Counter`] since it was opened.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// The events.
    pub count: u64,
    /// How long it has had a hardware counter.
    pub running_ns: u64,
}

/// A per-CPU perf event. It is not pinned, so it takes turns with other users of the PMU. It stays
/// dead once its CPU has been offline. Dropping it sleeps.
///
/// # Invariants
///
/// We own the event.
pub struct Counter(NonNull<c_void>);

// SAFETY: Any thread may release an event.
unsafe impl Send for Counter {}

impl Counter {
    const TYPE_HARDWARE: u32 = 0;
    const TYPE_HW_CACHE: u32 = 3;
    const CYCLES: u64 = 0;

    /// Starts to count `event` on `cpu`.
    pub fn open(cpu: CpuId, event: Event) -> Result<Self> {
        match event {
            Event::Generic(number) => Self::create(cpu, Self::TYPE_HARDWARE, number, true),
            Event::Cache(number) => Self::create(cpu, Self::TYPE_HW_CACHE, number, true),
            Event::Raw(number) => Self::create(cpu, Self::pmu_of(cpu)?, number, true),
        }
    }

    /// The type number of the PMU of `cpu`. A hybrid processor has one for each kind of core, and
    /// only generic events find theirs by themselves.
    pub fn pmu_of(cpu: CpuId) -> Result<u32> {
        let probe = Self::create(cpu, Self::TYPE_HARDWARE, Self::CYCLES, false)?;
        // SAFETY: We own the event.
        Ok(unsafe { bindings::shim_perf_pmu_type(probe.0.as_ptr()) })
    }

    fn create(cpu: CpuId, pmu: u32, number: u64, enabled: bool) -> Result<Self> {
        if !crate::cpu::is_possible(cpu) {
            return Err(ENODEV);
        }
        // SAFETY: `cpu` has per-CPU data, and the call checks the rest.
        let event = unsafe { bindings::shim_perf_create(pmu, number, cpu.as_u32(), enabled) };
        // INVARIANT: The new event is ours.
        Ok(Self(NonNull::new(from_err_ptr(event)?).ok_or(ENODEV)?))
    }

    /// The totals at `now_ns`, from [`clock_ns`]. This works in any context but an NMI. On another
    /// CPU than the counter's, the totals are old ones.
    pub fn read(&self, now_ns: u64) -> Reading {
        let mut running_ns = 0;
        // SAFETY: We own the event, and `running_ns` is writable.
        let count = unsafe { bindings::shim_perf_read(self.0.as_ptr(), now_ns, &mut running_ns) };
        Reading { count, running_ns }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: We own the event, and do not use it again.
        unsafe { bindings::shim_perf_release(self.0.as_ptr()) };
    }
}
