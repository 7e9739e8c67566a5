// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The domain of each busy thread.

use crate::{busy::Busy, domains::Domains};
use core::{cmp::Reverse, iter};
use corral_policy::{ApplicationId, List, Result, Thread};

/// What keeps a thread where it is, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// Nothing.
    Free,
    /// Its application was moved a short while ago. It moves only to get a CPU.
    Recent,
    /// The user's affinity.
    Pinned,
}

/// A busy thread.
#[derive(Clone, Copy)]
pub struct Worker<'a> {
    /// The index of its application among those that are being placed.
    pub program: usize,
    /// Its application.
    pub app: ApplicationId,
    /// The thread.
    pub thread: &'a Thread,
    /// How many busy threads its application has.
    pub app_threads: u32,
    /// What keeps it where it is.
    pub hold: Hold,
    /// Where it was before this decision.
    pub origin: usize,
    /// Where it is to be.
    pub domain: usize,
}

impl<'a> Worker<'a> {
    /// The `thread` of `busy`, which has not been moved from `domain` yet.
    pub fn new(
        program: usize,
        busy: &Busy<'_>,
        thread: &'a Thread,
        domain: usize,
        hold: Hold,
    ) -> Self {
        Self {
            program,
            app: busy.app.id,
            thread,
            app_threads: busy.threads.len() as u32,
            hold,
            origin: domain,
            domain,
        }
    }
}

/// The threads that one application has in one domain.
#[derive(Clone, Copy)]
pub struct DomainShare<'a> {
    /// One of them.
    pub worker: Worker<'a>,
    /// How many they are.
    pub threads: u32,
}

/// Where the workers are, and how many each domain may hold.
pub struct Mapping<'a> {
    /// In order of program.
    pub workers: List<Worker<'a>>,
    /// For each domain its physical cores or, with more workers than those, its part of the workers.
    pub slots: List<u32>,
}

impl<'a> Mapping<'a> {
    /// The `workers`, in order of program, with a slot for each physical core of `domains`.
    pub fn new(workers: List<Worker<'a>>, domains: &Domains) -> Result<Self> {
        let slots = List::collect(domains.cores.iter().copied())?;
        Ok(Self { workers, slots })
    }

    /// A copy, to try moves on.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            workers: List::collect(self.workers.iter().copied())?,
            slots: List::collect(self.slots.iter().copied())?,
        })
    }

    /// The workers of each program.
    pub fn programs(&self) -> impl Iterator<Item = &[Worker<'a>]> {
        self.workers.chunk_by(|a, b| a.program == b.program)
    }

    /// The workers of one program.
    pub fn workers_of_mut(&mut self, program: usize) -> impl Iterator<Item = &mut Worker<'a>> {
        let first = self
            .workers
            .partition_point(|worker| worker.program < program);
        (self.workers.iter_mut().skip(first)).take_while(move |worker| worker.program == program)
    }

    /// For each domain, its shares in order of program.
    pub fn shares(&self) -> Result<List<List<DomainShare<'a>>>> {
        let mut domains = List::collect(self.slots.iter().map(|_| List::<DomainShare<'a>>::new()))?;
        for &worker in &self.workers {
            let Some(shares) = domains.get_mut(worker.domain) else {
                continue;
            };
            match shares
                .last_mut()
                .filter(|share| share.worker.program == worker.program)
            {
                Some(share) => share.threads = share.threads.saturating_add(1),
                None => shares.push(DomainShare { worker, threads: 1 })?,
            }
        }
        Ok(domains)
    }

    /// How many workers each domain holds.
    pub fn occupancy(&self) -> Result<List<u32>> {
        let mut counts = List::collect(self.slots.iter().map(|_| 0u32))?;
        for worker in &self.workers {
            if let Some(count) = counts.get_mut(worker.domain) {
                *count = count.saturating_add(1);
            }
        }
        Ok(counts)
    }

    /// Moves workers from domains that hold too many to those with room, which Linux can no longer
    /// do once they are confined. Only pins can leave a domain overfull.
    pub(super) fn level(&mut self, domains: &Domains) -> Result {
        let mut counts = self.occupancy()?;
        let cpus = List::collect(domains.cpus.iter().map(|cpus| cpus.count()))?;
        let siblings =
            iter::zip(&cpus, &domains.cores).map(|(cpus, &cores)| cpus.saturating_sub(cores));
        if self.workers.len() as u64 <= total(&cpus) {
            self.add_slots(&List::collect(siblings)?, &counts)?;
        } else {
            self.slots.fill(0);
            self.add_slots(&cpus, &counts)?;
        }
        let room = iter::zip(&self.slots, &counts).map(|(slots, held)| slots.saturating_sub(*held));
        let room = List::collect(room)?;
        let mut vacancies = (room.iter().enumerate())
            .flat_map(|(domain, &room)| iter::repeat_n(domain, room as usize));

        let slots = &self.slots;
        let may_leave = |worker: &&mut Worker<'_>| {
            worker.hold != Hold::Pinned && counts.get(worker.domain) > slots.get(worker.domain)
        };
        let mut movers = List::collect(self.workers.iter_mut().filter(may_leave))?;
        movers.sort_by_key(|worker| (worker.hold, worker.app_threads, Reverse(worker.thread.id)));
        for mover in movers.iter_mut() {
            let limit = slots.get(mover.domain);
            if let Some(count) = counts
                .get_mut(mover.domain)
                .filter(|count| Some(&**count) > limit)
            {
                *count = count.saturating_sub(1);
                mover.domain = vacancies.next().unwrap_or(mover.domain);
            }
        }
        Ok(())
    }

    /// Adds the slots that are missing for all workers, in proportion to `weights`. Shares are
    /// rounded up where the workers are already, as `counts` says.
    fn add_slots(&mut self, weights: &[u32], counts: &[u32]) -> Result {
        let missing = (self.workers.len() as u64).saturating_sub(total(&self.slots));
        let (mut left, all_weights) = (missing, total(weights));
        let mut inexact = List::new();
        let domains = iter::zip(self.slots.iter_mut(), iter::zip(weights, counts));
        for (domain, (slots, (&weight, &held))) in domains.enumerate() {
            let scaled = missing.saturating_mul(weight.into());
            let added = scaled.checked_div(all_weights).unwrap_or(0);
            *slots = slots.saturating_add(added as u32);
            left = left.saturating_sub(added);
            if scaled.checked_rem(all_weights) > Some(0) {
                inexact.push(((held <= *slots, domain), slots))?;
            }
        }
        inexact.sort_by_key(|(order, _)| *order);
        for (_, slots) in inexact.iter_mut().take(left as usize) {
            **slots = slots.saturating_add(1);
        }
        Ok(())
    }
}

fn total(counts: &[u32]) -> u64 {
    counts.iter().copied().map(u64::from).sum()
}
