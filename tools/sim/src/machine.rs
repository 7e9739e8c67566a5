// SPDX-License-Identifier: GPL-2.0

//! The simulated machine, and what programs do on it.

use anyhow::{ensure, Result};
use corral_algorithms::contention::{self, Tenant};
use corral_policy::{
    topology::Location, Allotment, Cache, CacheId, CoreType, Cpu, Facilities, Group, GroupId, List,
    Node, Profile, View, WayMask,
};

/// That of a Xeon Gold 6138. Policies need one to turn occupancy into ways.
pub(crate) const WAY_BYTES: u64 = 2560 << 10;

/// Equal groups of cores, each with a cache and memory of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub(crate) groups: u32,
    /// In each group.
    pub(crate) cores: u32,
    pub(crate) ways: u32,
    pub(crate) peak_mbps: Option<u32>,
}

/// Where a program runs, and with what.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) cpu: Cpu,
    pub(crate) allotment: Allotment,
    /// Its claim to that CPU; see [`corral_policy::Priority::load_weight`].
    pub(crate) weight: u32,
}

/// What a program does in its place.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Behaviour {
    pub(crate) slowdown: f64,
    /// The part of the time in which it has its CPU.
    pub(crate) cpu_share: f64,
    pub(crate) ipc: f64,
    pub(crate) misses_per_instruction: f64,
    pub(crate) occupied_ways: f64,
    pub(crate) bandwidth_mbps: f64,
}

/// `count` groups of `size` consecutive CPUs, each with a cache, node and socket of its own.
pub(crate) fn groups(count: u32, size: u32) -> corral_policy::Result<List<Group>> {
    List::collect((0..count).map(|id| Group {
        id: GroupId(id),
        cpus: (id * size..(id + 1) * size).filter_map(Cpu::new).collect(),
        location: Location {
            cache: Some(id),
            node: Some(id),
            socket: Some(id),
            core_type: Some(CoreType::Big),
        },
    }))
}

/// A node for each of `groups`, at the distances that a server with two sockets reports.
pub(crate) fn nodes(groups: &[Group]) -> corral_policy::Result<List<Node>> {
    let mut nodes = List::new();
    for group in groups {
        let distance = |other: &Group| if other.id == group.id { 10 } else { 21 };
        nodes.push(Node {
            id: group.id.0,
            cpus: group.cpus,
            distances: List::collect(groups.iter().map(distance))?,
        })?;
    }
    Ok(nodes)
}

impl Machine {
    /// The smallest machine of `groups` groups with a core for each of `programs`.
    pub(crate) fn new(programs: &[&Profile], groups: u32, peak_mbps: Option<u32>) -> Result<Self> {
        ensure!(!programs.is_empty(), "a workload needs a program");
        ensure!(groups > 0, "a machine needs a group");
        let cores = programs.len().div_ceil(groups as usize);
        ensure!(
            cores * groups as usize <= Cpu::LIMIT as usize,
            "{groups} groups of {cores} cores are more than {} CPUs",
            Cpu::LIMIT
        );
        Ok(Self {
            groups,
            cores: cores as u32,
            ways: programs.iter().map(|it| it.ways()).max().unwrap_or(1),
            peak_mbps,
        })
    }

    pub(crate) fn cpus(&self) -> impl Iterator<Item = Cpu> {
        (0..self.groups * self.cores).filter_map(Cpu::new)
    }

    pub(crate) fn group_of(&self, cpu: Cpu) -> u32 {
        cpu.number() / self.cores
    }

    pub(crate) fn whole_cache(&self) -> Allotment {
        WayMask::span(0, self.ways).into()
    }

    /// A view with no applications yet. Real hardware does not tell its peak.
    pub(crate) fn view(&self, tells_peak: bool) -> corral_policy::Result<View> {
        let groups = groups(self.groups, self.cores)?;
        let caches = List::collect(groups.iter().map(|group| Cache {
            id: CacheId(group.id.0),
            cpus: group.cpus,
            ways: self.ways,
            way_bytes: Some(WAY_BYTES),
            shareable: WayMask::default(),
            sparse_masks: false,
            // So many that no plan runs out.
            classes: self.ways + self.groups * self.cores,
            peak_mbps: self.peak_mbps.filter(|_| tells_peak),
        }))?;
        let facilities = Facilities::NAMED.iter().map(|(facility, _)| *facility);
        Ok(View {
            cpus: self.cpus().collect(),
            big_cpus: self.cpus().collect(),
            nodes: nodes(&groups)?,
            groups,
            caches,
            facilities: facilities.fold(Facilities::NONE, Facilities::and),
            ..View::default()
        })
    }

    /// What each of `programs` does in its place.
    pub(crate) fn predict(&self, programs: &[&Profile], places: &[Place]) -> Vec<Behaviour> {
        let mut behaviours = vec![Behaviour::default(); programs.len()];
        for group in 0..self.groups {
            let members = (0..places.len()).filter(|&it| self.group_of(places[it].cpu) == group);
            let tenant = |it: usize| Tenant::new(programs[it], 1, places[it].allotment);
            let mut tenants: Vec<_> = members.clone().map(tenant).collect();
            contention::predict(&mut tenants, self.peak_mbps);
            for (index, tenant) in members.zip(&tenants) {
                let sharers = places.iter().filter(|it| it.cpu == places[index].cpu);
                let load: u32 = sharers.map(|place| place.weight).sum();
                let stretch = f64::from(load) / f64::from(places[index].weight);
                behaviours[index] = Behaviour::of(tenant, stretch);
            }
        }
        behaviours
    }
}

impl Behaviour {
    /// That of a `tenant` which has its CPU for one part in `stretch`.
    fn of(tenant: &Tenant<&Profile>, stretch: f64) -> Self {
        let (profile, ways) = (tenant.profile, tenant.occupied_ways);
        let best_ipc = f64::from(profile.ipc.at(1)) * f64::from(profile.slowdown.at(1));
        // Waiting for memory stretches the cycles, but does not change what misses.
        let unhindered_ipc = best_ipc / f64::from(profile.slowdown.between(ways));
        let misses_per_cycle = f64::from(profile.misses_per_kilocycle.between(ways)) / 1000.0;
        Self {
            slowdown: f64::from(tenant.slowdown) * stretch,
            cpu_share: 1.0 / stretch,
            ipc: best_ipc / f64::from(tenant.slowdown),
            misses_per_instruction: misses_per_cycle / unhindered_ipc,
            occupied_ways: ways.into(),
            bandwidth_mbps: f64::from(tenant.bandwidth_mbps) / stretch,
        }
    }
}
