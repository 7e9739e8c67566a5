// SPDX-License-Identifier: GPL-2.0

//! One running program: its requests, and which of its threads have work.

use super::{
    scheduler::{Scheduler, Settings, DEFAULT_SLICE_NS},
    Distribution, Figures,
};
use crate::{
    instance::{with_attr, START_NS},
    programs::Program,
};
use corral_policy::{Cgroup, CgroupId, CpuSet, Priority, Role, SchedAttr};
use fastrand::Rng;
use std::{collections::VecDeque, ops::Range};

#[derive(Clone, Copy)]
struct Request {
    arrival_ns: u64,
    /// The work that is left.
    work_ns: f64,
    /// Its thread's total run-queue wait when that took it.
    earlier_wait_ns: u64,
}

#[derive(Default)]
pub(super) struct Process<'a> {
    pub(super) program: Program,
    pub(super) name: &'a str,
    /// Its threads among the scheduler's.
    pub(super) tasks: Range<usize>,
    pub(super) cgroup: Option<Cgroup>,
    pub(super) next_arrival_ns: Option<u64>,
    /// Its activity vector since the start.
    pub(super) activity_ns: Vec<u64>,
    /// The most threads that it runs at once.
    target: usize,
    runnable: usize,
    /// The request that each thread serves.
    serving: Vec<Option<Request>>,
    /// The requests for which no thread was free.
    backlog: VecDeque<Request>,
    /// The sleeping threads. The last one to block is woken first.
    free: Vec<usize>,
    rng: Rng,
    work_done_ns: f64,
    latencies_ns: Vec<u64>,
    waits_ns: Vec<u64>,
}

impl<'a> Process<'a> {
    /// Adds the threads of `program` to `scheduler`, and wakes those that have work.
    pub(super) fn start(
        program: Program,
        name: &'a str,
        cpus: CpuSet,
        rng: Rng,
        scheduler: &mut Scheduler,
    ) -> Self {
        let (first, threads) = (scheduler.tasks.len(), program.threads as usize);
        let mut process = Self {
            program,
            name,
            tasks: first..first + threads,
            cgroup: program.weight.map(|weight| Cgroup {
                id: CgroupId(first as u64 + 2),
                parent: None,
                weight,
                is_idle: false,
                quota: None,
            }),
            activity_ns: vec![0; threads.min(cpus.count() as usize) + 1],
            target: threads,
            serving: vec![None; threads],
            free: (first..first + threads).rev().collect(),
            rng,
            ..Self::default()
        };
        let load_weight = process.cgroup.as_ref().map(Cgroup::load_weight);
        let settings = process.settings(cpus, SchedAttr::NONE);
        scheduler.add_program(threads, settings, load_weight);
        process.draw_arrival(START_NS);
        process.dispatch(scheduler);
        process
    }

    /// That of its threads, whatever a plan has set.
    pub(super) fn own_priority(&self) -> Priority {
        Priority {
            class: self.program.class,
            nice: self.program.nice,
            cgroup: self.cgroup.map(|cgroup| cgroup.id),
        }
    }

    /// The settings of a thread that a plan gives `allowed` and `attr`.
    pub(super) fn settings(&self, allowed: CpuSet, attr: SchedAttr) -> Settings {
        Settings {
            allowed,
            priority: with_attr(self.own_priority(), attr),
            slice_ns: attr.slice_ns.unwrap_or(DEFAULT_SLICE_NS),
        }
    }

    /// Only a borrower follows a target. A thread that serves a request finishes it first.
    pub(super) fn set_target(&mut self, target: Option<u32>, scheduler: &mut Scheduler) {
        if self.program.role == Role::Borrower {
            self.target = target.unwrap_or(self.program.threads) as usize;
        }
        for task in self.tasks.clone().rev() {
            let is_spare = self.runnable > self.target && self.program.requests.is_none();
            if is_spare && scheduler.tasks[task].is_runnable {
                self.block(task, scheduler);
            }
        }
        self.dispatch(scheduler);
    }

    /// How long `task` needs for its request at `speed`.
    pub(super) fn time_left_ns(&self, task: usize, speed: f64) -> Option<u64> {
        let request = self.serving[task - self.tasks.start]?;
        Some((request.work_ns / speed).ceil() as u64)
    }

