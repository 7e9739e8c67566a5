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
use corral_policy::{find, if_affordable, Budget, Cache, Fixed, List, Result, View};
use load::{Demand, Load, Thresholds};
use pair::{balance_groups, Both, Job, Side};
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
    /// The traffic of each socket in MB/s, in order of id.
    socket_traffic: List<(u32, Fixed)>,
}

/// Why two groups are looked at.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Period,
    /// One has a newcomer, so they are balanced even below the thresholds.
    FirstPlacement,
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
            socket_traffic: List::new(),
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

        let traffic = self.caches.iter().zip(&self.loads);
        let mut traffic =
            List::collect(traffic.map(|(cache, load)| (cache.socket, load.bandwidth)))?;
        traffic.sort_by_key(|&(socket, _)| socket);
        let sockets = traffic.chunk_by(|a, b| a.0 == b.0).filter_map(|caches| {
            Some((
                caches.first()?.0,
                caches.iter().map(|&(_, mbps)| mbps).sum(),
            ))
        });
        self.socket_traffic = List::collect(sockets)?;
        Ok(())
    }

    /// Algorithm 2: balances each of the `stable` groups with the first other one that is clearly
    /// uneven with it, and has not been balanced in this period.
    pub fn divide_and_content(&mut self, stable: &[usize], budget: &mut Budget) -> Result {
        let reviews = &mut set_aside_for_reviews(budget)?;
        let mut waiting = List::collect(stable.iter().copied())?;
        while let Some((&local, others)) = waiting.split_first() {
            let mut partner = None;
            for remote in partners(self.mapping.reach.domains, local, others) {
                if self.balance(Both { local, remote }, Occasion::Period, reviews, budget)? {
                    partner = Some(remote);
                    break;
                }
            }
            waiting.retain(|&mut domain| domain != local && Some(domain) != partner);
        }
        Ok(())
    }

    /// Balances each of `fresh` with each of `stable`, even below the thresholds. Both are in order.
    pub fn settle(&mut self, fresh: &[usize], stable: &[usize], budget: &mut Budget) -> Result {
        if fresh.is_empty() {
            return Ok(());
        }
        let reviews = &mut set_aside_for_reviews(budget)?;
        for _ in 0..MAX_ROUNDS {
            let mut moved = false;
            for &local in fresh {
                // A pair of fresh groups has one turn in a round.
                let has_had_turn =
                    |remote: &usize| *remote < local && fresh.binary_search(remote).is_ok();
                let partners = partners(self.mapping.reach.domains, local, stable);
                for remote in partners.filter(|remote| !has_had_turn(remote)) {
                    let pair = Both { local, remote };
                    moved |= self.balance(pair, Occasion::FirstPlacement, reviews, budget)?;
                }
            }
            if !moved {
                break;
            }
        }
        Ok(())
    }

    /// Balances two groups if that is called for. Returns whether any thread was moved.
    fn balance(
        &mut self,
        domains: Both<usize>,
        occasion: Occasion,
        reviews: &mut Budget,
        budget: &mut Budget,
    ) -> Result<bool> {
        let (Some(local), Some(remote)) = (
            self.caches.get(domains.local),
            self.caches.get(domains.remote),
        ) else {
            return Ok(false);
        };
        let caches = Both { local, remote };
        let own = domains.map(|domain| self.loads.get(domain).copied().unwrap_or_default());
        let elsewhere = Both::from_fn(|side| self.traffic_elsewhere(caches, own, side));
        let thresholds = Thresholds::new(caches, elsewhere, self.settings);
        let before = Both::from_fn(|side| Load {
            bandwidth: own[side].bandwidth + elsewhere[side],
            ..own[side]
        });
        if occasion == Occasion::Period && !thresholds.are_exceeded(before) {
            return budget.spend(1).map(|()| false);
        }

        let (mut jobs, slots) = self.jobs(domains)?;
        budget.spend(jobs.len().saturating_add(1).saturating_mul(STEPS_PER_JOB))?;
        if jobs.iter().all(|job| job.stays) {
            return Ok(false);
        }
        let mut balanced = List::collect(jobs.iter().copied())?;
        balance_groups(&mut balanced, slots, &thresholds, budget)?;
        balanced.sort_by_key(|job| job.program);
        let is_called_for = thresholds.call_for(before, thresholds.loads(&balanced));
        let review = Review {
            caches,
            programs: self.programs,
            settings: self.settings,
            thresholds: &thresholds,
        };
        let verdict = match occasion {
            Occasion::Period if !is_called_for => return Ok(false),
            Occasion::Period => review.allows(&jobs, &balanced, reviews),
            Occasion::FirstPlacement => {
                review.prefers(&mut jobs, &mut balanced, is_called_for, reviews)
            }
        };
        let is_better = if_affordable(verdict)?.unwrap_or(is_called_for);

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

    /// The traffic of the socket of one of two `caches`, without the `own` loads of those.
    fn traffic_elsewhere(&self, caches: Both<&Cache>, own: Both<Load>, side: Side) -> Fixed {
        let socket = caches[side].socket;
        let inside = Side::ALL
            .into_iter()
            .filter(|&side| caches[side].socket == socket);
        let total = find(&self.socket_traffic, socket)
            .copied()
            .unwrap_or_default();
        total - inside.map(|side| own[side].bandwidth).sum()
    }

    /// The applications of two groups in order of program, and the slots of those groups. Pins may
    /// fill more than a group's CPUs.
    fn jobs(&self, domains: Both<usize>) -> Result<(List<Job>, Both<u32>)> {
        let (mut jobs, mut slots) = (List::<Job>::new(), Both::default());
        let reach = &self.mapping.reach;
        for side in Side::ALL {
            let (listed, mut held) = (jobs.len(), 0u32);
            for DomainShare { worker, threads } in
                self.shares.get(domains[side]).into_iter().flatten()
            {
                held = held.saturating_add(*threads);
                let earlier = jobs.get(..listed).unwrap_or_default();
                let found = earlier.binary_search_by_key(&worker.program, |job| job.program);
                let index = found.unwrap_or(jobs.len());
                if let (Err(_), Some(&demand)) = (found, self.demands.get(worker.program)) {
                    jobs.push(Job {
                        program: worker.program,
                        demand,
                        stays: false,
                        leaves_memory: Both::default(),
                        current: Both::default(),
                        threads: Both::default(),
                    })?;
                }
                if let Some(job) = jobs.get_mut(index) {
                    let other = domains[side.other()];
                    job.stays |= worker.hold != Hold::Free || !reach.may_enter(worker, other);
                    job.leaves_memory[side] = reach.is_remote(worker, other);
                    (job.current[side], job.threads[side]) = (*threads, *threads);
                }
            }
            slots[side] = self
                .mapping
                .slots
                .get(domains[side])
                .map_or(held, |&slots| slots.max(held));
        }
        jobs.sort_by_key(|job| job.program);
        Ok((jobs, slots))
    }

    /// Moves as few threads as will leave `job` with its new numbers. Returns whether any.
    fn migrate(&mut self, job: &Job, domains: Both<usize>) -> bool {
        let mut moved = false;
        for (from, to) in [(Side::Local, Side::Remote), (Side::Remote, Side::Local)] {
            // The whole application may be far larger than the two groups.
            if job.current[from] <= job.threads[from] {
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

/// Takes half of `budget`. On a large machine the reviews run out first, and the balancing goes on.
fn set_aside_for_reviews(budget: &mut Budget) -> Result<Budget> {
    let reviews = Budget::new(budget.left() / 2);
    budget.spend(reviews.left()).map(|()| reviews)
}

/// Those of `others` that `local` can be balanced with. The ones on its own node come first, since
/// a move there leaves no memory behind.
fn partners<'a>(
    domains: &'a Domains,
    local: usize,
    others: &'a [usize],
) -> impl Iterator<Item = usize> + 'a {
    [true, false].into_iter().flat_map(move |is_near| {
        others.iter().copied().filter(move |&other| {
            other != local
                && domains.are_alike(local, other)
                && domains.share_node(local, other) == is_near
        })
    })
}
