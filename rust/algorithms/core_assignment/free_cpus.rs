// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds a free CPU for each thread that changes its tier.
//!
//! Given only a set, Linux puts a running thread on any CPU of it. There it waits beside another
//! for several ticks, while the CPU that its partner left is idle.

use corral_policy::{prelude::*, Siblings};

pub(super) struct FreeCpus<'a> {
    /// No running thread is there once all have moved.
    free: CpuSet,
    /// Some moving thread leaves them, so no unmanaged task is busy there.
    vacated: CpuSet,
    siblings: &'a Siblings,
}

impl<'a> FreeCpus<'a> {
    /// Takes the CPU of each running thread, and whether it leaves.
    pub(super) fn new(view: &'a View, threads: impl Iterator<Item = (Cpu, bool)>) -> Self {
        let (mut kept, mut vacated) = (CpuSet::EMPTY, CpuSet::EMPTY);
        for (cpu, leaves) in threads {
            if leaves { &mut vacated } else { &mut kept }.insert(cpu);
        }
        Self {
            free: view.cpus.without(kept),
            vacated,
            siblings: &view.siblings,
        }
    }

    /// Takes one of `cpus`, if any is free: one whose whole core is free, if it can.
    pub(super) fn take(&mut self, cpus: CpuSet) -> Option<CpuSet> {
        let free = cpus & self.free;
        let taken = free.iter().min_by_key(|&cpu| {
            let mut core = self.siblings.core(cpu);
            let is_whole = core.all(|sibling| self.free.contains(sibling));
            (!is_whole, !self.vacated.contains(cpu))
        });
        let taken = CpuSet::from_iter(taken);
        self.free = self.free.without(taken);
        taken.non_empty()
    }
}
