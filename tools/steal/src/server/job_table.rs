// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which jobs run and which wait, and how each event changes their cores.
//!
//! Lock order: `Inner::table`, then the runtime's locks.

use super::{snapshot::Window, Board, Equal, Job, JobId, Limits, Needs, Policy, Refusal, Snapshot};
use crate::{
    account::{DesireEstimator, Totals},
    lock,
    monitor::Monitored,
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

/// Runs a job and calls [`Inner::exit`], or with `None` reports it as cancelled.
type JobBody = Box<dyn FnOnce(JobId, Option<&Arc<Inner>>) + Send>;

/// The team that a job runs in.
struct Container {
    team: usize,
    estimator: DesireEstimator,
    /// What the team had spent on earlier jobs.
    spent_before: Totals,
}

pub(super) struct JobTable {
    policy: Box<dyn Policy>,
    /// `jobs` and `containers` have one entry for each running job, both in order of id.
    jobs: Vec<Job>,
    containers: Vec<Container>,
    free_teams: Vec<usize>,
    queue: VecDeque<(JobId, Needs, JobBody)>,
    limits: Limits,
    cores: usize,
    taken: u64,
    completed: u64,
    panicked: u64,
    cancelled: u64,
    refused: u64,
    flows: Window,
}

pub(super) struct Inner {
    pub(super) runtime: Arc<Runtime>,
    pub(super) table: Mutex<JobTable>,
    pub(super) emptied: Condvar,
    started: Instant,
}

impl JobTable {
    pub(super) fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// Calls the policy on a copy of the jobs, so that neither a panic nor a bad result harms one.
    fn call_policy<R: Default>(
        &mut self,
        event: impl FnOnce(&mut dyn Policy, &mut Board<'_>) -> R,
    ) -> R {
        let mut proposal = self.jobs.clone();
        let (cores, is_full) = (self.cores, self.free_teams.is_empty());
        let mut board = Board {
            jobs: &mut proposal,
            cores,
            is_full,
        };
        let answer = catch(|| event(&mut *self.policy, &mut board));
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

    fn job_in(&self, team: usize) -> Option<&Job> {
        let place = self.containers.iter().position(|entry| entry.team == team);
        place.map(|place| &self.jobs[place])
    }

    /// Jobs without limits of their own are one group, and each other job is one. The groups
    /// divide the server's bandwidth evenly.
    fn memory_limits(&self, team: usize, groups: u32) -> MemoryLimits {
        let needs = self.job_in(team).map(|job| job.needs).filter(has_limits);
        let lower = |a: Option<u32>, b| [a, b].into_iter().flatten().min();
        let least = |a, b| lower(a, b).map_or(0, |limit| limit.max(1));
        let part = self.limits.bandwidth_mbps.map(|mbps| mbps / groups);
        MemoryLimits {
            ways: least(self.limits.cache_ways, needs.and_then(|own| own.cache_ways)),
            mbps: least(part, needs.and_then(|own| own.bandwidth_mbps)),
            group: needs.map_or(0, |_| team as u32 + 1),
        }
    }
}

fn has_limits(needs: &Needs) -> bool {
    needs.cache_ways.or(needs.bandwidth_mbps).is_some()
}

impl Inner {
    pub(super) fn new(runtime: Arc<Runtime>, policy: Box<dyn Policy>) -> Arc<Self> {
        let table = JobTable {
            policy,
            jobs: Vec::new(),
            containers: Vec::new(),
            free_teams: (0..runtime.teams.len()).rev().collect(),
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
            table: Mutex::new(table),
            emptied: Condvar::new(),
            started: Instant::now(),
        })
    }

    pub(super) fn submit(self: &Arc<Self>, needs: Needs, job: JobBody) -> Result<JobId, Refusal> {
        let table = &mut *lock(&self.table);
        let is_full = table.free_teams.is_empty() && table.queue.len() >= table.limits.queue;
        let refusal = if is_full {
            Some(Refusal::QueueFull(table.limits.queue))
        } else {
            let reason = table.call_policy(|policy, board| policy.objection(board, &needs));
            reason.map(Refusal::Policy)
        };
        if let Some(refusal) = refusal {
            table.refused += 1;
            return Err(refusal);
        }
        table.taken += 1;
        table.queue.push_back((table.taken, needs, job));
        self.start_next(table);
        self.enforce(table);
        Ok(table.taken)
    }

    fn start_next(self: &Arc<Self>, table: &mut JobTable) {
        let Some(&team) = table.free_teams.last() else {
            return;
        };
        let Some((id, needs, body)) = table.queue.pop_front() else {
            return;
        };
        table.free_teams.pop();
        let reading = self.runtime.read(team);
        let (estimator, spent_before) = (DesireEstimator::new(reading), reading.totals);
        table.jobs.push(Job {
            id,
            cores: 0,
            needs,
            desire: estimator.desire,
            working: Duration::ZERO,
            stealing: Duration::ZERO,
        });
        table.containers.push(Container {
            team,
            estimator,
            spent_before,
        });
        table.call_policy(|policy, board| policy.on_start(board));
        let inner = self.clone();
        // SAFETY: The closure borrows nothing, and a body catches the panics of the user's code.
        let task = unsafe { Task::boxed(move || body(id, Some(&inner))) };
        // The caller's `enforce` wakes a worker for the task.
        self.runtime.teams[team].injector.push(task);
    }

    pub(super) fn exit(self: &Arc<Self>, id: JobId, flow: Duration, has_panicked: bool) {
        let table = &mut *lock(&self.table);
        let Ok(place) = table.jobs.binary_search_by_key(&id, |job| job.id) else {
            return;
        };
        table.free_teams.push(table.containers.remove(place).team);
        table.completed += u64::from(!has_panicked);
        table.panicked += u64::from(has_panicked);
        table.flows.add(flow);
        let job = table.jobs.remove(place);
        table.call_policy(|policy, board| policy.on_exit(board, &job));
        self.start_next(table);
        self.enforce(table);
        if !table.has_jobs() {
            self.emptied.notify_all();
        }
    }

    fn enforce(&self, table: &JobTable) {
        let runtime = &*self.runtime;
        if runtime.page.is_some() {
            let limited = table.jobs.iter().filter(|job| has_limits(&job.needs));
            let groups = 1 + limited.count() as u32;
            let limit = |team| runtime.limit_memory(team, table.memory_limits(team, groups));
            if (0..runtime.teams.len()).filter(|&team| limit(team)).count() > 0 {
                runtime.notify();
            }
        }
        let quota = |team| table.job_in(team).map_or(0, |job| job.cores);
        runtime.tokens.allot(runtime, table.cores, quota);
    }

    /// Cancels the queued jobs with these `ids`, and returns how many there were.
    pub(super) fn cancel(&self, ids: RangeInclusive<JobId>) -> usize {
        let mut table = lock(&self.table);
        let first = table.queue.partition_point(|job| job.0 < *ids.start());
        let end = table.queue.partition_point(|job| job.0 <= *ids.end());
        let cancelled = Vec::from_iter(table.queue.drain(first..end));
        table.cancelled += cancelled.len() as u64;
        drop(table);
        let count = cancelled.len();
        for (id, _, body) in cancelled {
            discard(catch(|| body(id, None)));
        }
        count
    }

    pub(super) fn limit(&self, change: impl FnOnce(&mut Limits)) -> Limits {
        let table = &mut *lock(&self.table);
        change(&mut table.limits);
        let max_cores = table.limits.cores.unwrap_or(usize::MAX);
        table.cores = self.runtime.target().min(max_cores).max(1);
        table.call_policy(|policy, board| policy.on_request(board));
        self.enforce(table);
        table.limits
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let table = lock(&self.table);
        let totals = |team| self.runtime.read(team).totals;
        let teams = Vec::from_iter((0..self.runtime.teams.len()).map(totals));
        let all: Totals = teams.iter().copied().sum();
        let mut jobs = table.jobs.clone();
        for (job, container) in jobs.iter_mut().zip(&table.containers) {
            container.update_times(job, teams[container.team]);
        }
        let mut snapshot = Snapshot {
            uptime: self.started.elapsed(),
            cores: table.cores,
            limits: table.limits,
            jobs,
            queued: table.queue.len(),
            taken: table.taken,
            completed: table.completed,
            panicked: table.panicked,
            cancelled: table.cancelled,
            refused: table.refused,
            working: all.working,
            stealing: all.stealing,
            flows: None,
        };
        let flows = table.flows.clone();
        drop(table);
        snapshot.flows = flows.summary();
        snapshot
    }
}

impl Container {
    fn update_times(&self, job: &mut Job, now: Totals) {
        let spent = now - self.spent_before;
        (job.working, job.stealing) = (spent.working, spent.stealing);
    }
}

impl Monitored for Inner {
    fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    fn follow_page(&self) {
        self.limit(|_| {});
    }

    fn end_quantum(&self) -> Option<usize> {
        let (table, settings) = (&mut *lock(&self.table), &self.runtime.settings);
        for (job, container) in table.jobs.iter_mut().zip(&mut table.containers) {
            let reading = self.runtime.read(container.team);
            let estimator = &mut container.estimator;
            estimator.update(reading, settings.feedback, job.cores, settings.threads);
            job.desire = estimator.desire;
            container.update_times(job, reading.totals);
        }
        table.call_policy(|policy, board| policy.on_timer(board));
        self.enforce(table);
        let desire: usize = table.jobs.iter().map(|job| job.desire).sum();
        let limit = table.limits.cores.unwrap_or(usize::MAX);
        let max_cores = limit.clamp(1, settings.threads);
        table.has_jobs().then_some(desire.min(max_cores))
    }

    fn has_work(&self) -> bool {
        lock(&self.table).has_jobs()
    }
}
