// SPDX-License-Identifier: GPL-2.0

//! Holds threads to the limits on cache and bandwidth that they state in their slots.
//!
//! The threads of an application that state the same form an *enclave*, which has a class of
//! service and a monitor of its own. If no plugin owns memory, the framework holds the cache
//! registers for as long as there are limits and a plugin places threads.
//!
//! That keeps other programs from the registers, and on Intel a limit on bandwidth slows the whole
//! core, whoever runs on its other hyperthread. So both need privilege, or `user_limits`.

use super::{monitors::Usage, World};
use crate::{
    counters::Counter,
    hardware::ports::{Domain, Ticket},
    page::MemoryLimits,
    tracker::{now_ns, Seat, ThreadEntry},
};
use corral_policy::ApplicationId;
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

/// More than any cache has classes.
const MOST_ENCLAVES: usize = 32;
/// Taking the registers and installing hooks is slow, so that is not undone after every job.
const LINGER_NS: u64 = 2_000_000_000;

pub(super) struct Enclave {
    pub(super) application: ApplicationId,
    /// Never reused.
    pub(super) number: u64,
    pub(super) limits: MemoryLimits,
    pub(super) ticket: Arc<Ticket>,
    pub(super) usage: Usage,
    has_threads: bool,
}

impl Enclave {
    pub(super) fn enrol(&self, domain: &Domain, class: u32) {
        if let Some(share) = self.ticket.shares.get(domain.index) {
            share.class.store(class, Relaxed);
        }
    }

    /// Otherwise, changing one's limits would hide traffic from the application's cap.
    fn bequeath(&self, whole: &Ticket) {
        let bytes = self.ticket.traffic_bytes.xchg(0, Relaxed);
        whole.traffic_bytes.add(bytes, Relaxed);
        if self.ticket.ran.load(Relaxed) {
            whole.ran.store(true, Relaxed);
        }
        self.note_caches_in(whole);
    }

    /// Counts the caches that it has run on as its application's.
    pub(super) fn note_caches_in(&self, whole: &Ticket) {
        for (own, whole) in self.ticket.shares.iter().zip(&whole.shares) {
            if own.ran.xchg(false, Relaxed) {
                whole.ran.store(true, Relaxed);
            }
        }
    }

    /// Forgets its classes and its monitor.
    pub(super) fn reset(&mut self) {
        (self.ticket.shares.iter()).for_each(|share| share.class.store(0, Relaxed));
        self.ticket.monitor.store(0, Relaxed);
        self.usage = Usage::default();
    }
}

#[derive(Default)]
pub(super) struct Enclaves {
    pub(super) list: KVec<Enclave>,
    last_number: u64,
    /// When some thread last had a limit, unless that is long ago.
    stated_ns: Option<u64>,
}

impl Enclaves {
    pub(super) fn are_wanted(&self) -> bool {
        self.stated_ns.is_some()
    }

    /// The ticket of the enclave for `limits` in the application `id`, whose own is `whole`.
    fn join(
        &mut self,
        id: ApplicationId,
        whole: &Ticket,
        limits: MemoryLimits,
    ) -> Result<Arc<Ticket>> {
        let mut list = self.list.iter_mut();
        if let Some(enclave) = list.find(|it| it.application == id && it.limits == limits) {
            enclave.has_threads = true;
            return Ok(enclave.ticket.clone());
        } else if self.list.len() >= MOST_ENCLAVES {
            return Err(ENOSPC);
        }
        let ticket = Arc::new(Ticket::new()?, GFP_KERNEL)?;
        // Until it has classes of its own, it must not leave those of its application.
        for (own, whole) in ticket.shares.iter().zip(&whole.shares) {
            own.class.store(whole.class.load(Relaxed), Relaxed);
        }
        self.last_number += 1;
        let enclave = Enclave {
            application: id,
            number: self.last_number,
            limits,
            ticket: ticket.clone(),
            usage: Usage::default(),
            has_threads: true,
        };
        self.list.push(enclave, GFP_KERNEL)?;
        Ok(ticket)
    }
}

