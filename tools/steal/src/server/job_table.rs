// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which jobs run and which wait, and how each event changes their cores.
//!
//! Lock order: `Inner::table`, then the containers' lock, then the runtime's locks.

use super::{
    containers::Containers, job::Done, snapshot::Window, Board, Equal, Failure, Job, JobId, Limits,
    Needs, Outcome, Policy, Refusal, Snapshot,
};
use crate::{
    lock,
    monitor::Monitored,
    runtime::{Listener, MemoryLimits, Runtime},
    task::{catch, discard},
    worker::Worker,
};
use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    ops::RangeInclusive,
    sync::{Arc, Condvar, Mutex},
    time::{Duration, Instant},
};

/// Hands a job to a container, under the table's lock. With `None` it reports the job as cancelled.
type JobBody = Box<dyn FnOnce(JobId, Option<(&Arc<Inner>, usize)>) + Send>;

/// Where a job runs.
struct Placement {
    container: usize,
    is_cancelled: bool,
}

/// What a container holds for its job, and must [`Ticket::finish`] when that has ended.
pub(super) struct Ticket<T> {
    pub(super) table: Arc<Inner>,
    pub(super) container: usize,
    pub(super) id: JobId,
    submitted: Instant,
    done: Done<T>,
}

impl<T> Ticket<T> {
    /// Frees the container, and passes the result on. The caller holds none of the server's locks.
    pub(super) fn finish(self, began: Instant, result: Result<T, Failure>) {
        let outcome = Outcome {
            id: self.id,
            result,
            waited: began.saturating_duration_since(self.submitted),
            flow: self.submitted.elapsed(),
        };
        self.table
            .exit(self.id, outcome.flow, outcome.result.as_ref().err());
        // The job has no cores any more, so tasks of `done` go to the global pool.
        Worker::outside(|| (self.done)(outcome));
    }
}

pub(super) struct JobTable {
    policy: Box<dyn Policy>,
    /// `jobs` and `placements` have one entry for each running job, both in order of id.
    jobs: Vec<Job>,
    placements: Vec<Placement>,
    /// The lowest is taken first, so that few containers are in use and those are warm.
    free_containers: BTreeSet<usize>,
    queue: VecDeque<(JobId, Needs, JobBody)>,
    limits: Limits,
    cores: usize,
    taken: u64,
    completed: u64,
    panicked: u64,
    crashed: u64,
    cancelled: u64,
    refused: u64,
    flows: Window,
    had_target: bool,
}

pub(super) struct Inner {
    /// It has the page that follows the thread target.
    pub(super) runtime: Arc<Runtime>,
    pub(super) containers: Arc<dyn Containers>,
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
        let (cores, is_full) = (self.cores, self.free_containers.is_empty());
        let mut board = Board {
            jobs: &mut proposal,
            cores,
            is_full,
        };
        let answer = catch(|| event(&mut *self.policy, &mut board));
        for (job, proposed) in self.jobs.iter_mut().zip(proposal) {
            (job.cores, job.needs) = (proposed.cores, proposed.needs);
            job.precedence = proposed.precedence;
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
        self.feed_cancelled();
        answer
    }

    /// A cancelled job needs a core on which to unwind, whatever the policy thinks.
    fn feed_cancelled(&mut self) {
        for place in 0..self.jobs.len() {
            if !self.placements[place].is_cancelled || self.jobs[place].cores > 0 {
                continue;
            }
            let jobs = self.jobs.iter_mut().zip(&self.placements);
            let donors = jobs.filter(|(job, at)| job.cores > usize::from(at.is_cancelled));
            if let Some((donor, _)) = donors.max_by_key(|(job, _)| job.cores) {
                donor.cores -= 1;
                self.jobs[place].cores = 1;
            }
        }
    }

    /// One value for each container, from its job if it has one.
    fn for_containers<T: Clone>(&self, idle: T, value: impl Fn(&Job, usize) -> T) -> Vec<T> {
        let mut values = vec![idle; self.jobs.len() + self.free_containers.len()];
        for (job, &Placement { container, .. }) in self.jobs.iter().zip(&self.placements) {
            values[container] = value(job, container);
        }
        values
    }

