// SPDX-License-Identifier: GPL-2.0

//! The registers of an emulator that models caches; see `tools/env/qemu/caches.c`.
//!
//! With it, the testbed predicts nothing. It tells the emulator each CPU's mask, RMID and delay,
//! and reports what that has counted. Any CPU may access the registers of another.

use corral::policy::WayMask;
use kernel_ext::msr::{Msr, WritableMsr};

const BASE: u32 = 0x4300_0000;

#[derive(Clone, Copy)]
pub(crate) enum Register {
    Geometry,
    Control,
    /// In bytes, for an RMID on the CPU's cache.
    Occupancy,
    Traffic,
    Instructions,
    Cycles,
    References,
    Misses,
}

impl Register {
    fn of(self, cpu: u32, rmid: u32) -> Msr {
        Msr(BASE | (self as u32) << 20 | (cpu & 0xff) << 12 | rmid & 0xfff)
    }

    /// Reads 0 where the emulator has no such register.
    pub(crate) fn read(self, cpu: u32, rmid: u32) -> u64 {
        self.of(cpu, rmid).read().unwrap_or(0)
    }
}

pub(crate) struct Geometry {
    pub(crate) ways: u32,
    pub(crate) way_bytes: u64,
    pub(crate) mhz: u32,
}

/// That of the emulator's shared caches, if it has any.
pub(crate) fn geometry() -> Option<Geometry> {
    let value = Register::Geometry.read(0, 0);
    (value != 0).then_some(Geometry {
        ways: value as u32 & 0xff,
        way_bytes: (value >> 8 & 0xff_ffff) << 10,
        mhz: (value >> 32) as u32,
    })
}

/// Says which `ways` the `cpu` fills, for which `rmid`, and how much it is delayed.
pub(crate) fn control(cpu: u32, ways: WayMask, rmid: u32, delay_percent: u32) {
    let value = u64::from(ways.0) | u64::from(rmid) << 32 | u64::from(delay_percent) << 48;
    // SAFETY: No processor has this register, and in the emulator it only changes timing and counts.
    let register = unsafe { WritableMsr::new(Register::Control.of(cpu, 0)) };
    // The emulator refuses no value.
    let _ = register.write(value);
}
