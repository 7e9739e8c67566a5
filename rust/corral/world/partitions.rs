// SPDX-License-Identifier: GPL-2.0

//! Turns the plan's allotments into classes of service, on each cache.

use super::{
    classes::{Classes, Tenants},
    enclaves::Enclave,
    monitors::Monitors,
    World,
};
use crate::{
    counters::Counter,
    hardware::{
        cpu_ids,
        ports::{Domain, Ticket},
    },
    trace,
};
use corral_policy::{ApplicationId, Cache, CacheId, CpuSet, Group, List};
use kernel::{
    cpu::CpuId,
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

/// The cache registers, while a plugin owns memory and nobody else has them.
#[derive(Default)]
pub(super) struct Partitions {
    /// Every cache that has had a port, in the order of `Domain::index`.
    pub(super) caches: KVec<Programmed>,
    /// The CPUs that have a port.
    cpus: CpuSet,
    pub(super) monitors: Monitors,
}

pub(super) struct Programmed {
    pub(super) domain: Arc<Domain>,
    classes: Classes,
}

/// A processor that reports no cache ids has one cache.
fn cache_id(cache: &Group) -> CacheId {
    CacheId(cache.location.cache.unwrap_or(u32::MAX))
}

pub(super) fn first_cpu(cache: &Group) -> Option<CpuId> {
    cpu_ids(&cache.cpus).next()
}

/// Puts `application`, which has `ticket`, into the class `number` of `domain`.
fn enrol(application: ApplicationId, ticket: &Ticket, domain: &Domain, number: u32) {
    let share = ticket.shares.get(domain.index);
    if let Some(share) = share.filter(|it| it.class.load(Relaxed) != number) {
        share.class.store(number, Relaxed);
        trace::class(application, domain.id, number);
    }
}

impl World {
    /// The caches that a plan can partition.
    pub(super) fn describe_caches(&self) -> Result<List<Cache>> {
        let Ok(allocation) = self.platform.registers().capabilities.allocation else {
            return Ok(List::new());
        };
        let mut caches = List::collect(self.machine.caches.iter().map(|cache| Cache {
            id: cache_id(cache),
            cpus: cache.cpus,
            ways: allocation.ways,
            way_bytes: allocation.way_bytes,
            shareable: allocation.shareable,
            sparse_masks: allocation.sparse_masks,
            classes: allocation.classes - 1,
            peak_mbps: None,
        }))?;
        caches.sort_by_key(|cache| cache.id);
        Ok(caches)
    }

    /// Resets every register, and forgets who had which class and monitor.
    pub(super) fn release_caches(&mut self) {
        let Some(mut partitions) = self.partitions.take() else {
            return;
        };
        cpu_ids(&partitions.cpus).for_each(|cpu| _ = self.tracker.ports.remove(cpu));
        for Programmed { domain, classes } in &mut partitions.caches {
            classes.note_reset(domain.id, self.platform.registers());
        }
        for (&id, application) in self.applications.by_id.iter_mut() {
            let ticket = &application.account.ticket;
            ticket.monitor.store(0, Relaxed);
            (partitions.caches.iter()).for_each(|cache| enrol(id, ticket, &cache.domain, 0));
            application.usage = Default::default();
        }
        self.enclaves.list.iter_mut().for_each(Enclave::reset);
    }

    /// Opens a port on each usable CPU while a plugin owns memory, and on no other.
    pub(super) fn follow_caches(&mut self) -> Result {
        let registers = self.platform.registers();
        if self.tenures.memory().is_none() || !registers.exist() || self.rival().is_some() {
            self.release_caches();
            return Ok(());
        }
        let (partitions, ports) = (self.partitions.get_or_insert_default(), &self.tracker.ports);
        for cpu in cpu_ids(&partitions.cpus.without(self.machine.usable)) {
            let reset = ports.remove(cpu);
            if let Some(cache) = reset.and_then(|it| partitions.caches.get_mut(it.index)) {
                cache.classes.note_reset(cache.domain.id, registers);
            }
        }
        partitions.cpus = partitions.cpus & self.machine.usable;

        for cache in &self.machine.caches {
            let id = cache_id(cache);
            if !partitions.caches.iter().any(|it| it.domain.id == id) {
                let monitors = registers
                    .capabilities
                    .monitoring
                    .map_or(0, |it| it.monitors);
                let programmed = Programmed {
                    domain: Domain::new(id, partitions.caches.len(), monitors)?,
                    classes: Classes::new(registers)?,
                };
                partitions.caches.push(programmed, GFP_KERNEL)?;
            }
            let mut caches = partitions.caches.iter_mut();
            let Programmed { domain, classes } =
                caches.find(|it| it.domain.id == id).ok_or(ENODEV)?;
            for cpu in cpu_ids(&cache.cpus.without(partitions.cpus)) {
                ports.open(cpu, registers, domain);
                // After a suspend, this is the only sign that the registers have lost power.
                classes.forget_writes();
            }
            partitions.cpus |= cache.cpus;
        }
        Ok(())
    }

    /// Writes the classes that differ from the plan. A running thread takes up its class at its
    /// next tick.
    pub(super) fn partition(&mut self) {
        if self.partitions.is_some() {
            self.look_for_resctrl();
        }
        match self.write_classes() {
            Ok(()) => {}
            Err(error) if error == ENOMEM => self.out_of_memory(),
            Err(_) => {
                self.tracker.counters.bump(Counter::RefusedRegisters);
                self.platform.conflict = Some("the processor refused a mask or a bandwidth limit");
                self.release_caches();
                self.tracker.subscribers.notify_reconfigured();
            }
        }
    }

    fn write_classes(&mut self) -> Result {
        let (Some(partitions), Some(plan)) = (&mut self.partitions, self.tenures.memory()) else {
            return Ok(());
        };
        let (registers, counters) = (self.platform.registers(), &self.tracker.counters);
        for Programmed { domain, classes } in &mut partitions.caches {
            let mut caches = self.machine.caches.iter();
            let Some(cpu) = caches
                .find(|it| cache_id(it) == domain.id)
                .and_then(first_cpu)
            else {
                continue;
            };
            let (applications, enclaves) = (&self.applications, &self.enclaves.list[..]);
            let tenants = Tenants {
                applications,
                enclaves,
            };
            let members = classes.seat(plan, domain.id, tenants, registers, counters)?;
            classes.write(domain.id, |number, wanted| {
                let held = self.tracker.ports.program(cpu, number, wanted)?;
                if held.is_some_and(|held| held.ways != wanted.ways) {
                    counters.bump(Counter::AlteredMasks);
                }
                Ok(held)
            })?;
            for (&id, application) in &self.applications.by_id {
                let number = classes.number_of(&members, (id, None)).unwrap_or(0);
                enrol(id, &application.account.ticket, domain, number);
            }
            for enclave in enclaves {
                let (id, own) = (enclave.application, Some(enclave.number));
                let number = [own, None].map(|it| classes.number_of(&members, (id, it)));
                enclave.enrol(domain, number[0].or(number[1]).unwrap_or(0));
            }
        }
        Ok(())
    }
}
