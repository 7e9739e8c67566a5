// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The domain of each busy thread.

use crate::{busy::Busy, domains::Domains};
use core::{cmp::Reverse, iter};
use corral_policy::{ApplicationId, Cpu, CpuSet, List, Result, Thread, View};

/// What keeps a thread where it is, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// Nothing.
    Free,
    /// Its application was moved a short while ago. It moves only to get a CPU.
    Recent,
    /// It is left to Linux, since a plan may not move it or has nothing to gain by that.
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
    allowed: &'a CpuSet,
    /// A CPU of the node that has its memory.
    memory_cpu: Option<Cpu>,
    has_fixed_memory: bool,
}

impl<'a> Worker<'a> {
    /// The `thread` of `busy`, which has not been moved from `domain` yet.
    pub fn new(
        view: &View,
        program: usize,
        busy: &'a Busy<'a>,
        thread: &'a Thread,
        domain: usize,
        hold: Hold,
    ) -> Self {
        let memory = busy.app.memory;
        let node = view.nodes.iter().find(|node| Some(node.id) == memory.node);
        Self {
            program,
            app: busy.app.id,
            thread,
            app_threads: busy.threads.len() as u32,
            hold,
            origin: domain,
            domain,
            allowed: &busy.allowed,
            memory_cpu: node.and_then(|node| node.cpus.iter().next()),
            has_fixed_memory: memory.is_fixed,
        }
    }

    /// The threads of `busy` that are in some domain, left where Linux has them.
    pub fn as_found(
        view: &View,
        domains: &Domains,
        program: usize,
        busy: &'a Busy<'a>,
    ) -> Result<List<Self>> {
        List::collect(busy.threads.iter().filter_map(|&thread| {
            let domain = domains.of(thread)?;
            Some(Self::new(view, program, busy, thread, domain, Hold::Pinned))
        }))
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

/// Which domains a worker may go to, and which of those are far from its memory.
pub struct Reach<'a> {
    /// The domains.
    pub domains: &'a Domains,
    /// See [`super::usable::usable_cpus`].
    pub(super) usable: List<CpuSet>,
}

impl Reach<'_> {
    /// Whether `worker` may be put in `domain`, apart from its [`Hold`]. Its affinity must allow
    /// that, the domain must be like the one that it is in, and its memory must not stay behind.
    pub fn may_enter(&self, worker: &Worker<'_>, domain: usize) -> bool {
        self.allows(worker, domain)
            && self.domains.are_alike(worker.origin, domain)
            && !(worker.has_fixed_memory && self.is_remote(worker, domain))
    }

    /// Whether a move to `domain` takes `worker` to another node than that of its memory. Its
    /// misses then cost more until NUMA balancing has moved its pages.
    pub fn is_remote(&self, worker: &Worker<'_>, domain: usize) -> bool {
        !self.domains.share_node(worker.origin, domain)
            && !(worker.memory_cpu).is_some_and(|cpu| self.domains.is_on_node_of(domain, cpu))
    }

    fn allows(&self, worker: &Worker<'_>, domain: usize) -> bool {
        let usable = self.usable.get(domain).or(self.domains.cpus.get(domain));
        usable.is_some_and(|cpus| !cpus.is_empty() && cpus.is_within(worker.allowed))
    }

    /// Whether a plan can keep the `workers` of one program where they are, and move some.
    pub(super) fn can_place(&self, workers: &[Worker<'_>]) -> bool {
        let has_choice = |worker: &Worker<'_>| {
            let mut others = (0..self.domains.cpus.len()).filter(|&other| other != worker.origin);
            others.any(|other| self.may_enter(worker, other))
        };
        let shares = workers.chunk_by(|a, b| a.origin == b.origin);
        workers
            .iter()
            .all(|worker| self.allows(worker, worker.origin))
            && shares.filter_map(<[_]>::first).any(has_choice)
    }
}

/// Where the workers are, and how many each domain may hold.
pub struct Mapping<'a> {
    /// In order of program.
    pub workers: List<Worker<'a>>,
    /// For each domain its physical cores or, with more workers than those, its part of the workers.
    pub slots: List<u32>,
    /// Where the workers may go.
    pub reach: Reach<'a>,
}

