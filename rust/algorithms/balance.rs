// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Divide&Content's balancing of contention between the caches: its algorithms 2 and 3.
//!
//! A group is the CPUs of one cache. [`Groups`] chooses the pairs of groups to balance.

mod load;
mod pair;
mod review;
mod settings;

pub use settings::{peak_mbps, streaming_ways, Settings};

use crate::{
    domains::Domains,
    learn::{Learner, Program},
    placement::{DomainShare, Hold, Mapping},
};
use corral_policy::{if_affordable, Budget, Cache, List, Result, View};
use load::{Demand, Load, Thresholds};
use pair::{balance_groups, loads, Both, Job, Side};
use review::Review;

/// How often all pairs are tried when newcomers are placed.
const MAX_ROUNDS: usize = 4;
/// The steps that it takes to sort and assign one application.
const STEPS_PER_JOB: usize = 16;

/// The groups that are not in sampling mode and have no migrations pending.
pub fn stable_groups(
    view: &View,
    domains: &Domains,
    mapping: &Mapping<'_>,
    learner: &Learner,
) -> Result<List<usize>> {
    let calm = |domain| (!learner.is_sampling(view, domain)).then_some(domain);
    let mut stable = List::collect((0..view.caches.len()).map(calm))?;
    for worker in mapping
        .workers
        .iter()
        .filter(|worker| worker.thread.runnable)
    {
        if domains.of(worker.thread) != Some(worker.origin) {
            stable.get_mut(worker.origin).map(Option::take);
        }
    }
    List::collect(stable.iter().flatten().copied())
}

/// The groups of a machine, during one decision.
pub struct Groups<'m, 'a> {
    caches: &'m [Cache],
    programs: &'m [Program<'m>],
    settings: &'m Settings,
    /// For each program.
    demands: List<Demand>,
    mapping: &'m mut Mapping<'a>,
    /// For each group.
    shares: List<List<DomainShare<'a>>>,
    loads: List<Load>,
}

