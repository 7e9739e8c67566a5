// SPDX-License-Identifier: GPL-2.0

//! The simulated machine, and what programs do on it.

use crate::topology::uniform_view;
use anyhow::{ensure, Result};
use corral_algorithms::contention::{self, Tenant};
use corral_policy::{Allotment, Cache, CacheId, Cpu, Facilities, List, Profile, View, WayMask};

/// Equal groups of cores, each with a cache and memory of its own.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// How many groups there are.
    pub groups: u32,
    /// The cores in each group.
    pub cores: u32,
    /// The ways of each cache.
    pub ways: u32,
    /// The bandwidth at which each group's memory saturates, in MB/s.
    pub peak_mbps: Option<u32>,
}

/// Where a program runs, and with what.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Assignment {
    pub(crate) cpu: Cpu,
    pub(crate) allotment: Allotment,
    /// Its claim to that CPU; see [`corral_policy::Priority::load_weight`].
    pub(crate) weight: u32,
}

/// What a program does with its assignment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Behaviour {
    pub(crate) slowdown: f64,
    /// The part of the time in which it has its CPU.
    pub(crate) cpu_share: f64,
    pub(crate) ipc: f64,
    pub(crate) references_per_instruction: f64,
    pub(crate) misses_per_instruction: f64,
    pub(crate) occupied_ways: f64,
    pub(crate) bandwidth_mbps: f64,
}

impl Machine {
    /// That of a Xeon Gold 6138. Policies need one to turn occupancy into ways.
    pub const WAY_BYTES: u64 = 2560 << 10;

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
        let ways = programs.iter().map(|profile| profile.ways());
        Ok(Self {
            groups,
            cores: cores as u32,
            ways: ways.max().unwrap_or(1),
            peak_mbps,
        })
    }

    /// The number of the group that has `cpu`.
    pub fn group_of(&self, cpu: Cpu) -> u32 {
        cpu.number() / self.cores
    }

    /// All ways of a cache, with no cap.
    pub fn whole_cache(&self) -> Allotment {
        WayMask::span(0, self.ways).into()
    }

    /// A view with no applications yet.
    pub fn view(&self) -> corral_policy::Result<View> {
        let mut view = uniform_view(self.groups, self.cores)?;
        view.caches = List::collect(view.groups.iter().map(|group| Cache {
            id: CacheId(group.id.0),
            cpus: group.cpus,
            ways: self.ways,
            way_bytes: Some(Self::WAY_BYTES),
            shareable: WayMask::default(),
            sparse_masks: false,
            // So many that no plan runs out.
            classes: self.ways + self.groups * self.cores,
            peak_mbps: self.peak_mbps,
            socket: group.id.0,
        }))?;
        let facilities = Facilities::NAMED.iter().map(|(facility, _)| *facility);
        view.facilities = facilities.fold(Facilities::NONE, Facilities::and);
        Ok(view)
    }

    /// What each of `programs` does with its assignment.
    pub(crate) fn predict(&self, programs: &[&Profile], assigned: &[Assignment]) -> Vec<Behaviour> {
        let mut behaviours = vec![Behaviour::default(); programs.len()];
        for group in 0..self.groups {
            let is_member = |&index: &usize| self.group_of(assigned[index].cpu) == group;
            let members = (0..assigned.len()).filter(is_member);
            let tenant = |index: usize| Tenant::new(programs[index], 1, assigned[index].allotment);
            let mut tenants: Vec<_> = members.clone().map(tenant).collect();
            contention::predict(&mut tenants, self.peak_mbps);
            for (index, tenant) in members.zip(&tenants) {
                let Assignment { cpu, weight, .. } = assigned[index];
                let sharers = assigned.iter().filter(|other| other.cpu == cpu);
                let load: u32 = sharers.map(|other| other.weight).sum();
                let stretch = f64::from(load) / f64::from(weight);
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
            references_per_instruction: contention::references_per_instruction(profile).into(),
            misses_per_instruction: misses_per_cycle / unhindered_ipc,
            occupied_ways: ways.into(),
            bandwidth_mbps: f64::from(tenant.bandwidth_mbps) / stretch,
        }
    }
}
