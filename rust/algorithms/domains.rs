// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The caches or groups of a machine, as places that threads can be in.

use corral_policy::{Cpu, CpuSet, List, Result, Thread, View};

/// Disjoint sets of CPUs. A domain is named by its index.
pub struct Domains {
    /// The CPUs of each.
    pub cpus: List<CpuSet>,
    /// How many physical cores each has.
    pub cores: List<u32>,
    /// By number of CPU.
    domain_of: List<Option<u16>>,
}

impl Domains {
    /// The domains whose indices are those of [`View::caches`].
    pub fn caches(view: &View) -> Result<Self> {
        Self::new(
            view,
            List::collect(view.caches.iter().map(|cache| cache.cpus))?,
        )
    }

    /// The domains whose indices are those of [`View::groups`].
    pub fn groups(view: &View) -> Result<Self> {
        Self::new(
            view,
            List::collect(view.groups.iter().map(|group| group.cpus))?,
        )
    }

    fn new(view: &View, cpus: List<CpuSet>) -> Result<Self> {
        let last = cpus.iter().flat_map(CpuSet::iter).max().unwrap_or_default();
        let mut domain_of = List::collect((0..=last.number()).map(|_| None))?;
        for (domain, cpus) in cpus.iter().enumerate() {
            for cpu in cpus.iter() {
                if let Some(entry) = domain_of.get_mut(cpu.number() as usize) {
                    *entry = Some(domain as u16);
                }
            }
        }
        let cores = List::collect(cpus.iter().map(|cpus| view.siblings.count_cores(cpus)))?;
        Ok(Self {
            cpus,
            cores,
            domain_of,
        })
    }

    /// The domain that holds `cpu`, if any does.
    pub fn of_cpu(&self, cpu: Cpu) -> Option<usize> {
        (*self.domain_of.get(cpu.number() as usize)?).map(usize::from)
    }

    /// Where `thread` runs, if that is in some domain.
    pub fn of(&self, thread: &Thread) -> Option<usize> {
        self.of_cpu(thread.cpu)
    }
}
