// SPDX-License-Identifier: GPL-2.0

//! The load of the tasks that are not managed, sampled on the tick.

use super::{tick_ns, Seat};
use corral_policy::{Cpu, CpuSet, List};
use kernel::{
    cpu::CpuId,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    task::Task,
};
use kernel_ext::{percpu::PerCpu, task::TaskExt};

/// Ticks for each seat, because each plugin has its own window.
pub(crate) struct Unmanaged(PerCpu<[Atomic<u32>; Seat::ALL.len()]>);

impl Unmanaged {
    pub(super) fn new() -> Result<Self> {
        PerCpu::new(|_| Seat::ALL.map(|_| Atomic::new(0))).map(Self)
    }

    /// Charges a tick to `task`, which runs on this CPU.
    pub(super) fn sample(&self, task: &Task, seats: impl Iterator<Item = Seat>) {
        for seat in seats.filter(|_| !task.yields()) {
            self.0.local()[seat as usize].add(1, Relaxed);
        }
    }

    /// The time on each of `cpus` that has any. If `window_ends`, the next starts from zero.
    pub(crate) fn times(
        &self,
        seat: Seat,
        cpus: &CpuSet,
        window_ends: bool,
    ) -> Result<List<(Cpu, u64)>> {
        let mut times = List::new();
        for cpu in cpus.iter() {
            let Some(seats) = CpuId::from_u32(cpu.number()).and_then(|id| self.0.get(id)) else {
                continue;
            };
            let ticks = match window_ends {
                true => seats[seat as usize].xchg(0, Relaxed),
                false => seats[seat as usize].load(Relaxed),
            };
            if ticks != 0 {
                times.push((cpu, u64::from(ticks) * tick_ns()))?;
            }
        }
        Ok(times)
    }
}
