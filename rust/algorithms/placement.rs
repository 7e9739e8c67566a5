// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps busy threads in the caches or groups that a policy chose for them.
//!
//! Each decision restores a [`Mapping`] from [`Assignments`], changes it and commits it.

mod mapping;
mod usable;

pub use mapping::{DomainShare, Hold, Mapping, Reach, Worker};

use crate::{busy::Busy, competitors::Competitors, domains::Domains};
use corral_policy::{find, Cpu, List, PerApplication, Plan, Result, ThreadId, View};

/// How long an application stays confined after it was found without a busy thread. It may be
/// between two processes, and the next one must start where the last one was put.
const LINGER_NS: u64 = 500_000_000;

/// What a policy has placed so far.
#[derive(Default)]
pub struct Assignments {
    /// A CPU of each thread's domain, in order of thread. A blocked thread has not moved
    /// there yet.
    cpus: List<(ThreadId, Cpu)>,
    applications: PerApplication<Placed>,
    /// How often a thread was moved to another domain.
    pub migrations: u64,
}

/// What is kept of an application from one decision to the next.
#[derive(Default)]
struct Placed {
    moved_ns: Option<u64>,
    /// A CPU of the domain that all its threads are confined to, future ones too.
    home: Option<Cpu>,
    /// Since when it has had no place in a mapping.
    absent_ns: Option<u64>,
}

impl Assignments {
    /// Where the threads of `programs` are, after relieving any domain that holds too many.
    ///
    /// A program is left to Linux if it is alone, or has no other domain that it may enter. Slots
    /// give every thread the same CPU time. So with more threads than CPUs, a program that Linux
    /// would give less gets no slot, and is left to Linux too.
    pub fn restore<'a>(
        &mut self,
        view: &View,
        domains: &'a Domains,
        programs: impl Iterator<Item = &'a Busy<'a>>,
        min_migration_period_ms: u32,
    ) -> Result<Mapping<'a>> {
        self.applications.refresh_awake(view)?;
        let period_ns = u64::from(min_migration_period_ms).saturating_mul(1_000_000);
        let is_recent = |at_ns: u64| view.now_ns.saturating_sub(at_ns) < period_ns;

        let programs = List::collect(programs)?;
        let (mut competitors, mut threads) = (Competitors::new(view)?, 0u32);
        for thread in programs.iter().flat_map(|busy| &busy.threads) {
            competitors.add(thread.priority);
            threads = threads.saturating_add(1);
        }
        let is_crowded = threads > view.cpus.count();

        let mut mapping = Mapping::new(List::new(), domains)?;
        mapping.reach.usable = usable::usable_cpus(view, domains, &programs, threads)?;
        let is_alone = self.is_alone(view, &programs);
        for (program, &busy) in programs.iter().enumerate() {
            let placed = self.applications.entry(busy.app.id)?;
            let home = placed.home.take();
            let mut priorities = busy.threads.iter().map(|thread| thread.priority);
            if is_crowded && priorities.all(|priority| competitors.hold_back(priority)) {
                continue;
            }
            let hold = match placed.moved_ns {
                Some(at_ns) if is_recent(at_ns) => Hold::Recent,
                _ => Hold::Free,
            };
            let mut workers = List::collect(busy.threads.iter().map(|&thread| {
                let assigned = find(&self.cpus, thread.id).copied().or(home);
                let domain = assigned
                    .and_then(|cpu| domains.of_cpu(cpu))
                    .or(domains.of(thread));
                // A thread that runs outside Corral's CPUs is brought into the first domain.
                Worker::new(view, program, busy, thread, domain.unwrap_or(0), hold)
            }))?;
            if is_alone || !mapping.reach.can_place(&workers) {
                workers = Worker::as_found(view, domains, program, busy)?;
            }
            workers
                .iter()
                .try_for_each(|&worker| mapping.workers.push(worker))?;
        }
        mapping.level(view)?;
        Ok(mapping)
    }

    /// Whether there is at most one of `programs`, and no other lingers.
    fn is_alone(&self, view: &View, programs: &[&Busy<'_>]) -> bool {
        let [only] = programs else {
            return programs.is_empty();
        };
        let others = view
            .awake_applications()
            .filter(|app| app.id != only.app.id);
        let mut placed = others.filter_map(|app| self.applications.get(app.id));
        placed.all(|placed| placed.home.is_none())
    }

    /// Confines the threads as `mapping` says, except for those that it leaves to Linux.
    pub fn commit(
        &mut self,
        view: &View,
        domains: &Domains,
        mapping: &Mapping<'_>,
        plan: &mut Plan,
    ) -> Result {
        for app in view.awake_applications() {
            let placed = self.applications.entry(app.id)?;
            let absent_ns = *placed.absent_ns.get_or_insert(view.now_ns);
            if view.now_ns.saturating_sub(absent_ns) >= LINGER_NS {
                placed.home = None;
            }
        }

        let mut assigned = List::new();
        for workers in mapping.programs() {
            let together = workers.chunk_by(|a, b| a.domain == b.domain).count() == 1;
            for worker in workers.iter().filter(|worker| worker.hold != Hold::Pinned) {
                let placed = self.applications.entry(worker.app)?;
                let cpu = domains.first_cpu(worker.domain);
                if together {
                    (placed.home, placed.absent_ns) = (cpu, None);
                } else if let Some(&cpus) = domains.cpus.get(worker.domain) {
                    plan.confine_thread(worker.thread.id, cpus)?;
                }
                assigned.push((worker.thread.id, cpu.unwrap_or_default()))?;
                if worker.domain != worker.origin {
                    placed.moved_ns = Some(view.now_ns);
                    self.migrations = self.migrations.saturating_add(1);
                }
            }
        }
        assigned.sort_by_key(|&(id, _)| id);
        self.cpus = assigned;

        for app in view.awake_applications() {
            let home = self.applications.get(app.id).and_then(|placed| placed.home);
            if let Some(&cpus) = home.and_then(|cpu| domains.cpus.get(domains.of_cpu(cpu)?)) {
                plan.confine(app.id, cpus)?;
            }
        }
        Ok(())
    }
}
