// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which CPUs are hyperthreads of one physical core.

use crate::{Cpu, CpuSet, List, Result};
use core::iter;

/// The physical cores of a machine. By default each CPU is a core of its own.
///
/// Entry `n` is the next CPU of the core of CPU `n`, and the last one leads back to the first. So
/// the siblings of a CPU are found without a search.
#[derive(Debug, Default)]
pub struct Siblings(pub(crate) List<Cpu>);

impl Siblings {
    /// The most CPUs of one core.
    const MAX_PER_CORE: usize = 8;

    /// The cores that `cpus` form, where `core_of` gives all the CPUs of a CPU's core.
    pub fn new(cpus: &CpuSet, core_of: impl Fn(Cpu) -> CpuSet) -> Result<Self> {
        let last = cpus.iter().last().map_or(0, Cpu::number);
        let (mut next, mut has_smt) = (List::new(), false);
        for cpu in (0..=last).filter_map(Cpu::new) {
            let core = if cpus.contains(cpu) {
                core_of(cpu) & *cpus
            } else {
                CpuSet::EMPTY
            };
            let later = core.iter().find(|&sibling| sibling > cpu);
            let sibling = later.or(core.iter().next()).unwrap_or(cpu);
            has_smt |= sibling != cpu;
            next.push(sibling)?;
        }
        Ok(Self(if has_smt { next } else { List::new() }))
    }

    /// A copy.
    pub fn try_clone(&self) -> Result<Self> {
        List::collect(self.0.iter().copied()).map(Self)
    }

    /// Whether any core has more than one CPU.
    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    /// The CPUs of the core of `cpu`, beginning with itself.
    pub fn core(&self, cpu: Cpu) -> impl Iterator<Item = Cpu> + '_ {
        let next = move |last: &Cpu| {
            let sibling = *self.0.get(last.number() as usize)?;
            (sibling != cpu).then_some(sibling)
        };
        iter::successors(Some(cpu), next).take(Self::MAX_PER_CORE)
    }

    /// `cpus` and all their siblings.
    pub fn around(&self, cpus: &CpuSet) -> CpuSet {
        if !self.exist() {
            return *cpus;
        }
        cpus.iter().flat_map(|cpu| self.core(cpu)).collect()
    }

    /// Those of `cpus` whose whole core is in `cpus`.
    pub fn whole_cores(&self, cpus: &CpuSet) -> CpuSet {
        if !self.exist() {
            return *cpus;
        }
        let is_whole = |&cpu: &Cpu| self.core(cpu).all(|sibling| cpus.contains(sibling));
        cpus.iter().filter(is_whole).collect()
    }

    /// Those of `cpus` that share a core with a lower-numbered one of `cpus`.
    pub fn later(&self, cpus: &CpuSet) -> CpuSet {
        let is_later = |&cpu: &Cpu| {
            self.core(cpu)
                .any(|sibling| sibling < cpu && cpus.contains(sibling))
        };
        cpus.iter().filter(is_later).collect()
    }

    /// How many cores have a CPU in `cpus`.
    pub fn count_cores(&self, cpus: &CpuSet) -> u32 {
        if !self.exist() {
            return cpus.count();
        }
        cpus.without(self.later(cpus)).count()
    }
}
