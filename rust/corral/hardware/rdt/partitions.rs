// SPDX-License-Identifier: GPL-2.0

//! Turns the plan's allotments into classes of service, on each cache.

use super::{
    classes::{Classes, Members},
    pqr::Domain,
    Rdt, State,
};
use crate::{counters::Counter, machine::Topology, processor::cpu_ids, tasks::Application, trace};
use corral_policy::{CpuSet, Plan};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

/// The cache registers, while they are Corral's.
#[derive(Default)]
pub(super) struct Partitions {
    /// Every cache that has had an open CPU, in the order of `Domain::index`.
    pub(super) caches: KVec<Partition>,
    /// The CPUs that are open.
    cpus: CpuSet,
    /// RMIDs are handed out in a circle, so that the lines of a previous owner have time to go.
    pub(super) last_rmid: u32,
}

pub(super) struct Partition {
    pub(super) domain: Arc<Domain>,
    classes: Classes,
}

fn set_closid(application: &Application, domain: &Domain, closid: u32) {
    if application.rdt.set_closid(domain.index, closid) {
        trace::class(application.id, domain.id, closid);
    }
}

impl Rdt {
    /// Resets every register, and forgets who had which class and monitor.
    pub(super) fn release(&self, state: &mut State) {
        if let Some(mut partitions) = state.partitions.take() {
            cpu_ids(&partitions.cpus).for_each(|cpu| _ = self.cpus.remove(cpu));
            for Partition { domain, classes } in &mut partitions.caches {
                classes.note_reset(domain.id, &state.processor);
                for application in state.applications.iter() {
                    set_closid(application, domain, 0);
                }
                for subgroup in &state.subgroups.list {
                    subgroup.group.set_closid(domain.index, 0);
                }
            }
            for (group, _) in state.groups() {
                group.rmid.store(0, Relaxed);
            }
            state.restart_measuring();
        }
        if !self.is_in_use() {
            state.applications = Default::default();
        }
    }

    /// Opens each usable CPU, and no other.
    pub(super) fn open_cpus(&self, state: &mut State) -> Result {
        let (topology, usable) = (self.machine.topology(), self.machine.usable());
        let (partitions, processor) = (state.partitions.get_or_insert_default(), &state.processor);
        for cpu in cpu_ids(&partitions.cpus.without(usable)) {
            let reset = self.cpus.remove(cpu);
            if let Some(cache) = reset.and_then(|domain| partitions.caches.get_mut(domain.index)) {
                cache.classes.note_reset(cache.domain.id, processor);
            }
        }
        partitions.cpus = partitions.cpus & usable;

        for cache in &topology.caches {
            let (id, cpus) = (Topology::cache_id(cache), cache.cpus & usable);
            if !partitions.caches.iter().any(|known| known.domain.id == id) {
                let monitoring = processor.capabilities.monitoring.ok();
                let partition = Partition {
                    domain: Domain::new(id, partitions.caches.len(), monitoring)?,
                    classes: Classes::new(processor)?,
                };
                partitions.caches.push(partition, GFP_KERNEL)?;
            }
            let mut caches = partitions.caches.iter_mut();
            let partition = caches.find(|known| known.domain.id == id).ok_or(ENODEV)?;
            for cpu in cpu_ids(&cpus.without(partitions.cpus)) {
                self.cpus.open(cpu, processor, &partition.domain);
                // resctrl resets the registers of a cache whose first CPU comes online.
                partition.classes.forget_writes();
            }
            partitions.cpus |= cpus;
        }
        Ok(())
    }

    /// Writes the classes that differ from the plan.
    pub(super) fn write_partitions(&self, state: &mut State) {
        if state.partitions.is_none() {
            return;
        }
        self.look_for_resctrl(state);
        match self.write_classes(state) {
            Ok(()) => {}
            Err(error) if error == ENOMEM => self.tasks.deferred.out_of_memory(),
            Err(_) => {
                self.tasks.deferred.counters.bump(Counter::RefusedRegisters);
                state.conflict = Some("the processor refused a mask or a bandwidth limit");
                self.release(state);
                self.tasks.subscribers.notify_reconfigured();
            }
        }
    }

    fn write_classes(&self, state: &mut State) -> Result {
        let Some(partitions) = &mut state.partitions else {
            return Ok(());
        };
        let (topology, counters) = (self.machine.topology(), &self.tasks.deferred.counters);
        let no_plan = Plan::default();
        let plan = state.plan.as_deref().unwrap_or(&no_plan);
        let members = Members {
            applications: &state.applications,
            subgroups: &state.subgroups.list,
        };
        for Partition { domain, classes } in &mut partitions.caches {
            let mut caches = topology.caches.iter();
            let cache = caches.find(|cache| Topology::cache_id(cache) == domain.id);
            // An open CPU stays online, since hotplug needs this lock to close it.
            let cpu = cache.and_then(|cache| cpu_ids(&(cache.cpus & partitions.cpus)).next());
            let Some(cpu) = cpu else {
                continue;
            };
            let assignments =
                classes.assign(plan, domain.id, members, &state.processor, counters)?;
            classes.write(domain.id, |closid, wanted| {
                let held = self.cpus.program(cpu, closid, wanted)?;
                if held.is_some_and(|held| held.ways != wanted.ways) {
                    counters.bump(Counter::AlteredMasks);
                }
                Ok(held)
            })?;

            let closid_of = |id, subgroup| classes.closid_of(&assignments, (id, subgroup));
            for application in members.applications.iter() {
                let closid = closid_of(application.id, None);
                set_closid(application, domain, closid.unwrap_or(0));
            }
            for subgroup in members.subgroups {
                let id = subgroup.application.id;
                let closid = closid_of(id, Some(subgroup.number)).or(closid_of(id, None));
                subgroup.group.set_closid(domain.index, closid.unwrap_or(0));
            }
        }
        Ok(())
    }
}
