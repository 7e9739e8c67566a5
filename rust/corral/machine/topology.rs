// SPDX-License-Identifier: GPL-2.0

//! An immutable description of the CPUs and of what they share.

use super::Settings;
use crate::processor::{cpu_ids, Capabilities, Core, CpuInfo, Kinds, Traits};
use corral_policy::{
    topology::{self, GroupBy, Location},
    Cache, CacheId, CoreType, Cpu, CpuSet, Group, List, Node, Siblings,
};
use kernel::{
    cpu::CpuId,
    prelude::*,
    sync::{Arc, UniqueArc},
};
use kernel_ext::cpu;

#[derive(Default)]
pub(crate) struct Topology {
    pub(crate) settings: Settings,
    pub(crate) online: CpuSet,
    /// The online CPUs that plans may hand out.
    pub(crate) usable: CpuSet,
    /// The online CPUs that are big.
    pub(crate) big: CpuSet,
    /// Those of the others that are slow.
    pub(crate) slow: CpuSet,
    /// The kinds of the online CPUs, whatever the operator says.
    pub(crate) detected: Kinds,
    /// Which of the usable CPUs share a core.
    pub(crate) siblings: Siblings,
    /// Whether a usable CPU shares its core, even with one that is not usable.
    pub(crate) has_smt: bool,
    pub(crate) has_cache_ids: bool,
    /// Divides `usable` as the operator has chosen.
    pub(crate) groups: List<Group>,
    /// Divides it by last-level cache, without the cores outside the L3.
    pub(crate) caches: List<Group>,
    /// Divides it by socket.
    pub(crate) packages: List<Group>,
    /// Divides it by node, in order of id.
    nodes: List<Group>,
    /// The size of the smallest L3.
    pub(crate) cache_bytes: Option<u64>,
    pub(crate) capabilities: Option<Capabilities>,
    /// Indexed by CPU.
    cores: List<Core>,
}

/// `cpus`, with what Linux says about them.
fn locate(cpus: &CpuSet) -> impl Iterator<Item = (Cpu, cpu::Topology)> + '_ {
    let place = |cpu: Cpu| cpu::topology(CpuId::from_u32(cpu.number())?);
    cpus.iter().filter_map(move |cpu| Some((cpu, place(cpu)?)))
}

fn siblings_of(cpu: Cpu) -> CpuSet {
    let siblings = CpuId::from_u32(cpu.number()).map(cpu::siblings);
    CpuSet(siblings.unwrap_or_default())
}

impl Topology {
    /// Out of line, so that its temporary copy is not in the caller's stack frame.
    #[inline(never)]
    pub(super) fn empty() -> Result<UniqueArc<Self>> {
        Ok(UniqueArc::new(Self::default(), GFP_KERNEL)?)
    }

    pub(super) fn new(
        online: &CpuSet,
        settings: &Settings,
        cores: &[Option<Core>],
        processor: &CpuInfo,
    ) -> Result<Arc<Self>> {
        let mut this = Self::empty()?;
        (this.online, this.settings) = (*online, *settings);
        this.usable = settings.usable(online);
        this.cores = List::collect(cores.iter().map(|core| core.unwrap_or_default()))?;
        this.cache_bytes = this.smallest_cache_bytes(online);
        this.capabilities = Some(processor.capabilities);
        this.find_kinds()?;
        this.find_groups()?;
        Ok(this.into())
    }

    pub(crate) fn is_hybrid(&self) -> bool {
        self.big != self.online
    }

    pub(crate) fn core_type(&self, cpu: Cpu) -> CoreType {
        if self.big.contains(cpu) {
            CoreType::Big
        } else {
            CoreType::Small
        }
    }

    /// What CPUID says on `cpu`.
    pub(crate) fn core(&self, cpu: Cpu) -> Core {
        let core = self.cores.get(cpu.number() as usize);
        core.copied().unwrap_or_default()
    }

    /// The size of the smallest L3 that one of `cpus` has.
    pub(crate) fn smallest_cache_bytes(&self, cpus: &CpuSet) -> Option<u64> {
        let sizes = cpus.iter().filter_map(|cpu| self.core(cpu).cache_bytes);
        sizes.min()
    }

