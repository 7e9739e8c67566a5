// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The site of each busy thread.

use crate::{census::Busy, sites::Sites};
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
    pub team: u32,
    /// What keeps it where it is.
    pub hold: Hold,
    /// Where it was before this decision.
    pub origin: usize,
    /// Where it is to be.
    pub site: usize,
}

impl<'a> Worker<'a> {
    /// The `thread` of `busy`, which has not been moved from `site` yet.
    pub fn new(
        program: usize,
        busy: &Busy<'_>,
        thread: &'a Thread,
        site: usize,
        hold: Hold,
    ) -> Self {
        Self {
            program,
            app: busy.app.id,
            thread,
            team: busy.threads.len() as u32,
            hold,
            origin: site,
            site,
        }
    }
}

/// The threads that one application has in one site.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    /// One of them.
    pub worker: Worker<'a>,
    /// How many they are.
    pub threads: u32,
}

/// Where the workers are, and how many each site may hold.
pub struct Mapping<'a> {
    /// In order of program.
    pub workers: List<Worker<'a>>,
    /// For each site its physical cores or, with more workers than those, its part of the workers.
    pub slots: List<u32>,
}

impl<'a> Mapping<'a> {
    /// The `workers`, in order of program, with a slot for each physical core of `sites`.
    pub fn new(workers: List<Worker<'a>>, sites: &Sites) -> Result<Self> {
        let slots = List::collect(sites.cores.iter().copied())?;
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
    pub fn team_mut(&mut self, program: usize) -> impl Iterator<Item = &mut Worker<'a>> {
        let first = self.workers.partition_point(|it| it.program < program);
        (self.workers.iter_mut().skip(first)).take_while(move |it| it.program == program)
    }

    /// For each site, its shares in order of program.
    pub fn shares(&self) -> Result<List<List<Share<'a>>>> {
        let mut sites = List::collect(self.slots.iter().map(|_| List::<Share<'a>>::new()))?;
        for &worker in &self.workers {
            let Some(shares) = sites.get_mut(worker.site) else {
                continue;
            };
            match shares
                .last_mut()
                .filter(|it| it.worker.program == worker.program)
            {
                Some(share) => share.threads = share.threads.saturating_add(1),
                None => shares.push(Share { worker, threads: 1 })?,
            }
        }
        Ok(sites)
    }

    /// How many workers each site holds.
    pub fn occupancy(&self) -> Result<List<u32>> {
        let mut counts = List::collect(self.slots.iter().map(|_| 0u32))?;
        for worker in &self.workers {
            if let Some(count) = counts.get_mut(worker.site) {
                *count = count.saturating_add(1);
            }
        }
        Ok(counts)
    }

    /// Moves workers from sites that hold too many to those with room, which Linux can no longer
    /// do once they are confined. Only pins can leave a site overfull.
    pub(super) fn level(&mut self, sites: &Sites) -> Result {
        let mut counts = self.occupancy()?;
        let cpus = List::collect(sites.cpus.iter().map(|cpus| cpus.count()))?;
        let siblings =
            iter::zip(&cpus, &sites.cores).map(|(cpus, &cores)| cpus.saturating_sub(cores));
        if self.workers.len() as u64 <= total(&cpus) {
            self.add_slots(&List::collect(siblings)?, &counts)?;
        } else {
            self.slots.fill(0);
            self.add_slots(&cpus, &counts)?;
        }
        let room = iter::zip(&self.slots, &counts).map(|(slots, held)| slots.saturating_sub(*held));
        let room = List::collect(room)?;
        let mut vacancies =
            (room.iter().enumerate()).flat_map(|(site, &room)| iter::repeat_n(site, room as usize));

        let slots = &self.slots;
        let may_leave = |it: &&mut Worker<'_>| {
            it.hold != Hold::Pinned && counts.get(it.site) > slots.get(it.site)
        };
        let mut movers = List::collect(self.workers.iter_mut().filter(may_leave))?;
        movers.sort_by_key(|it| (it.hold, it.team, Reverse(it.thread.id)));
        for mover in movers.iter_mut() {
            let limit = slots.get(mover.site);
            if let Some(count) = counts.get_mut(mover.site).filter(|it| Some(&**it) > limit) {
                *count = count.saturating_sub(1);
                mover.site = vacancies.next().unwrap_or(mover.site);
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
        let sites = iter::zip(self.slots.iter_mut(), iter::zip(weights, counts));
        for (site, (slots, (&weight, &held))) in sites.enumerate() {
            let scaled = missing.saturating_mul(weight.into());
            let added = scaled.checked_div(all_weights).unwrap_or(0);
            *slots = slots.saturating_add(added as u32);
            left = left.saturating_sub(added);
            if scaled.checked_rem(all_weights) > Some(0) {
                inexact.push(((held <= *slots, site), slots))?;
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
