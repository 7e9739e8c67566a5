// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps busy threads in the caches or groups that a policy chose for them.
//!
//! Each decision recalls a [`Mapping`] from [`Homes`], changes it and commits it.

mod mapping;

pub use mapping::{Hold, Mapping, Share, Worker};

use crate::{census::Busy, competitors::Competitors, sites::Sites};
use corral_policy::{find, Cpu, List, PerApplication, Plan, Result, ThreadId, View};

/// What a policy has placed so far.
#[derive(Default)]
pub struct Homes {
    /// A CPU of each thread's site, in order of thread. A sleeper's own CPU may be out of date.
    homes: List<(ThreadId, Cpu)>,
    moved_ns: PerApplication<Option<u64>>,
    /// How often a thread was moved to another site.
    pub migrations: u64,
}

impl Homes {
    /// Where the threads of `programs` are, after relieving any site that holds too many.
    ///
    /// Slots give every thread the same CPU time. So with more threads than CPUs, a program that
    /// Linux would give less gets no slot, and is left to Linux.
    pub fn recall<'a>(
        &mut self,
        view: &View,
        sites: &Sites,
        programs: impl Iterator<Item = &'a Busy<'a>>,
        min_migration_period_ms: u32,
    ) -> Result<Mapping<'a>> {
        self.moved_ns.refresh(view)?;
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
                let home = find(&self.homes, thread.id).filter(|_| !busy.pinned);
                let site = home.and_then(|&cpu| sites.of_cpu(cpu)).or(sites.of(thread));
                // One that runs outside Corral's CPUs comes in if it may.
                let entrance = (!busy.pinned && !sites.cpus.is_empty()).then_some(0);
                if let Some(site) = site.or(entrance) {
                    workers.push(Worker::new(program, busy, thread, site, hold))?;
                }
            }
        }
        let mut mapping = Mapping::new(workers, sites)?;
        mapping.level(sites)?;
        Ok(mapping)
    }

    /// Confines the threads as `mapping` says. Pinned applications are left to Linux.
    pub fn commit(
        &mut self,
        view: &View,
        sites: &Sites,
        mapping: &Mapping<'_>,
        plan: &mut Plan,
    ) -> Result {
        let mut homes = List::new();
        let placed = |workers: &&[Worker<'_>]| workers.iter().all(|it| it.hold != Hold::Pinned);
        for workers in mapping.programs().filter(placed) {
            let together = workers.chunk_by(|a, b| a.site == b.site).count() == 1;
            for worker in workers {
                let cpus = sites.cpus.get(worker.site).copied().unwrap_or(view.cpus);
                match together {
                    // Its sleeping and future threads belong there too.
                    true => plan.confine(worker.app, cpus)?,
                    false => plan.confine_thread(worker.thread.id, cpus)?,
                }
                homes.push((worker.thread.id, cpus.iter().next().unwrap_or_default()))?;
                if worker.site != worker.origin {
                    *self.moved_ns.entry(worker.app)? = Some(view.now_ns);
                    self.migrations = self.migrations.saturating_add(1);
                }
            }
        }
        homes.sort_by_key(|&(id, _)| id);
        self.homes = homes;
        Ok(())
    }
}