fn set_enclave(thread: &ThreadEntry, mut ticket: Option<Arc<Ticket>>) {
    // The previous one is dropped after the lock.
    core::mem::swap(&mut thread.state.lock().enclave, &mut ticket);
}

impl World {
    /// Whether the hooks for classes of service are needed for the sake of limits.
    pub(crate) fn has_limits(&self) -> bool {
        self.enclaves.are_wanted()
    }

    /// Puts each thread into the enclave for what it states now. Call [`World::partition`] next.
    pub(super) fn follow_limits(&mut self) {
        let (enclaves, tracker) = (&mut self.enclaves, &self.tracker);
        let has_registers = self.platform.registers().exist();
        let (were_wanted, can_hold) = (enclaves.are_wanted(), self.partitions.is_some());
        (enclaves.list.iter_mut()).for_each(|it| it.has_threads = false);
        let may_have_limits = were_wanted || self.clients.have_slots();
        let plugin_owns_memory = self.tenures.0.iter().any(|tenure| tenure.owns_memory);
        for thread in tracker.threads.iter().take_while(|_| may_have_limits) {
            kernel_ext::kthread::cond_resched();
            let (stated, is_privileged, account) = {
                let state = thread.state.lock();
                let limits = state.slots.memory_limits();
                if limits.is_none() && state.enclave.is_none() {
                    continue;
                }
                (limits, state.slots.are_privileged(), state.account.clone())
            };
            let limits = if is_privileged || self.user_limits {
                stated
            } else if plugin_owns_memory {
                stated.and_then(MemoryLimits::without_bandwidth)
            } else {
                None
            };
            if account.is_some() && limits != stated {
                tracker.counters.bump(Counter::IgnoredLimits);
            }
            let ticket = account.zip(limits).and_then(|(account, limits)| {
                enclaves.stated_ns = has_registers.then(now_ns).or(enclaves.stated_ns);
                let joined = can_hold.then(|| enclaves.join(account.id, &account.ticket, limits));
                let ticket = joined.and_then(Result::ok);
                if ticket.is_none() && (were_wanted || !has_registers) {
                    tracker.counters.bump(Counter::IgnoredLimits);
                }
                ticket
            });
            set_enclave(&thread, ticket);
        }
        for leaving in enclaves.list.iter().filter(|it| !it.has_threads) {
            if let Some(application) = self.applications.by_id.get(&leaving.application) {
                leaving.bequeath(&application.account.ticket);
            }
        }
        enclaves.list.retain(|it| it.has_threads);

        if (enclaves.stated_ns).is_some_and(|ns| now_ns().saturating_sub(ns) > LINGER_NS) {
            self.dissolve_enclaves();
            self.follow_hardware();
        } else if enclaves.are_wanted() && !were_wanted {
            tracker.wake_housekeeper();
        }
    }

    /// Takes the registers if no plugin has. The hooks for [`World::has_limits`] are installed.
    pub(crate) fn host_enclaves(&mut self) {
        let is_hosting = self.tenures.0[Seat::Placement as usize].hosts_enclaves;
        if is_hosting || !self.enclaves.are_wanted() {
            return;
        }
        if self.tenures.memory().is_none() {
            self.probe_registers();
            self.restart_measuring();
        }
        self.tenures.0[Seat::Placement as usize].hosts_enclaves = true;
        self.tracker.subscribers.follow_enclaves(true);
        self.follow_hardware();
        self.tracker.subscribers.notify_reconfigured();
    }

    /// Gives every thread its application's ticket back. The hardware is yet to follow.
    pub(super) fn dissolve_enclaves(&mut self) {
        if self.enclaves.stated_ns.take().is_none() && self.enclaves.list.is_empty() {
            return;
        }
        for thread in self.tracker.threads.iter() {
            set_enclave(&thread, None);
            kernel_ext::kthread::cond_resched();
        }
        self.enclaves.list.clear();
        self.tenures.0[Seat::Placement as usize].hosts_enclaves = false;
        self.tracker.subscribers.follow_enclaves(false);
        self.tracker.wake_housekeeper();
    }
}
