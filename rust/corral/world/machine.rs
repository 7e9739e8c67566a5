// SPDX-License-Identifier: GPL-2.0

//! The CPUs that Corral may use, and their groups.

use crate::{
    hardware::{Chip, Kinds, Traits},
    sysfs::GroupFiles,
    tracker::Tracker,
};
use corral_policy::{
    topology::{self, GroupBy, Location},
    CoreType, Cpu, CpuSet, Group, GroupId, List, Siblings,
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
    /// Which of the usable CPUs share a core.
    pub(super) siblings: Siblings,
    /// Divides `usable`.
    pub(crate) groups: List<Group>,
    /// Divides it by last-level cache, whatever the operator groups by, without the cores outside
    /// the L3.
    pub(super) caches: List<Group>,
    /// Divides it by socket.
    pub(super) packages: List<Group>,
    /// `None` until the CPUs that were online at load are all known, and again at unload.
    pub(crate) files: Option<GroupFiles>,
    /// Memory was too short to rebuild this, so it has lost CPUs but gained none.
    pub(super) is_stale: bool,
}

/// Takes all but `cpus` out of `groups`, without allocating.
fn narrow(groups: &mut List<Group>, cpus: &CpuSet) {
    groups.retain(|group| {
        group.cpus = group.cpus & *cpus;
        !group.cpus.is_empty()
    });
    for (number, group) in (0..).zip(groups.iter_mut()) {
        group.id = GroupId(number);
    }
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

    /// What `usable` should be now.
    pub(super) fn find_usable(&self) -> CpuSet {
        let is_shared =
            |cpu: &Cpu| CpuId::from_u32(cpu.number()).is_some_and(|id| !cpu::is_isolated(id));
        match self.settings.cpus {
            Some(chosen) => chosen & self.online,
            None => self.online.iter().filter(is_shared).collect(),
        }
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

    /// Divides `usable` anew. A failure leaves the groups as they were.
    fn find_groups(&mut self, usable: &CpuSet) -> Result {
        let is_inside_l3 = |cpu| !self.detected.outside_l3.contains(cpu);
        let siblings = Siblings::new(usable, |cpu| {
            let siblings = CpuId::from_u32(cpu.number()).map(cpu::siblings);
            CpuSet(siblings.unwrap_or_default())
        })?;
        let usable = self.topologies().filter(|it| usable.contains(it.0));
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
        let cached = located.iter().copied().filter(|it| is_inside_l3(it.0));
        (self.groups, self.caches, self.packages) = (
            topology::group(located.iter().copied(), self.settings.group_by)?,
            topology::group(cached, GroupBy::Llc)?,
            topology::group(located.iter().copied(), GroupBy::Socket)?,
        );
        self.siblings = siblings;
        Ok(())
    }

    /// Follows `online` and the settings. Even after a failure, no CPU that has left is used.
    pub(super) fn rebuild(&mut self, tracker: &Tracker, chip: &Chip) -> Result {
        let usable = self.find_usable();
        let found = self.find_kinds(chip);
        let found = found.and_then(|()| self.find_groups(&usable));
        if found.is_ok() {
            self.usable = usable;
        } else {
            self.usable = self.usable & usable;
            for groups in [&mut self.groups, &mut self.caches, &mut self.packages] {
                narrow(groups, &self.usable);
            }
        }
        for (cpu, id, _) in self.topologies() {
            tracker.set_core_type(id, self.core_type(cpu));
        }
        let files = self.files.as_mut();
        let rebuilt = found.and(files.map_or(Ok(()), |files| files.show(&self.groups)));
        self.is_stale = rebuilt.is_err();
        rebuilt
    }
}