/// The ways to relieve a domain that holds too many workers, from the best to the worst.
#[derive(Clone, Copy, PartialEq)]
enum Relief {
    SameNode,
    AnyNode,
    Release,
}

impl<'a> Mapping<'a> {
    /// The `workers`, in order of program, with a slot for each physical core of `domains`.
    pub fn new(workers: List<Worker<'a>>, domains: &'a Domains) -> Result<Self> {
        let slots = List::collect(domains.cores.iter().copied())?;
        let usable = List::new();
        Ok(Self {
            workers,
            slots,
            reach: Reach { domains, usable },
        })
    }

    /// A copy, to try moves on.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            workers: List::collect(self.workers.iter().copied())?,
            slots: List::collect(self.slots.iter().copied())?,
            reach: Reach {
                domains: self.reach.domains,
                usable: List::collect(self.reach.usable.iter().copied())?,
            },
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

    /// Sets the slots, and moves workers from domains that hold too many to those with room, which
    /// Linux can no longer do once they are confined. Those that may not go there are left to Linux.
    pub(super) fn level(&mut self, view: &View) -> Result {
        let mut counts = self.occupancy()?;
        self.count_slots(view, &counts)?;

        let (slots, reach) = (&self.slots, &self.reach);
        let may_leave = |worker: &&mut Worker<'_>| {
            worker.hold != Hold::Pinned && counts.get(worker.domain) > slots.get(worker.domain)
        };
        let mut movers = List::collect(self.workers.iter_mut().filter(may_leave))?;
        movers.sort_by_key(|worker| (worker.hold, worker.app_threads, Reverse(worker.thread.id)));
        let mut open = List::collect(0..slots.len())?;
        open.retain(|&mut domain| counts.get(domain) < slots.get(domain));

        let mut stranded = List::new();
        for relief in [Relief::SameNode, Relief::AnyNode, Relief::Release] {
            for mover in movers.iter_mut() {
                let from = mover.domain;
                if counts.get(from) <= slots.get(from) {
                    continue;
                }
                let takes = |&to: &usize| {
                    counts.get(to) < slots.get(to)
                        && (relief == Relief::AnyNode || !reach.is_remote(mover, to))
                        && reach.may_enter(mover, to)
                };
                if relief == Relief::Release {
                    stranded.push(mover.program)?;
                } else if let Some(to) = open.iter().copied().find(takes) {
                    mover.domain = to;
                    if let Some(count) = counts.get_mut(to) {
                        *count = count.saturating_add(1);
                    }
                } else {
                    continue;
                }
                if let Some(count) = counts.get_mut(from) {
                    *count = count.saturating_sub(1);
                }
            }
        }
        drop(movers);
        for &program in &stranded {
            self.release(program);
        }
        Ok(())
    }

    /// Leaves all workers of `program` to Linux.
    fn release(&mut self, program: usize) {
        for worker in self.workers_of_mut(program) {
            (worker.hold, worker.domain) = (Hold::Pinned, worker.origin);
        }
    }

    /// A domain has a slot for each core. Once those are taken it has one for each hyperthread,
    /// and beyond that its part of the workers. `counts` has the workers in each.
    fn count_slots(&mut self, view: &View, counts: &[u32]) -> Result {
        let mut usable = List::collect(self.reach.usable.iter().copied())?;
        // A worker on a CPU that the others may not use takes none of their room.
        for worker in self
            .workers
            .iter()
            .filter(|worker| worker.hold == Hold::Pinned)
        {
            if let Some(cpus) = usable.get_mut(worker.domain) {
                cpus.insert(worker.thread.cpu);
            }
        }
        for (slots, cpus) in iter::zip(self.slots.iter_mut(), &usable) {
            *slots = view.siblings.count_cores(cpus);
        }
        let usable = if usable.is_empty() {
            &self.reach.domains.cpus
        } else {
            &usable
        };
        let cpus = List::collect(usable.iter().map(CpuSet::count))?;
        if self.workers.len() as u64 <= total(&cpus) {
            let siblings =
                iter::zip(&cpus, &self.slots).map(|(cpus, &cores)| cpus.saturating_sub(cores));
            self.add_slots(&List::collect(siblings)?, counts)
        } else {
            self.slots.fill(0);
            self.add_slots(&cpus, counts)
        }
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
