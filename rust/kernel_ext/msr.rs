// SPDX-License-Identifier: GPL-2.0

//! Model-specific registers. A register that the processor refuses gives an error, not a fault.

use crate::bindings;
use kernel::{cpu::CpuId, error::to_result, prelude::*, task::might_sleep};

/// A register that may be read.
#[derive(Clone, Copy)]
pub struct Msr(pub u32);

impl Msr {
    /// Reads the register on `cpu`. Fails with `EIO` if it is missing, `ENXIO` if `cpu` is off.
    pub fn read(self, cpu: CpuId) -> Result<u64> {
        might_sleep();
        let mut value = 0;
        // SAFETY: `value` is writable, and the call catches the fault of a missing register.
        to_result(unsafe { bindings::rdmsrq_safe_on_cpu(cpu.as_u32(), self.0, &mut value) })?;
        Ok(value)
    }
}

/// A register that may also be written.
///
/// # Invariants
///
/// No value of the register can break memory safety.
#[derive(Clone, Copy)]
pub struct WritableMsr(Msr);

impl WritableMsr {
    /// Declares `register` writable.
    ///
    /// # Safety
    ///
    /// No value that the processor accepts for `register` may break memory safety.
    pub const unsafe fn new(register: Msr) -> Self {
        // INVARIANT: The caller promises it.
        Self(register)
    }

    /// Writes the register on `cpu`. Fails as [`Msr::read`] does, and for a refused value.
    pub fn write(self, cpu: CpuId, value: u64) -> Result {
        might_sleep();
        // SAFETY: Any value is harmless by the invariant, and the call catches faults.
        to_result(unsafe { bindings::wrmsrq_safe_on_cpu(cpu.as_u32(), self.0 .0, value) })
    }
}
