// SPDX-License-Identifier: GPL-2.0

//! Model-specific registers of the CPU that the caller is on; see [`crate::cpu::run_on`].
//!
//! A register that the processor refuses gives `EIO`, not a fault. All this works in any context.

use crate::bindings;
use kernel::{error::to_result, prelude::*};

/// A register that may be read.
#[derive(Clone, Copy)]
pub struct Msr(pub u32);

impl Msr {
    /// Reads the register.
    pub fn read(self) -> Result<u64> {
        let mut value = 0;
        // SAFETY: `value` is writable, and the call catches the fault of a missing register.
        to_result(unsafe { bindings::shim_rdmsr(self.0, &mut value) })?;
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

    /// Writes the register.
    pub fn write(self, value: u64) -> Result {
        // SAFETY: Any value is harmless by the invariant, and the call catches faults.
        to_result(unsafe { bindings::shim_wrmsr(self.0 .0, value) })
    }
}