    /// Jobs without limits of their own are one group, and each other job is one. The groups
    /// divide the server's bandwidth evenly.
    fn memory_limits(&self, needs: Needs, container: usize, groups: u32) -> MemoryLimits {
        let lower = |a: Option<u32>, b| [a, b].into_iter().flatten().min();
        let least = |a, b| lower(a, b).map_or(0, |limit| limit.max(1));
        let part = self.limits.bandwidth_mbps.map(|mbps| mbps / groups);
        MemoryLimits {
            ways: least(self.limits.cache_ways, needs.cache_ways),
            mbps: least(part, needs.bandwidth_mbps),
            group: u32::from(has_limits(&needs)) * (container as u32 + 1),
        }
    }
}

fn has_limits(needs: &Needs) -> bool {
    needs.cache_ways.or(needs.bandwidth_mbps).is_some()
}

impl Inner {
    pub(super) fn new(
        runtime: Arc<Runtime>,
        containers: Arc<dyn Containers>,
        count: usize,
        policy: Box<dyn Policy>,
    ) -> Arc<Self> {
        let table = JobTable {
            policy,
            jobs: Vec::new(),
            placements: Vec::new(),
            free_containers: (0..count).collect(),
            queue: VecDeque::new(),
            limits: Limits::default(),
            cores: runtime.target(),
            taken: 0,
            completed: 0,
            panicked: 0,
            crashed: 0,
            cancelled: 0,
            refused: 0,
            flows: Window::default(),
            had_target: has_target(&runtime),
        };
        Arc::new(Self {
            runtime,
            containers,
            table: Mutex::new(table),
            emptied: Condvar::new(),
            started: Instant::now(),
        })
    }