    /// A processor that reports no cache ids has one cache.
    pub(crate) fn cache_id(cache: &Group) -> CacheId {
        CacheId(cache.location.cache.unwrap_or(u32::MAX))
    }

    /// The caches that the processor can partition, in order of id.
    pub(crate) fn describe_caches(&self) -> Result<List<Cache>> {
        let Some(Ok(allocation)) = self.capabilities.map(|all| all.allocation) else {
            return Ok(List::new());
        };
        let ways = u64::from(allocation.ways);
        let way_bytes = |cpus| self.smallest_cache_bytes(cpus)?.checked_div(ways);
        let mut caches = List::collect(self.caches.iter().map(|cache| Cache {
            id: Self::cache_id(cache),
            cpus: cache.cpus,
            ways: allocation.ways,
            way_bytes: way_bytes(&cache.cpus),
            shareable: allocation.shareable,
            sparse_masks: allocation.sparse_masks,
            classes: allocation.classes - 1,
            peak_mbps: None,
            socket: cache.location.socket.unwrap_or(0),
        }))?;
        caches.sort_by_key(|cache| cache.id);
        Ok(caches)
    }

    /// A kernel without NUMA has one node, with the id 0.
    pub(crate) fn describe_nodes(&self) -> Result<List<Node>> {
        let first_cpu = |node: &Group| cpu_ids(&node.cpus).next();
        let mut nodes = List::new();
        for from in &self.nodes {
            let distance = |to| cpu::node_distance(first_cpu(from)?, first_cpu(to)?);
            nodes.push(Node {
                id: from.location.node.unwrap_or(0),
                cpus: from.cpus,
                distances: List::collect(self.nodes.iter().map(|to| distance(to).unwrap_or(10)))?,
            })?;
        }
        Ok(nodes)
    }

    #[inline(never)]
    fn find_kinds(&mut self) -> Result {
        let traits = List::collect(locate(&self.online).map(|(cpu, place)| Traits {
            cpu,
            core: self.core(cpu),
            capacity: place.capacity,
        }))?;
        self.detected = Kinds::of(&traits);
        let big = self.settings.big_cpus.unwrap_or(self.detected.big) & self.online;
        self.big = big.non_empty().unwrap_or(self.online);
        let slow = self.settings.slow_cpus.unwrap_or(self.detected.slow) & self.online;
        self.slow = slow.without(self.big);
        Ok(())
    }

    #[inline(never)]
    fn find_groups(&mut self) -> Result {
        let is_inside_l3 = |cpu| !self.detected.outside_l3.contains(cpu);
        let located = List::collect(locate(&self.usable).map(|(cpu, place)| {
            let location = Location {
                // Outside the L3 this is the id of an L2, which an L3 may have too.
                cache: place.cache.filter(|_| is_inside_l3(cpu)),
                node: place.node,
                socket: Some(place.socket),
                core_type: Some(self.core_type(cpu)),
            };
            (cpu, location)
        }))?;
        let all = || located.iter().copied();
        self.caches = topology::group(all().filter(|&(cpu, _)| is_inside_l3(cpu)), GroupBy::Llc)?;
        let mut groups = topology::group(all(), self.settings.group_by)?;
        for group in groups.iter_mut() {
            group.cache_bytes = self.smallest_cache_bytes(&group.cpus);
            let private = |cpu| self.core(cpu).private_bytes;
            group.private_bytes = group.cpus.iter().filter_map(private).min();
        }
        self.groups = groups;
        self.packages = topology::group(all(), GroupBy::Socket)?;
        self.nodes = topology::group(all(), GroupBy::Numa)?;
        self.nodes.sort_by_key(|node| node.location.node);
        self.siblings = Siblings::new(&self.usable, siblings_of)?;
        self.has_smt = self.usable.iter().any(|cpu| siblings_of(cpu).count() > 1);
        self.has_cache_ids = locate(&self.online).all(|(_, place)| place.cache.is_some());
        Ok(())
    }
}