impl<'m, 'a> Groups<'m, 'a> {
    /// The groups of `caches`, with the `programs` where `mapping` has them.
    pub fn new(
        caches: &'m [Cache],
        programs: &'m [Program<'m>],
        mapping: &'m mut Mapping<'a>,
        settings: &'m Settings,
    ) -> Result<Self> {
        // The caches of one machine have the same number of ways.
        let ways =
            (caches.first()).map_or(1, |cache| streaming_ways(cache, settings.streaming_ways));
        let demands = programs.iter().map(|program| Demand::of(program, ways));
        let mut groups = Self {
            caches,
            programs,
            settings,
            demands: List::collect(demands)?,
            mapping,
            shares: List::new(),
            loads: List::new(),
        };
        groups.update_loads().map(|()| groups)
    }

    /// Brings the shares and the loads up to date with the mapping.
    fn update_loads(&mut self) -> Result {
        let add = |load: Load, share: &DomainShare<'_>| {
            let demand = self.demands.get(share.worker.program);
            demand.map_or(load, |demand| load.with(demand, share.threads))
        };
        self.shares = self.mapping.shares()?;
        let loads = self
            .shares
            .iter()
            .map(|shares| shares.iter().fold(Load::default(), add));
        self.loads = List::collect(loads)?;
        Ok(())
    }

    /// Algorithm 2: balances each of the `stable` groups with the first other one that is clearly
    /// uneven with it, and has not been balanced in this period.
    pub fn divide_and_content(&mut self, stable: &[usize], budget: &mut Budget) -> Result {
        let mut waiting = List::collect(stable.iter().copied())?;
        while let Some((&local, others)) = waiting.split_first() {
            let mut partner = None;
            for &remote in others {
                if self.balance(Both { local, remote }, None, budget)? {
                    partner = Some(remote);
                    break;
                }
            }
            waiting.retain(|&mut domain| domain != local && Some(domain) != partner);
        }
        Ok(())
    }

    /// Balances each of `fresh` with each of `stable`, even below the thresholds.
    pub fn settle(&mut self, fresh: &[usize], stable: &[usize], budget: &mut Budget) -> Result {
        // On a large machine the reviews run out of steps first, and the balancing goes on.
        let mut reviews = Budget::new(budget.left() / 2);
        budget.spend(reviews.left())?;
        for _ in 0..MAX_ROUNDS {
            let mut moved = false;
            for &local in fresh {
                for &remote in stable.iter().filter(|&&remote| remote != local) {
                    moved |= self.balance(Both { local, remote }, Some(&mut reviews), budget)?;
                }
            }
            if !moved {
                break;
            }
        }
        Ok(())
    }

    /// Balances two groups if that is called for. A first placement has steps for `reviews`.
    /// Returns whether any thread was moved.
    fn balance(
        &mut self,
        domains: Both<usize>,
        reviews: Option<&mut Budget>,
        budget: &mut Budget,
    ) -> Result<bool> {
        let Some((local, remote)) = self
            .caches
            .get(domains.local)
            .zip(self.caches.get(domains.remote))
        else {
            return Ok(false);
        };
        let thresholds = Thresholds::new(local, remote, self.settings);
        let load = |side| self.loads.get(domains[side]).copied().unwrap_or_default();
        let before = Both {
            local: load(Side::Local),
            remote: load(Side::Remote),
        };
        if reviews.is_none() && !thresholds.are_exceeded(before) {
            return budget.spend(1).map(|()| false);
        }

        let (mut jobs, slots) = self.jobs(domains)?;
        budget.spend(jobs.len().saturating_add(1).saturating_mul(STEPS_PER_JOB))?;
        let mut balanced = List::collect(jobs.iter().copied())?;
        balance_groups(&mut balanced, slots, thresholds.bandwidth_load, budget)?;
        let after = loads(&balanced);
        let split = |jobs: &[Job]| jobs.iter().filter(|job| job.is_split()).count();
        let mut is_better = thresholds.call_for(before, after) || split(&balanced) < split(&jobs);
        if let Some(steps) = reviews {
            let review = Review {
                caches: Both { local, remote },
                programs: self.programs,
                settings: self.settings,
                thresholds: &thresholds,
            };
            let is_fairer = if_affordable(review.prefers(&mut balanced, &mut jobs, steps))?;
            is_better |= is_fairer.unwrap_or(thresholds.evens_out(before, after));
        }

        let mut moved = false;
        for job in if is_better { &balanced } else { &jobs } {
            moved |= self.migrate(job, domains);
        }
        if moved {
            self.update_loads()?;
            budget.spend(self.mapping.workers.len())?;
        }
        Ok(moved)
    }

    /// The applications of two groups, and the slots of those. Pins may fill more than its CPUs.
    fn jobs(&self, domains: Both<usize>) -> Result<(List<Job>, Both<u32>)> {
        let (mut jobs, mut slots) = (List::<Job>::new(), Both::default());
        for side in [Side::Local, Side::Remote] {
            let (listed, mut held) = (jobs.len(), 0u32);
            for &DomainShare { worker, threads } in
                self.shares.get(domains[side]).into_iter().flatten()
            {
                held = held.saturating_add(threads);
                let earlier = jobs.get_mut(..listed).unwrap_or_default();
                let found = earlier.binary_search_by_key(&worker.program, |job| job.program);
                if let Some(job) = found.ok().and_then(|index| earlier.get_mut(index)) {
                    job.threads[side] = threads;
                } else if let Some(&demand) = self.demands.get(worker.program) {
                    let mut job = Job {
                        program: worker.program,
                        demand,
                        stays: worker.hold != Hold::Free,
                        threads: Both::default(),
                    };
                    job.threads[side] = threads;
                    jobs.push(job)?;
                }
            }
            slots[side] = self
                .mapping
                .slots
                .get(domains[side])
                .map_or(held, |&slots| slots.max(held));
        }
        Ok((jobs, slots))
    }

    fn threads(&self, program: usize, domain: usize) -> Option<u32> {
        let shares = self.shares.get(domain)?;
        let index = shares.binary_search_by_key(&program, |share| share.worker.program);
        Some(shares.get(index.ok()?)?.threads)
    }

    /// Moves as few threads as will leave `job` with its new numbers. Returns whether any.
    fn migrate(&mut self, job: &Job, domains: Both<usize>) -> bool {
        let mut moved = false;
        for (from, to) in [(Side::Local, Side::Remote), (Side::Remote, Side::Local)] {
            // The whole application may be far larger than the two groups.
            if self.threads(job.program, domains[from]) <= Some(job.threads[from]) {
                continue;
            }
            let there = self
                .mapping
                .workers_of_mut(job.program)
                .filter(|worker| worker.domain == domains[from]);
            for worker in there.skip(job.threads[from] as usize) {
                (worker.domain, moved) = (domains[to], true);
            }
        }
        moved
    }
}
