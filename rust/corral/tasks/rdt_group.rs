// SPDX-License-Identifier: GPL-2.0

//! The class of service and the monitor that some threads run with, and what was seen of them.

use kernel::{
    cpu::nr_cpu_ids,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        SetOnce,
    },
};

/// That of an application, or of those of its threads that have the same limits.
pub(crate) struct RdtGroup {
    /// Indexed by `Domain::index`. Most groups never leave the default class, and so have none.
    domains: SetOnce<KVec<DomainState>>,
    /// Its monitor, or 0.
    pub(crate) rmid: Atomic<u32>,
    pub(crate) traffic_bytes: Atomic<u64>,
    /// The readings of its traffic that worked, less those that did not.
    pub(crate) readings: Atomic<i64>,
    /// Its cache misses, how long they were counted, and how long it ran meanwhile.
    pub(crate) misses: Atomic<u64>,
    pub(crate) counted_ns: Atomic<u64>,
    pub(crate) run_time_ns: Atomic<u64>,
    /// It has run since this was last cleared.
    pub(crate) ran: AtomicFlag,
}

/// A group's state on one cache.
pub(crate) struct DomainState {
    pub(crate) closid: Atomic<i8>,
    /// It has run there since this was last cleared.
    pub(crate) ran: AtomicFlag,
}

impl RdtGroup {
    pub(crate) fn new() -> Self {
        Self {
            domains: SetOnce::new(),
            rmid: Atomic::new(0),
            traffic_bytes: Atomic::new(0),
            readings: Atomic::new(0),
            misses: Atomic::new(0),
            counted_ns: Atomic::new(0),
            run_time_ns: Atomic::new(0),
            ran: AtomicFlag::new(false),
        }
    }

    pub(crate) fn domains(&self) -> &[DomainState] {
        self.domains.as_ref().map_or(&[], |domains| domains)
    }

    /// Lets it have other classes than the default. Hotplug may yet bring a cache for each CPU.
    pub(crate) fn allocate_domains(&self) -> Result {
        if self.domains.as_ref().is_none() {
            let mut domains = KVec::with_capacity(nr_cpu_ids() as usize, GFP_KERNEL)?;
            for _ in 0..nr_cpu_ids() {
                let (closid, ran) = (Atomic::new(0), AtomicFlag::new(false));
                domains.push(DomainState { closid, ran }, GFP_KERNEL)?;
            }
            self.domains.populate(domains);
        }
        Ok(())
    }

    pub(crate) fn closid(&self, domain: usize) -> u32 {
        let state = self.domains().get(domain);
        state.map_or(0, |state| state.closid.load(Relaxed) as u32)
    }

    /// Says whether that is a change.
    pub(crate) fn set_closid(&self, domain: usize, closid: u32) -> bool {
        let state = self.domains().get(domain);
        state.is_some_and(|state| state.closid.xchg(closid as i8, Relaxed) != closid as i8)
    }
}
