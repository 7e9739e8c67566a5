// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which job is where, and what follows from each event.
//!
//! Locks: the books', then those of the runtime.

use super::{snapshot::Window, Board, Equal, Job, JobId, Limits, Needs, Policy, Refusal, Snapshot};
use crate::{
    account::{Gauge, Totals},
    lock,
    overseer::Charge,
    runtime::{MemoryLimits, Runtime},
    task::{catch, discard, Task},
};
use std::{
    collections::VecDeque,
    mem,
    ops::RangeInclusive,
    sync::{Arc, Condvar, Mutex},
    time::{Duration, Instant},
};

/// Runs a job and calls [`Core::exit`], or without a core reports it as cancelled.
type Body = dyn FnOnce(JobId, Option<&Arc<Core>>) + Send;
pub(super) struct Waiting(pub(super) Box<Body>);

/// Where a job runs.
struct Tenancy {
    id: JobId,
    team: usize,
    gauge: Gauge,
    /// What the team had spent on earlier jobs.
    before: Totals,
}

pub(super) struct Books {
    policy: Box<dyn Policy>,
    /// In order of id, both.
    jobs: Vec<Job>,
    tenancies: Vec<Tenancy>,
    vacant: Vec<usize>,
    queue: VecDeque<(JobId, Needs, Waiting)>,
    limits: Limits,
    cores: usize,
    taken: u64,
    completed: u64,
    panicked: u64,
    cancelled: u64,
    refused: u64,
    flows: Window,
}

pub(super) struct Core {
    pub(super) runtime: Arc<Runtime>,
    pub(super) books: Mutex<Books>,
    pub(super) emptied: Condvar,
    started: Instant,
}

impl Books {
    pub(super) fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// Keeps whatever the policy does from harming a job.
    fn consult<R: Default>(
        &mut self,
        event: impl FnOnce(&mut dyn Policy, &mut Board<'_>) -> R,
    ) -> R {
        let mut proposal = self.jobs.clone();
        let (cores, is_full) = (self.cores, self.vacant.is_empty());
        let answer = catch(|| {
            event(
                &mut *self.policy,
                &mut Board {
                    jobs: &mut proposal,
                    cores,
                    is_full,
                },
            )
        });
        for (job, proposed) in self.jobs.iter_mut().zip(proposal) {
            (job.cores, job.needs) = (proposed.cores, proposed.needs);
        }
        let mut board = Board {
            jobs: &mut self.jobs,
            cores,
            is_full,
        };
        let answer = answer.unwrap_or_else(|payload| {
            discard((payload, mem::replace(&mut self.policy, Box::new(Equal))));
            Equal.on_request(&mut board);
            R::default()
        });
        board.repair();
        answer
    }

    fn of(&self, team: usize) -> Option<&Job> {
        let place = self.tenancies.iter().position(|it| it.team == team);
        place.map(|place| &self.jobs[place])
    }

    /// Jobs without limits of their own are one group, and each other job is one. The groups
    /// divide the server's bandwidth evenly.
    fn memory_limits(&self, team: usize, groups: u32) -> MemoryLimits {
        let needs = self.of(team).map(|job| job.needs).filter(has_limits);
        let least =
            |a: Option<u32>, b| [a, b].into_iter().flatten().min().map_or(0, |it| it.max(1));
        let part = self.limits.bandwidth_mbps.map(|it| it / groups);
        MemoryLimits {
            ways: least(self.limits.cache_ways, needs.and_then(|it| it.cache_ways)),
            mbps: least(part, needs.and_then(|it| it.bandwidth_mbps)),
            group: needs.map_or(0, |_| team as u32 + 1),
        }
    }
}

fn has_limits(needs: &Needs) -> bool {
    needs.cache_ways.or(needs.bandwidth_mbps).is_some()
}

impl Core {
    pub(super) fn new(runtime: Arc<Runtime>, policy: Box<dyn Policy>) -> Arc<Self> {
        let books = Books {
            policy,
            jobs: Vec::new(),
            tenancies: Vec::new(),
            vacant: (0..runtime.teams.len()).rev().collect(),
            queue: VecDeque::new(),
            limits: Limits::default(),
            cores: runtime.target(),
            taken: 0,
            completed: 0,
            panicked: 0,
            cancelled: 0,
            refused: 0,
            flows: Window::default(),
        };
        Arc::new(Self {
            runtime,
            books: Mutex::new(books),
            emptied: Condvar::new(),
            started: Instant::now(),
        })
    }

    pub(super) fn submit(self: &Arc<Self>, needs: Needs, job: Waiting) -> Result<JobId, Refusal> {
        let books = &mut *lock(&self.books);
        let is_full = books.vacant.is_empty() && books.queue.len() >= books.limits.queue;
        let refusal = match is_full {
            true => Some(Refusal::QueueFull(books.limits.queue)),
            false => (books.consult(|policy, board| policy.objection(board, &needs)))
                .map(Refusal::Policy),
        };
        if let Some(refusal) = refusal {
            books.refused += 1;
            return Err(refusal);
        }
        books.taken += 1;
        books.queue.push_back((books.taken, needs, job));
        self.start_next(books);
        self.enforce(books);
        Ok(books.taken)
    }

