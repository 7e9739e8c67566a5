// SPDX-License-Identifier: GPL-2.0

//! The load of the tasks that are not managed, sampled on the tick.

use crate::{slot::PluginSlot, time::tick_ns};
use corral_policy::Cpu;
use kernel::{
    cpu::CpuId,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    task::{Pid, Task},
};
use kernel_ext::{
    percpu::PerCpu,
    priority::{self, Class},
    task::TaskExt,
};

/// Runnable time is counted in this many parts of a tick.
const PARTS_PER_TICK: usize = 16;
/// The most ticks of runnable time that one tick of running stands for.
const MAX_STRETCH: usize = 8;

/// What the tick has seen on one CPU. Each slot has its own counts, as each plugin has a window.
struct Counts {
    ticks: [Atomic<u32>; PluginSlot::ALL.len()],
    runnable_parts: [Atomic<u32>; PluginSlot::ALL.len()],
    last_pid: Atomic<Pid>,
}

/// The load of one CPU in one window.
pub(crate) struct Load {
    /// Without the tasks that are niced or `SCHED_IDLE`.
    pub(crate) ran_ns: u64,
    pub(crate) runnable_ns: u64,
    pub(crate) last_pid: Pid,
}

pub(crate) struct Unmanaged(PerCpu<Counts>);

/// The runnable time that a tick of running stands for. The tick sees only the task that runs, so
/// one that waits for half of its time must count twice.
fn runnable_parts(task: &Task) -> u32 {
    let averages = priority::load_averages(task);
    let parts = match priority::class(task) {
        Class::RealTime => PARTS_PER_TICK,
        _ => averages.runnable.saturating_mul(PARTS_PER_TICK) / averages.running.max(1),
    };
    parts.clamp(PARTS_PER_TICK, MAX_STRETCH * PARTS_PER_TICK) as u32
}

impl Unmanaged {
    pub(super) fn new() -> Result<Self> {
        let counts = |_| Counts {
            ticks: PluginSlot::ALL.map(|_| Atomic::new(0)),
            runnable_parts: PluginSlot::ALL.map(|_| Atomic::new(0)),
            last_pid: Atomic::new(0),
        };
        PerCpu::new(counts).map(Self)
    }

    /// Charges a tick to `task`, which runs on this CPU.
    pub(super) fn sample(&self, task: &Task, slots: impl Iterator<Item = PluginSlot>) {
        // The idle task of each CPU has pid 0.
        if task.pid() == 0 {
            return;
        }
        for slot in slots {
            let counts = self.0.local();
            counts.last_pid.store(task.pid(), Relaxed);
            counts.ticks[slot as usize].add(u32::from(!task.yields()), Relaxed);
            counts.runnable_parts[slot as usize].add(runnable_parts(task), Relaxed);
        }
    }

    /// The load of `cpu`, if it has any. If `window_ends`, the next window starts from zero.
    pub(crate) fn read(&self, slot: PluginSlot, cpu: Cpu, window_ends: bool) -> Option<Load> {
        let counts = self.0.get(CpuId::from_u32(cpu.number())?)?;
        let take = |count: &Atomic<u32>| {
            if window_ends {
                count.xchg(0, Relaxed)
            } else {
                count.load(Relaxed)
            }
        };
        let ticks = take(&counts.ticks[slot as usize]);
        let parts = take(&counts.runnable_parts[slot as usize]);
        (parts != 0).then(|| Load {
            ran_ns: u64::from(ticks) * tick_ns(),
            runnable_ns: u64::from(parts) * tick_ns() / PARTS_PER_TICK as u64,
            last_pid: counts.last_pid.load(Relaxed),
        })
    }
}
