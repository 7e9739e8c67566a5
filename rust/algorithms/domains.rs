// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The caches or groups of a machine, as places that threads can be in.

use corral_policy::{Cpu, CpuSet, List, Result, Thread, View};

/// Disjoint sets of CPUs. A domain is named by its index.
pub struct Domains {
    /// The CPUs of each.
    pub cpus: List<CpuSet>,
    /// How many physical cores each has.
    pub cores: List<u32>,
    kinds: List<Kind>,
    /// For each, the CPUs of the NUMA nodes that it is on.
    node_cpus: List<CpuSet>,
    /// By number of CPU.
    domain_of: List<Option<u16>>,
}

/// What must be the same in two domains, if what was measured in one is to hold in the other.
#[derive(PartialEq)]
struct Kind {
    /// The size of the cache or of one of its ways.
    bytes: Option<u64>,
    has_big_cores: bool,
    has_small_cores: bool,
}

impl Domains {
    /// The domains whose indices are those of [`View::caches`].
    pub fn caches(view: &View) -> Result<Self> {
        let caches = view.caches.iter();
        Self::new(view, caches.map(|cache| (&cache.cpus, cache.way_bytes)))
    }

    /// The domains whose indices are those of [`View::groups`].
    pub fn groups(view: &View) -> Result<Self> {
        let groups = view.groups.iter();
        Self::new(view, groups.map(|group| (&group.cpus, group.cache_bytes)))
    }

    fn new<'a>(
        view: &View,
        domains: impl Iterator<Item = (&'a CpuSet, Option<u64>)> + Clone,
    ) -> Result<Self> {
        let kinds = List::collect(domains.clone().map(|(cpus, bytes)| Kind {
            bytes,
            has_big_cores: cpus.overlaps(&view.big_cpus),
            has_small_cores: !cpus.is_within(&view.big_cpus),
        }))?;
        let cpus = List::collect(domains.map(|(cpus, _)| *cpus))?;
        let node_cpus = List::collect(cpus.iter().map(|cpus| {
            let nodes = view.nodes.iter().filter(|node| node.cpus.overlaps(cpus));
            let around: CpuSet = nodes.map(|node| node.cpus).collect();
            around.non_empty().unwrap_or(view.cpus)
        }))?;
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
            kinds,
            node_cpus,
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

    /// The first CPU of `domain`. Unlike an index, it keeps its meaning when domains come and go.
    pub fn first_cpu(&self, domain: usize) -> Option<Cpu> {
        self.cpus.get(domain)?.iter().next()
    }

    /// Whether `domain` has CPUs on the NUMA node of `cpu`.
    pub fn is_on_node_of(&self, domain: usize, cpu: Cpu) -> bool {
        (self.node_cpus.get(domain)).is_some_and(|cpus| cpus.contains(cpu))
    }

    /// Whether two domains are on the same NUMA node.
    pub fn share_node(&self, one: usize, other: usize) -> bool {
        (self.first_cpu(other)).is_some_and(|cpu| self.is_on_node_of(one, cpu))
    }

    /// Whether two domains have the same size of cache and the same class of cores.
    pub fn are_alike(&self, one: usize, other: usize) -> bool {
        self.kinds.get(one) == self.kinds.get(other)
    }
}
