// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds a free CPU for each thread that changes its tier.
//!
//! Given only a set, Linux puts a running thread on any CPU of it. There it waits beside another
//! for several ticks, while the CPU that its partner left is idle.

use crate::prelude::*;

pub(super) struct Vacancies {
    /// No running thread is there once all have moved.
    free: CpuSet,
    /// Some moving thread leaves them, so their cores are free too.
    vacated: CpuSet,
    siblings: CpuSet,
}

impl Vacancies {
    /// Takes the CPU of each running thread, and whether it leaves.
    pub(super) fn new(view: &View, threads: impl Iterator<Item = (Cpu, bool)>) -> Self {
        let (mut kept, mut vacated) = (CpuSet::EMPTY, CpuSet::EMPTY);
        for (cpu, leaves) in threads {
            if leaves { &mut vacated } else { &mut kept }.insert(cpu);
        }
        Self {
            free: view.cpus.without(kept),
            vacated,
            siblings: view.sibling_cpus,
        }
    }

    /// Takes one of `cpus`, if any is free.
    pub(super) fn take(&mut self, cpus: CpuSet) -> Option<CpuSet> {
        let free = cpus & self.free;
        let best = (free & self.vacated).non_empty();
        let best = best.or_else(|| free.without(self.siblings).non_empty());
        let taken = CpuSet::from_iter(best.unwrap_or(free).iter().next());
        self.free = self.free.without(taken);
        taken.non_empty()
    }
}
