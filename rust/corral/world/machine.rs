// SPDX-License-Identifier: GPL-2.0

//! The CPUs that Corral may use, and their groups.

use super::World;
use crate::{
    refusal::{refusal, Outcome},
    sysfs::GroupFiles,
    tracker::Tracker,
};
use corral_policy::{
    topology::{self, GroupBy, Location},
    CoreType, Cpu, CpuSet, Group, List,
};
use kernel::{cpu::CpuId, prelude::*};
use kernel_ext::cpu::{self, Topology};

/// What the operator has chosen. `None` is automatic.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub(crate) cpus: Option<CpuSet>,
    pub(crate) big_cpus: Option<CpuSet>,
    pub(crate) group_by: GroupBy,
}

#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) settings: Settings,
    pub(crate) online: CpuSet,
    /// The online CPUs that plans may hand out.
    pub(crate) usable: CpuSet,
    /// The online CPUs that are big.
    pub(crate) big: CpuSet,
    /// Divides `usable`. Empty while memory is too short to rebuild it.
    pub(crate) groups: List<Group>,
    /// Divides it by last-level cache, whatever the operator groups by.
    pub(super) caches: List<Group>,
    /// `None` until the CPUs that were online at load are all known, and again at unload.
    pub(crate) files: Option<GroupFiles>,
}

impl Machine {
    pub(crate) fn is_hybrid(&self) -> bool {
        self.big != self.online
    }

    /// The online CPUs with what the processor says about them.
    pub(crate) fn topologies(&self) -> impl Iterator<Item = (Cpu, CpuId, Topology)> + '_ {
        self.online.iter().filter_map(|cpu| {
            let id = CpuId::from_u32(cpu.number())?;
            Some((cpu, id, cpu::topology(id)?))
        })
    }

    fn online_where(&self, wanted: impl Fn(CpuId, &Topology) -> bool) -> CpuSet {
        let matching = self.topologies().filter(|(_, id, it)| wanted(*id, it));
        matching.map(|(cpu, ..)| cpu).collect()
    }

    pub(super) fn core_type(&self, cpu: Cpu) -> CoreType {
        match self.big.contains(cpu) {
            true => CoreType::Big,
            false => CoreType::Small,
        }
    }

    pub(super) fn rebuild(&mut self, tracker: &Tracker) -> Result {
        self.usable = match self.settings.cpus {
            Some(chosen) => chosen & self.online,
            None => self.online_where(|id, _| !cpu::is_isolated(id)),
        };
        let big = match self.settings.big_cpus {
            Some(chosen) => chosen & self.online,
            None => self.online_where(|_, topology| !topology.efficient),
        };
        self.big = big.non_empty().unwrap_or(self.online);
        for (cpu, id, _) in self.topologies() {
            tracker.set_core_type(id, self.core_type(cpu));
        }

        self.groups.clear();
        self.caches.clear();
        let usable = self.topologies().filter(|it| self.usable.contains(it.0));
        let located = usable.map(|(cpu, _, topology)| {
            let location = Location {
                cache: topology.cache,
                node: topology.node,
                socket: Some(topology.socket),
                core_type: Some(self.core_type(cpu)),
            };
            (cpu, location)
        });
        let located = List::collect(located)?;
        self.groups = topology::group(located.iter().copied(), self.settings.group_by)?;
        self.caches = topology::group(located.iter().copied(), GroupBy::Llc)?;
        let files = self.files.as_mut();
        files.map_or(Ok(()), |files| files.show(&self.groups))
    }
}

impl World {
    /// Follows CPU hotplug. A CPU that goes is inactive by now, and no thread is left on it alone.
    pub(crate) fn set_online(&mut self, cpu: CpuId, online: bool) {
        let cpu: CpuSet = Cpu::new(cpu.as_u32()).into_iter().collect();
        self.machine.online = match online {
            true => self.machine.online | cpu,
            false => self.machine.online.without(cpu),
        };
        if self.machine.files.is_none() {
            return;
        }
        if self.machine_changed().is_err() {
            self.out_of_memory();
        }
        if online {
            // Threads cannot be put on it until it is active, and nothing says when that is.
            self.try_again_later();
        }
    }

    pub(crate) fn configure(&mut self, change: impl FnOnce(&mut Settings)) -> Outcome {
        let before = self.machine.settings;
        change(&mut self.machine.settings);
        let changed = self.machine_changed();
        if changed.is_err() {
            self.machine.settings = before;
            self.out_of_memory();
        }
        Ok(changed?)
    }

    /// Checks a set for [`Settings`]. It may name CPUs that are offline for now.
    pub(crate) fn check_cpus(&self, cpus: &CpuSet) -> Outcome {
        let possible = CpuSet(cpu::possible());
        if !cpus.is_within(&possible) {
            Err(refusal!(
                ERANGE,
                "this machine has only the CPUs {possible}"
            ))
        } else if !cpus.overlaps(&self.machine.online) {
            Err(refusal!(EINVAL, "none of these CPUs is online"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn machine_changed(&mut self) -> Result {
        let rebuilt = self.machine.rebuild(&self.tracker);
        self.follow_hardware();
        self.review_all();
        self.tracker.subscribers.notify_reconfigured();
        self.tracker.wake_housekeeper();
        rebuilt
    }
}
