// SPDX-License-Identifier: GPL-2.0

//! The CPUs that Corral may use, and their groups.

use super::World;
use crate::{
    hardware::{later_siblings, Chip, Kinds, Traits},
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
    pub(crate) slow_cpus: Option<CpuSet>,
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
    /// Those of the others that are slow.
    pub(crate) slow: CpuSet,
    /// The kinds of the online CPUs, whatever the operator says.
    pub(crate) detected: Kinds,
    /// The usable CPUs that share a core with a lower-numbered usable one.
    pub(super) siblings: CpuSet,
    /// Divides `usable`. Empty while memory is too short to rebuild it.
    pub(crate) groups: List<Group>,
    /// Divides it by last-level cache, whatever the operator groups by, without the cores outside
    /// the L3.
    pub(super) caches: List<Group>,
    /// Divides it by socket.
    pub(super) packages: List<Group>,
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

    pub(super) fn core_type(&self, cpu: Cpu) -> CoreType {
        match self.big.contains(cpu) {
            true => CoreType::Big,
            false => CoreType::Small,
        }
    }

    fn find_usable(&mut self) {
        self.usable = match self.settings.cpus {
            Some(chosen) => chosen & self.online,
            None => {
                let shared = self.topologies().filter(|it| !cpu::is_isolated(it.1));
                shared.map(|(cpu, ..)| cpu).collect()
            }
        };
        self.siblings = later_siblings(&self.usable, |cpu| {
            CpuSet(
                CpuId::from_u32(cpu.number())
                    .map(cpu::siblings)
                    .unwrap_or_default(),
            )
        });
    }

    fn find_kinds(&mut self, chip: &Chip) -> Result {
        let traits = List::collect(self.topologies().map(|(cpu, _, topology)| Traits {
            cpu,
            core: chip.core(cpu),
            capacity: topology.capacity,
        }))?;
        self.detected = Kinds::of(&traits);
        let big = self.settings.big_cpus.unwrap_or(self.detected.big) & self.online;
        self.big = big.non_empty().unwrap_or(self.online);
        let slow = self.settings.slow_cpus.unwrap_or(self.detected.slow) & self.online;
        self.slow = slow.without(self.big);
        Ok(())
    }

    fn rebuild(&mut self, tracker: &Tracker, chip: &Chip) -> Result {
        self.groups.clear();
        self.caches.clear();
        self.packages.clear();
        self.find_usable();
        self.find_kinds(chip)?;
        for (cpu, id, _) in self.topologies() {
            tracker.set_core_type(id, self.core_type(cpu));
        }

        let is_inside_l3 = |cpu| !self.detected.outside_l3.contains(cpu);
        let usable = self.topologies().filter(|it| self.usable.contains(it.0));
        let located = usable.map(|(cpu, _, topology)| {
            let location = Location {
                // Outside the L3 this is the id of an L2, which an L3 may have too.
                cache: topology.cache.filter(|_| is_inside_l3(cpu)),
                node: topology.node,
                socket: Some(topology.socket),
                core_type: Some(self.core_type(cpu)),
            };
            (cpu, location)
        });
        let located = List::collect(located)?;
        self.groups = topology::group(located.iter().copied(), self.settings.group_by)?;
        let cached = located.iter().copied().filter(|it| is_inside_l3(it.0));
        self.caches = topology::group(cached, GroupBy::Llc)?;
        self.packages = topology::group(located.iter().copied(), GroupBy::Socket)?;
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
        // This runs on that CPU, so asking it now takes no interrupt.
        self.platform.chip_mut().identify(&self.machine.online);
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
        } else if !cpus.is_empty() && !cpus.overlaps(&self.machine.online) {
            Err(refusal!(EINVAL, "none of these CPUs is online"))
        } else {
            Ok(())
        }
    }

    pub(super) fn rebuild_machine(&mut self) -> Result {
        self.platform.chip_mut().identify(&self.machine.online);
        self.machine.rebuild(&self.tracker, self.platform.chip())
    }

    pub(crate) fn machine_changed(&mut self) -> Result {
        let rebuilt = self.rebuild_machine();
        self.follow_hardware();
        self.review_all();
        self.tracker.subscribers.notify_reconfigured();
        self.tracker.wake_housekeeper();
        rebuilt
    }
}
