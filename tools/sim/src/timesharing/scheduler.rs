// SPDX-License-Identifier: GPL-2.0

//! A model of Linux's fair scheduler: EEVDF on each CPU, the choice of a CPU at a wake-up, and
//! load balancing. Threads and CPUs are indices.

use super::Setup;
use crate::START_NS;
use corral_policy::{Cpu, CpuSet, EventKind, Priority, SchedClass};

/// Linux's on a machine with eight CPUs or more.
pub(super) const DEFAULT_SLICE_NS: u32 = 2_800_000;
/// Virtual times and loads that differ by less than this count as equal.
const ROUNDING_MARGIN: f64 = 1e-3;

/// What a thread's user and the plan have set, combined.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Settings {
    pub(super) allowed: CpuSet,
    pub(super) priority: Priority,
    pub(super) slice_ns: u32,
}

#[derive(Default)]
pub(super) struct Task {
    pub(super) program: usize,
    pub(super) settings: Settings,
    pub(super) cpu: usize,
    pub(super) is_runnable: bool,
    pub(super) run_time_ns: u64,
    /// Without a wait that is still going on.
    pub(super) wait_ns: u64,
    /// When it last blocked.
    asleep_since_ns: u64,
    waiting_since_ns: Option<u64>,
    /// Its CPU time over its load, on the clock of its run queue.
    virtual_time: f64,
    /// How far it was behind its run queue's average when it left that.
    lag: f64,
}

#[derive(Clone, Default)]
struct RunQueue {
    /// With the one that runs.
    tasks: Vec<usize>,
    current: Option<usize>,
    slice_end_ns: u64,
}

/// The cgroup of one program.
struct Group {
    /// `None` is the root.
    load_weight: Option<u32>,
    /// The sum of the weights of its runnable threads.
    runnable_weight: u32,
}

#[derive(Default)]
pub(super) struct Scheduler {
    pub(super) now_ns: u64,
    pub(super) tasks: Vec<Task>,
    /// What has happened to threads since the caller last took these.
    pub(super) events: Vec<(usize, EventKind)>,
    queues: Vec<RunQueue>,
    groups: Vec<Group>,
    smt_speed: Option<f64>,
}

pub(super) fn cpu(index: usize) -> Cpu {
    Cpu::new(index as u32).unwrap_or_default()
}

impl Scheduler {
    pub(super) fn new(setup: &Setup) -> Self {
        Self {
            now_ns: START_NS,
            queues: vec![RunQueue::default(); setup.cpus() as usize],
            smt_speed: setup.smt_percent.map(|percent| f64::from(percent) / 100.0),
            ..Self::default()
        }
    }

    /// Adds a program of sleeping threads, in a cgroup with that load `weight` or in the root.
    pub(super) fn add_program(&mut self, threads: usize, settings: Settings, weight: Option<u32>) {
        let cpus_per_core = 1 + usize::from(self.smt_speed.is_some());
        for _ in 0..threads {
            self.tasks.push(Task {
                program: self.groups.len(),
                settings,
                cpu: self.tasks.len() * cpus_per_core % self.queues.len(),
                asleep_since_ns: self.now_ns,
                ..Task::default()
            });
        }
        self.groups.push(Group {
            load_weight: weight,
            runnable_weight: 0,
        });
    }

