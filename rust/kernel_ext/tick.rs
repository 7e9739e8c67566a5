// SPDX-License-Identifier: GPL-2.0

//! Keeps the scheduler's tick running on `nohz_full` CPUs, which stop it for a lone task.

use crate::{bindings, cpu::CpuBits};
use kernel::cpu::nr_cpu_ids;

/// Keeps the tick on some CPUs while they are busy, until it is dropped. An idle CPU still stops
/// its tick. The kernel does not count requests, so two of these would undo each other.
#[derive(Default)]
pub struct KeptTicks(());

impl KeptTicks {
    /// Keeps the tick on `cpus`, and on no others. A CPU forgets this when it goes offline.
    pub fn set(&mut self, cpus: &CpuBits) {
        for cpu in 0..nr_cpu_ids() {
            let word = cpus.get((cpu / u64::BITS) as usize).unwrap_or(&0);
            let keep = word >> (cpu % u64::BITS) & 1 != 0;
            // SAFETY: `cpu` is below `nr_cpu_ids`.
            unsafe { bindings::shim_cpu_keep_tick(cpu, keep) };
        }
    }
}

impl Drop for KeptTicks {
    fn drop(&mut self) {
        self.set(&CpuBits::default());
    }
}