    /// Counts `ns` with its present number of runnable threads.
    pub(super) fn pass_time(&mut self, ns: u64) {
        let entry = self.runnable.min(self.activity_ns.len() - 1);
        self.activity_ns[entry] += ns;
    }

    /// Credits `task` with `work_ns`. If that ends its request, it takes the next or blocks.
    pub(super) fn progress(&mut self, task: usize, work_ns: f64, scheduler: &mut Scheduler) {
        self.work_done_ns += work_ns;
        let finished = self.serving[task - self.tasks.start].take_if(|request| {
            request.work_ns -= work_ns;
            request.work_ns <= 0.0
        });
        let Some(request) = finished else {
            return;
        };
        self.record(request, scheduler.total_wait_ns(task), scheduler.now_ns);
        if self.runnable > self.target || !self.take_request(task, scheduler) {
            self.block(task, scheduler);
        }
    }

    /// Takes in the request that is due now, if one is.
    pub(super) fn receive(&mut self, scheduler: &mut Scheduler) {
        let (Some(requests), now_ns) = (self.program.requests, scheduler.now_ns) else {
            return;
        };
        if self.next_arrival_ns == Some(now_ns) {
            let work_ns = self.exponential(requests.work_us * 1e3);
            self.backlog.push_back(Request {
                arrival_ns: now_ns,
                work_ns,
                earlier_wait_ns: 0,
            });
            self.draw_arrival(now_ns);
            self.dispatch(scheduler);
        }
    }

    pub(super) fn finish(mut self, scheduler: &Scheduler) -> Figures {
        let finished = self.latencies_ns.len();
        for task in self.tasks.clone() {
            if let Some(request) = self.serving[task - self.tasks.start] {
                self.record(request, scheduler.total_wait_ns(task), scheduler.now_ns);
            }
        }
        while let Some(request) = self.backlog.pop_front() {
            self.record(request, 0, scheduler.now_ns);
        }
        let elapsed_ns = (scheduler.now_ns - START_NS) as f64;
        let tasks = scheduler.tasks[self.tasks.clone()].iter();
        let waits_ns = self.tasks.map(|task| scheduler.total_wait_ns(task));
        Figures {
            running: tasks.clone().map(|task| task.run_time_ns).sum::<u64>() as f64 / elapsed_ns,
            waiting: waits_ns.sum::<u64>() as f64 / elapsed_ns,
            throughput: self.work_done_ns / elapsed_ns,
            requests: self.latencies_ns.len() as u64,
            unfinished: (self.latencies_ns.len() - finished) as u64,
            latency_us: Distribution::of(self.latencies_ns),
            wait_us: Distribution::of(self.waits_ns),
            cpus: tasks.map(|task| task.settings.allowed).collect(),
        }
    }

    /// Wakes a thread for each piece of work, up to the target.
    fn dispatch(&mut self, scheduler: &mut Scheduler) {
        while let (Some(&task), true) = (self.free.last(), self.runnable < self.target) {
            if self.program.requests.is_some() && !self.take_request(task, scheduler) {
                return;
            }
            self.free.pop();
            self.runnable += 1;
            scheduler.wake(task);
        }
    }

    fn block(&mut self, task: usize, scheduler: &mut Scheduler) {
        self.free.push(task);
        self.runnable -= 1;
        scheduler.sleep(task);
    }

    /// Gives `task` the oldest request of the backlog. Returns whether there was one.
    fn take_request(&mut self, task: usize, scheduler: &Scheduler) -> bool {
        let earlier_wait_ns = scheduler.total_wait_ns(task);
        let request = self.backlog.pop_front().map(|request| Request {
            earlier_wait_ns,
            ..request
        });
        self.serving[task - self.tasks.start] = request;
        request.is_some()
    }

    fn record(&mut self, request: Request, total_wait_ns: u64, now_ns: u64) {
        self.latencies_ns.push(now_ns - request.arrival_ns);
        self.waits_ns.push(total_wait_ns - request.earlier_wait_ns);
    }

    fn draw_arrival(&mut self, now_ns: u64) {
        if let Some(requests) = self.program.requests {
            let gap_ns = self.exponential(1e9 / requests.rate);
            self.next_arrival_ns = Some(now_ns.saturating_add(gap_ns as u64));
        }
    }

    /// At least a nanosecond, so that time always passes.
    fn exponential(&mut self, mean_ns: f64) -> f64 {
        (-mean_ns * (1.0 - self.rng.f64()).ln()).max(1.0)
    }
}