    fn start_next(self: &Arc<Self>, books: &mut Books) {
        let Some(&team) = books.vacant.last() else {
            return;
        };
        let Some((id, needs, Waiting(body))) = books.queue.pop_front() else {
            return;
        };
        books.vacant.pop();
        let reading = self.runtime.read(team);
        let (gauge, before) = (Gauge::new(reading), reading.totals);
        books.jobs.push(Job {
            id,
            cores: 0,
            needs,
            desire: gauge.desire,
            working: Duration::ZERO,
            stealing: Duration::ZERO,
        });
        books.tenancies.push(Tenancy {
            id,
            team,
            gauge,
            before,
        });
        books.consult(|policy, board| policy.on_start(board));
        let core = self.clone();
        // SAFETY: It borrows nothing, and a body catches the panics of the user's code.
        let task = unsafe { Task::boxed(move || body(id, Some(&core))) };
        // `enforce` finds it a worker.
        self.runtime.teams[team].inbox.push(task);
    }

    pub(super) fn exit(self: &Arc<Self>, id: JobId, flow: Duration, has_panicked: bool) {
        let books = &mut *lock(&self.books);
        let Ok(place) = books.tenancies.binary_search_by_key(&id, |it| it.id) else {
            return;
        };
        books.vacant.push(books.tenancies.remove(place).team);
        books.completed += u64::from(!has_panicked);
        books.panicked += u64::from(has_panicked);
        books.flows.add(flow);
        let job = books.jobs.remove(place);
        books.consult(|policy, board| policy.on_exit(board, &job));
        self.start_next(books);
        self.enforce(books);
        if !books.has_jobs() {
            self.emptied.notify_all();
        }
    }

    fn enforce(&self, books: &Books) {
        let runtime = &*self.runtime;
        if runtime.page.is_some() {
            let groups = 1 + books.jobs.iter().filter(|it| has_limits(&it.needs)).count() as u32;
            let limit = |team| runtime.limit_memory(team, books.memory_limits(team, groups));
            if (0..runtime.teams.len()).filter(|&team| limit(team)).count() > 0 {
                runtime.notify();
            }
        }
        let quota = |team| books.of(team).map_or(0, |job| job.cores);
        runtime.roster.allot(runtime, books.cores, quota);
    }

    /// Returns how many of the queued jobs were `doomed`.
    pub(super) fn cancel(&self, doomed: RangeInclusive<JobId>) -> usize {
        let mut books = lock(&self.books);
        let first = books.queue.partition_point(|it| it.0 < *doomed.start());
        let end = books.queue.partition_point(|it| it.0 <= *doomed.end());
        let cancelled = Vec::from_iter(books.queue.drain(first..end));
        books.cancelled += cancelled.len() as u64;
        drop(books);
        let count = cancelled.len();
        for (id, _, Waiting(body)) in cancelled {
            discard(catch(|| body(id, None)));
        }
        count
    }

    pub(super) fn limit(&self, change: impl FnOnce(&mut Limits)) -> Limits {
        let books = &mut *lock(&self.books);
        change(&mut books.limits);
        books.cores = self
            .runtime
            .target()
            .min(books.limits.cores.unwrap_or(usize::MAX))
            .max(1);
        books.consult(|policy, board| policy.on_request(board));
        self.enforce(books);
        books.limits
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let books = lock(&self.books);
        let teams =
            Vec::from_iter((0..self.runtime.teams.len()).map(|it| self.runtime.read(it).totals));
        let all = teams.iter().fold(Totals::default(), |sum, &it| sum + it);
        let mut jobs = books.jobs.clone();
        for (job, tenancy) in jobs.iter_mut().zip(&books.tenancies) {
            tenancy.charge(job, teams[tenancy.team]);
        }
        let mut snapshot = Snapshot {
            uptime: self.started.elapsed(),
            cores: books.cores,
            limits: books.limits,
            jobs,
            queued: books.queue.len(),
            taken: books.taken,
            completed: books.completed,
            panicked: books.panicked,
            cancelled: books.cancelled,
            refused: books.refused,
            working: all.working,
            stealing: all.stealing,
            flows: None,
        };
        let flows = books.flows.clone();
        drop(books);
        snapshot.flows = flows.summary();
        snapshot
    }
}

impl Tenancy {
    fn charge(&self, job: &mut Job, now: Totals) {
        let spent = now - self.before;
        (job.working, job.stealing) = (spent.working, spent.stealing);
    }
}

impl Charge for Core {
    fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    fn follow_page(&self) {
        self.limit(|_| {});
    }

    fn end_quantum(&self) -> Option<usize> {
        let (books, settings) = (&mut *lock(&self.books), &self.runtime.settings);
        for (job, tenancy) in books.jobs.iter_mut().zip(&mut books.tenancies) {
            let reading = self.runtime.read(tenancy.team);
            (tenancy.gauge).update(reading, settings.feedback, job.cores, settings.threads);
            job.desire = tenancy.gauge.desire;
            tenancy.charge(job, reading.totals);
        }
        books.consult(|policy, board| policy.on_timer(board));
        self.enforce(books);
        let desire: usize = books.jobs.iter().map(|job| job.desire).sum();
        let most = books
            .limits
            .cores
            .unwrap_or(usize::MAX)
            .clamp(1, settings.threads);
        books.has_jobs().then_some(desire.min(most))
    }

    fn has_work(&self) -> bool {
        lock(&self.books).has_jobs()
    }
}