    /// Each thread that runs, with its speed.
    pub(super) fn running(&self) -> impl Iterator<Item = (usize, f64)> + '_ {
        self.queues.iter().enumerate().filter_map(|(cpu, queue)| {
            let is_shared = self.has_busy_sibling(cpu);
            let speed = if is_shared { self.smt_speed? } else { 1.0 };
            Some((queue.current?, speed))
        })
    }

    /// All the time that `task` has waited in run queues, up to now.
    pub(super) fn total_wait_ns(&self, task: usize) -> u64 {
        let task = &self.tasks[task];
        task.wait_ns + (self.now_ns - task.waiting_since_ns.unwrap_or(self.now_ns))
    }

    /// Whether `task` has been runnable at any time from `since_ns` on.
    pub(super) fn was_runnable(&self, task: usize, since_ns: u64) -> bool {
        self.tasks[task].is_runnable || self.tasks[task].asleep_since_ns >= since_ns
    }

    /// When the next slice ends.
    pub(super) fn next_switch_ns(&self) -> Option<u64> {
        let busy = self.queues.iter().filter(|queue| queue.current.is_some());
        busy.map(|queue| queue.slice_end_ns).min()
    }

    /// Runs the current threads until `end_ns`, which is no later than the next switch.
    pub(super) fn advance(&mut self, end_ns: u64) {
        let ns = end_ns - self.now_ns;
        self.now_ns = end_ns;
        for cpu in 0..self.queues.len() {
            if let Some(task) = self.queues[cpu].current {
                self.tasks[task].run_time_ns += ns;
                self.tasks[task].virtual_time += ns as f64 / self.load(task);
            }
        }
    }

    /// Switches on each CPU whose slice has ended.
    pub(super) fn end_slices(&mut self) {
        for cpu in 0..self.queues.len() {
            let queue = &self.queues[cpu];
            if queue.current.is_some() && queue.slice_end_ns <= self.now_ns {
                self.pick(cpu);
            }
        }
    }

    pub(super) fn wake(&mut self, task: usize) {
        self.set_runnable(task, true);
        self.enqueue(task, self.select_cpu(task));
        self.events.push((task, EventKind::Active));
    }

    pub(super) fn sleep(&mut self, task: usize) {
        let cpu = self.tasks[task].cpu;
        self.dequeue(task);
        self.set_runnable(task, false);
        self.end_wait(task);
        let sleeper = &mut self.tasks[task];
        // Linux lets a sleeper work off a negative lag before it leaves the queue.
        (sleeper.lag, sleeper.asleep_since_ns) = (sleeper.lag.max(0.0), self.now_ns);
        self.events.push((task, EventKind::Inactive));
        if self.is_idle(cpu) {
            self.pull(cpu);
        }
    }

    /// A runnable thread moves at once if it must, and a sleeper when it wakes.
    pub(super) fn apply(&mut self, task: usize, settings: Settings) {
        let (last, old) = (self.tasks[task].cpu, self.tasks[task].settings);
        if !self.tasks[task].is_runnable || old == settings {
            self.tasks[task].settings = settings;
            return;
        }
        self.dequeue(task);
        self.set_runnable(task, false);
        self.tasks[task].settings = settings;
        // The lag is in units of the old weight.
        self.tasks[task].lag *=
            f64::from(old.priority.load_weight()) / f64::from(settings.priority.load_weight());
        self.set_runnable(task, true);
        let stays = settings.allowed.contains(cpu(last));
        self.enqueue(task, if stays { last } else { self.select_cpu(task) });
    }

    /// The tick: evens out the CPUs' loads, and moves threads off shared cores to idle ones.
    pub(super) fn tick(&mut self) {
        for cpu in 0..self.queues.len() {
            self.pull(cpu);
        }
        for from in 0..self.queues.len() {
            let Some(task) = self.queues[from].current else {
                continue;
            };
            self.events.push((task, EventKind::Tick { cpu: cpu(from) }));
            if self.has_busy_sibling(from) {
                let idle_core = self.allowed(task).find(|&to| self.is_idle_core(to));
                if let Some(to) = idle_core {
                    self.dequeue(task);
                    self.enqueue(task, to);
                }
            }
        }
    }

    fn set_runnable(&mut self, task: usize, is_runnable: bool) {
        let task = &mut self.tasks[task];
        let group = &mut self.groups[task.program];
        let weight = task.settings.priority.load_weight();
        task.is_runnable = is_runnable;
        if is_runnable {
            group.runnable_weight += weight;
        } else {
            group.runnable_weight -= weight;
        }
    }

    /// A runnable thread's weight against all others. A cgroup's threads divide its weight.
    fn load(&self, task: usize) -> f64 {
        let task = &self.tasks[task];
        let group = &self.groups[task.program];
        let share = |total| f64::from(total) / f64::from(group.runnable_weight);
        f64::from(task.settings.priority.load_weight()) * group.load_weight.map_or(1.0, share)
    }

    fn queue_load(&self, cpu: usize) -> f64 {
        let tasks = self.queues[cpu].tasks.iter();
        tasks.map(|&task| self.load(task)).sum()
    }

    /// The weighted mean of the virtual times on `cpu`.
    fn average(&self, cpu: usize) -> Option<f64> {
        let tasks = self.queues[cpu].tasks.iter();
        let weighted = tasks.map(|&task| self.load(task) * self.tasks[task].virtual_time);
        (!self.is_idle(cpu)).then(|| weighted.sum::<f64>() / self.queue_load(cpu))
    }

    fn virtual_slice(&self, task: usize) -> f64 {
        f64::from(self.tasks[task].settings.slice_ns) / self.load(task)
    }

    fn is_idle(&self, cpu: usize) -> bool {
        self.queues[cpu].tasks.is_empty()
    }

    fn has_busy_sibling(&self, cpu: usize) -> bool {
        self.smt_speed.is_some() && !self.is_idle(cpu ^ 1)
    }

    fn is_idle_core(&self, cpu: usize) -> bool {
        self.is_idle(cpu) && !self.has_busy_sibling(cpu)
    }

    /// Whether it has `SCHED_IDLE` against other programs. In a cgroup, that counts only within.
    fn is_background(&self, task: usize) -> bool {
        let task = &self.tasks[task];
        task.settings.priority.class == SchedClass::Idle
            && self.groups[task.program].load_weight.is_none()
    }

    fn allowed(&self, task: usize) -> impl Iterator<Item = usize> + '_ {
        let cpus = self.tasks[task].settings.allowed.iter();
        cpus.map(|cpu| cpu.number() as usize)
    }

    /// As `select_idle_sibling`, which counts a CPU with only `SCHED_IDLE` threads as idle.
    fn select_cpu(&self, task: usize) -> usize {
        let (last, allowed) = (self.tasks[task].cpu, &self.tasks[task].settings.allowed);
        let last = allowed.contains(cpu(last)).then_some(last);
        let is_available = |&cpu: &usize| {
            let mut others = self.queues[cpu].tasks.iter();
            others.all(|&other| self.is_background(other) && !self.is_background(task))
        };
        let by_load =
            |&one: &usize, &other: &usize| self.queue_load(one).total_cmp(&self.queue_load(other));
        last.filter(is_available)
            .or_else(|| self.allowed(task).find(|&cpu| self.is_idle_core(cpu)))
            .or_else(|| self.allowed(task).find(is_available))
            .or(last)
            .or_else(|| self.allowed(task).min_by(by_load))
            .unwrap_or(0)
    }

    fn enqueue(&mut self, task: usize, to: usize) {
        let from = self.tasks[task].cpu;
        if from != to {
            let (from, to) = (cpu(from), cpu(to));
            self.events.push((task, EventKind::Migrate { from, to }));
        }
        // The thread shifts the average that it joins, so its lag is scaled up to survive that.
        let scale = 1.0 + self.load(task) / self.queue_load(to);
        let lag = self.tasks[task].lag * scale;
        let placed = self.average(to).map(|average| average - lag);
        let joining = &mut self.tasks[task];
        (joining.cpu, joining.virtual_time) = (to, placed.unwrap_or(0.0));
        joining.waiting_since_ns.get_or_insert(self.now_ns);
        self.queues[to].tasks.push(task);
        let current = self.queues[to].current;
        if current.is_none_or(|current| self.may_preempt(task, current)) {
            self.pick(to);
        }
    }

    fn dequeue(&mut self, task: usize) {
        let (cpu, virtual_time) = (self.tasks[task].cpu, self.tasks[task].virtual_time);
        let max_lag = 2.0 * self.virtual_slice(task);
        let lag = self.average(cpu).unwrap_or(virtual_time) - virtual_time;
        self.tasks[task].lag = lag.clamp(-max_lag, max_lag);
        let queue = &mut self.queues[cpu];
        queue.tasks.retain(|&other| other != task);
        if queue.current.take_if(|current| *current == task).is_some() {
            self.pick(cpu);
        }
    }

    /// Whether `current` loses the rest of its slice when `task` joins its queue.
    fn may_preempt(&self, task: usize, current: usize) -> bool {
        let (joining, running) = (&self.tasks[task], &self.tasks[current]);
        let average = self.average(running.cpu).unwrap_or(0.0);
        !self.is_background(task)
            && (self.is_background(current)
                || joining.settings.slice_ns < running.settings.slice_ns
                || running.virtual_time > average + ROUNDING_MARGIN)
    }

    /// Runs the eligible thread with the earliest virtual deadline.
    fn pick(&mut self, cpu: usize) {
        let average = self.average(cpu).unwrap_or(0.0);
        let rank = |task: usize| {
            let virtual_time = self.tasks[task].virtual_time;
            let is_ineligible = virtual_time > average + ROUNDING_MARGIN;
            (is_ineligible, virtual_time + self.virtual_slice(task))
        };
        let tasks = self.queues[cpu].tasks.iter().copied();
        let earlier = |best, task| if rank(task) < rank(best) { task } else { best };
        let Some(next) = tasks.reduce(earlier) else {
            return;
        };
        if let Some(previous) = self.queues[cpu].current.replace(next) {
            self.tasks[previous].waiting_since_ns = Some(self.now_ns);
        }
        self.end_wait(next);
        // Linux protects the thread only for the shortest slice in its queue.
        let tasks = self.queues[cpu].tasks.iter();
        let slice_ns = tasks.map(|&task| self.tasks[task].settings.slice_ns).min();
        self.queues[cpu].slice_end_ns = self.now_ns + u64::from(slice_ns.unwrap_or(0));
    }

    fn end_wait(&mut self, task: usize) {
        self.tasks[task].wait_ns = self.total_wait_ns(task);
        self.tasks[task].waiting_since_ns = None;
    }

    /// Takes a waiting thread from the busiest CPU that has one whose move narrows their gap.
    fn pull(&mut self, to: usize) {
        let own_load = self.queue_load(to);
        let queues = self.queues.iter().enumerate();
        let candidates = queues.filter(|(_, queue)| queue.tasks.len() > 1);
        let candidates = candidates.filter_map(|(from, queue)| {
            let gap = self.queue_load(from) - own_load;
            let task = queue.tasks.iter().copied().find(|&task| {
                queue.current != Some(task)
                    && self.tasks[task].settings.allowed.contains(cpu(to))
                    && self.load(task) + ROUNDING_MARGIN < gap
            });
            Some((gap, task?))
        });
        if let Some((_, task)) = candidates.max_by(|one, other| one.0.total_cmp(&other.0)) {
            self.dequeue(task);
            self.enqueue(task, to);
        }
    }
}
