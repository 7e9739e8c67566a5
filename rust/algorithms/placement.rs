// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps busy threads in the caches or groups that a policy chose for them.
//!
//! Each decision restores a [`Mapping`] from [`Assignments`], changes it and commits it.

mod mapping;

pub use mapping::{DomainShare, Hold, Mapping, Worker};

use crate::{busy::Busy, competitors::Competitors, domains::Domains};
use corral_policy::{find, Cpu, List, PerApplication, Plan, Result, ThreadId, View};

/// What a policy has placed so far.
#[derive(Default)]
pub struct Assignments {
    /// A CPU of each thread's domain, in order of thread. A blocked thread has not moved
    /// there yet.
    cpus: List<(ThreadId, Cpu)>,
    moved_ns: PerApplication<Option<u64>>,
    /// How often a thread was moved to another domain.
    pub migrations: u64,
}

impl Assignments {
    /// Where the threads of `programs` are, after relieving any domain that holds too many.
    ///
    /// Slots give every thread the same CPU time. So with more threads than CPUs, a program that
    /// Linux would give less gets no slot, and is left to Linux.
    pub fn restore<'a>(
        &mut self,
        view: &View,
        domains: &Domains,
        programs: impl Iterator<Item = &'a Busy<'a>>,
        min_migration_period_ms: u32,
    ) -> Result<Mapping<'a>> {
        self.moved_ns.refresh_awake(view)?;
        let period_ns = u64::from(min_migration_period_ms).saturating_mul(1_000_000);
        let is_recent = |at_ns: u64| view.now_ns.saturating_sub(at_ns) < period_ns;

        let programs = List::collect(programs)?;
        let (mut competitors, mut threads) = (Competitors::new(view)?, 0u32);
        for thread in programs.iter().flat_map(|busy| &busy.threads) {
            competitors.add(thread.priority);
            threads = threads.saturating_add(1);
        }
        let is_crowded = threads > view.cpus.count();

        let mut workers = List::new();
        for (program, busy) in programs.iter().enumerate() {
            let mut priorities = busy.threads.iter().map(|thread| thread.priority);
            if is_crowded && priorities.all(|priority| competitors.hold_back(priority)) {
                continue;
            }
            let hold = match *self.moved_ns.entry(busy.app.id)? {
                _ if busy.pinned => Hold::Pinned,
                Some(at_ns) if is_recent(at_ns) => Hold::Recent,
                _ => Hold::Free,
            };
            for &thread in &busy.threads {
                let assigned = find(&self.cpus, thread.id).and_then(|&cpu| domains.of_cpu(cpu));
                let mut domain = domains.of(thread);
                if !busy.pinned && !domains.cpus.is_empty() {
                    // A thread that runs outside Corral's CPUs is brought into the first domain.
                    domain = assigned.or(domain).or(Some(0));
                }
                if let Some(domain) = domain {
                    workers.push(Worker::new(program, busy, thread, domain, hold))?;
                }
            }
        }
        let mut mapping = Mapping::new(workers, domains)?;
        mapping.level(domains)?;
        Ok(mapping)
    }

    /// Confines the threads as `mapping` says. Pinned applications are left to Linux.
    pub fn commit(
        &mut self,
        view: &View,
        domains: &Domains,
        mapping: &Mapping<'_>,
        plan: &mut Plan,
    ) -> Result {
        let mut assigned = List::new();
        let placed =
            |workers: &&[Worker<'_>]| workers.iter().all(|worker| worker.hold != Hold::Pinned);
        for workers in mapping.programs().filter(placed) {
            let together = workers.chunk_by(|a, b| a.domain == b.domain).count() == 1;
            for worker in workers {
                let cpus = domains
                    .cpus
                    .get(worker.domain)
                    .copied()
                    .unwrap_or(view.cpus);
                if together {
                    // Its sleeping and future threads belong there too.
                    plan.confine(worker.app, cpus)?;
                } else {
                    plan.confine_thread(worker.thread.id, cpus)?;
                }
                assigned.push((worker.thread.id, cpus.iter().next().unwrap_or_default()))?;
                if worker.domain != worker.origin {
                    *self.moved_ns.entry(worker.app)? = Some(view.now_ns);
                    self.migrations = self.migrations.saturating_add(1);
                }
            }
        }
        assigned.sort_by_key(|&(id, _)| id);
        self.cpus = assigned;
        Ok(())
    }
}