    /// Once the job has a container, `launch` is called under the table's lock.
    pub(super) fn submit<T: 'static>(
        self: &Arc<Self>,
        needs: Needs,
        done: Done<T>,
        launch: impl FnOnce(Ticket<T>) + Send + 'static,
    ) -> Result<JobId, Refusal> {
        let submitted = Instant::now();
        let body = move |id, place: Option<(&Arc<Self>, usize)>| match place {
            Some((table, container)) => launch(Ticket {
                table: table.clone(),
                container,
                id,
                submitted,
                done,
            }),
            None => {
                let (result, flow) = (Err(Failure::Cancelled), submitted.elapsed());
                let waited = flow;
                Worker::outside(|| {
                    done(Outcome {
                        id,
                        result,
                        waited,
                        flow,
                    })
                });
            }
        };
        let table = &mut *lock(&self.table);
        let is_full = table.free_containers.is_empty() && table.queue.len() >= table.limits.queue;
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
        table.queue.push_back((table.taken, needs, Box::new(body)));
        self.start_next(table);
        self.enforce(table);
        Ok(table.taken)
    }

    fn start_next(self: &Arc<Self>, table: &mut JobTable) {
        let Some(&container) = table.free_containers.first() else {
            return;
        };
        let Some((id, needs, body)) = table.queue.pop_front() else {
            return;
        };
        table.free_containers.remove(&container);
        table.jobs.push(Job::new(id, needs));
        table.placements.push(Placement {
            container,
            is_cancelled: false,
        });
        table.call_policy(|policy, board| policy.on_start(board));
        body(id, Some((self, container)));
    }

    fn exit(self: &Arc<Self>, id: JobId, flow: Duration, failure: Option<&Failure>) {
        let table = &mut *lock(&self.table);
        let Ok(place) = table.jobs.binary_search_by_key(&id, |job| job.id) else {
            return;
        };
        let (mut job, placement) = (table.jobs.remove(place), table.placements.remove(place));
        self.containers
            .report(placement.container)
            .apply_to(&mut job);
        table.free_containers.insert(placement.container);
        *match failure {
            None => &mut table.completed,
            Some(Failure::Panicked(_)) => &mut table.panicked,
            Some(Failure::Crashed(_) | Failure::NotStarted(_)) => &mut table.crashed,
            Some(Failure::Cancelled | Failure::Stopped) => &mut table.cancelled,
        } += 1;
        if !placement.is_cancelled {
            table.flows.add(flow);
        }
        table.call_policy(|policy, board| policy.on_exit(board, &job));
        self.start_next(table);
        self.enforce(table);
        if !table.has_jobs() {
            self.emptied.notify_all();
        }
    }

    fn enforce(&self, table: &JobTable) {
        if self.runtime.page.is_some() {
            let limited = table.jobs.iter().filter(|job| has_limits(&job.needs));
            let groups = 1 + limited.count() as u32;
            let shared = table.memory_limits(Needs::default(), 0, groups);
            let own = |job: &Job, container| table.memory_limits(job.needs, container, groups);
            self.containers
                .limit_memory(&table.for_containers(shared, own));
        }
        let quotas = table.for_containers(0, |job, _| job.cores);
        let placed = table.jobs.iter().zip(&table.placements);
        let ranked = placed.filter_map(|(job, at)| Some((job.precedence?, at.container)));
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_unstable();
        let borrowers = Vec::from_iter(ranked.into_iter().map(|(_, container)| container));
        self.containers.allot(table.cores, &quotas, &borrowers);
    }

    /// Cancels the queued jobs with these `ids`, and returns how many there were.
    pub(super) fn cancel_queued(&self, ids: RangeInclusive<JobId>) -> usize {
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

    /// Returns whether the job has a container.
    pub(super) fn cancel_running(&self, id: JobId) -> bool {
        let table = &mut *lock(&self.table);
        let Ok(place) = table.jobs.binary_search_by_key(&id, |job| job.id) else {
            return false;
        };
        table.placements[place].is_cancelled = true;
        self.containers.cancel(table.placements[place].container);
        table.feed_cancelled();
        self.enforce(table);
        true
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

    /// Brings the figures of `jobs` up to date.
    fn measure(&self, jobs: &mut [Job], placements: &[Placement]) {
        for (job, placement) in jobs.iter_mut().zip(placements) {
            self.containers.report(placement.container).apply_to(job);
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let table = lock(&self.table);
        let mut jobs = table.jobs.clone();
        self.measure(&mut jobs, &table.placements);
        let all = self.containers.totals();
        let mut snapshot = Snapshot {
            uptime: self.started.elapsed(),
            cores: table.cores,
            limits: table.limits,
            jobs,
            queued: table.queue.len(),
            taken: table.taken,
            completed: table.completed,
            panicked: table.panicked,
            crashed: table.crashed,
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

fn has_target(runtime: &Runtime) -> bool {
    let page = runtime.page.as_ref();
    page.is_some_and(|page| page.thread_target().is_some())
}

impl Listener for Inner {
    fn forecast_changed(&self, _container: usize) {
        let table = &mut *lock(&self.table);
        self.measure(&mut table.jobs, &table.placements);
        table.call_policy(|policy, board| policy.on_forecast(board));
        self.enforce(table);
    }
}

impl Monitored for Inner {
    fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    fn follow_page(&self) {
        self.limit(|_| {});
        let (mut table, has_target) = (lock(&self.table), has_target(&self.runtime));
        if !mem::replace(&mut table.had_target, has_target) && has_target {
            self.containers.note_attached();
        }
    }

    fn end_quantum(&self) -> Option<usize> {
        let table = &mut *lock(&self.table);
        for placement in &table.placements {
            self.containers.end_quantum(placement.container);
        }
        self.measure(&mut table.jobs, &table.placements);
        table.call_policy(|policy, board| policy.on_timer(board));
        self.enforce(table);
        let desire: usize = table.jobs.iter().map(|job| job.desire).sum();
        let limit = table.limits.cores.unwrap_or(usize::MAX);
        let max_cores = limit.clamp(1, self.runtime.settings.threads);
        table.has_jobs().then_some(desire.min(max_cores))
    }

    fn has_work(&self) -> bool {
        lock(&self.table).has_jobs()
    }
}
