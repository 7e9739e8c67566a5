// SPDX-License-Identifier: GPL-2.0

//! Corral's loop over the model of the scheduler, from one event to the next.

use super::{
    process::Process,
    scheduler::{cpu, Scheduler},
    Outcome, Setup, MAX_STEPS,
};
use crate::{
    instance::{application_id, thread_id, PolicyInstance, START_NS, TICK_NS},
    programs::Program,
    topology::uniform_view,
    Choice,
};
use anyhow::{anyhow, ensure, Error, Result};
use corral_policy::{
    Activity, Application, Cpu, CpuSet, EventKind, List, Name, ProcessHints, Resources, Role,
    Siblings, Subscriptions, Thread, View,
};
use fastrand::Rng;

/// How long after a decision [`Subscriptions::RUNNABLE`] or a follow-up brings the next.
const FOLLOW_UP_NS: u64 = 10_000_000;
/// Showing a policy one CPU or thread takes about as long as this many steps.
const STEPS_PER_VIEW_ENTRY: f64 = 20.0;

pub(super) struct Simulation<'a> {
    setup: Setup,
    policies: Vec<PolicyInstance<'a>>,
    processes: Vec<Process<'a>>,
    scheduler: Scheduler,
    decisions: u64,
}

impl<'a> Simulation<'a> {
    pub(super) fn start(
        setup: Setup,
        programs: &[&Program],
        names: &'a [String],
        choice: &'a Choice,
    ) -> Result<Self> {
        let (mut scheduler, mut seeds) = (Scheduler::new(&setup), Rng::with_seed(setup.seed));
        let cpus = setup.all_cpus();
        let processes = programs.iter().zip(names).map(|(program, name)| {
            Process::start(**program, name, cpus, seeds.fork(), &mut scheduler)
        });
        let mut this = Self {
            setup,
            policies: Vec::new(),
            processes: processes.collect(),
            scheduler,
            decisions: 0,
        };
        this.scheduler.events.clear();
        for plugin in &choice.0 {
            let view = this.observe([0; 4]).map_err(Error::msg)?;
            let checked = plugin.check_needs(&view, "--programs models none");
            checked.map_err(|error| anyhow!("{} cannot start: {error}", plugin.name))?;
            let policy = PolicyInstance::start(plugin, &view, setup.seed)?;
            this.policies.push(policy);
        }
        Ok(this)
    }

    pub(super) fn run(mut self) -> Result<Outcome> {
        let end_ns = START_NS + u64::from(self.setup.seconds) * 1_000_000_000;
        let mut running = Vec::new();
        while self.scheduler.now_ns < end_ns {
            self.decide()?;
            running.clear();
            running.extend(self.scheduler.running());
            self.advance(&running, self.next_event_ns(&running).min(end_ns));
        }
        let finish = |process: Process| process.finish(&self.scheduler);
        Ok(Outcome {
            programs: self.processes.into_iter().map(finish).collect(),
            records: PolicyInstance::finish_all(self.policies),
        })
    }

    /// A thread is awake if it was runnable in this window or the last, and an application if it
    /// was in any of the four that began at `window_starts_ns`.
    fn observe(&self, window_starts_ns: [u64; 4]) -> corral_policy::Result<View> {
        let (setup, scheduler) = (&self.setup, &self.scheduler);
        let [_, thread_since_ns, _, application_since_ns] = window_starts_ns;
        let mut view = uniform_view(setup.groups, setup.cpus() / setup.groups)?;
        let (cpus, width) = (view.cpus, setup.cpus_per_core());
        let core_of = |cpu: Cpu| {
            let first = cpu.number() / width * width;
            (first..first + width).filter_map(Cpu::new).collect()
        };
        view.siblings = Siblings::new(&cpus, core_of)?;
        view.sibling_cpus = view.siblings.later(&cpus);
        view.now_ns = scheduler.now_ns;

        let mut awake = List::new();
        for (index, process) in self.processes.iter().enumerate() {
            let app = self.application(index, cpus, thread_since_ns)?;
            let has_run = |task| scheduler.was_runnable(task, application_since_ns);
            if !app.hints.is_empty() || process.tasks.clone().any(has_run) {
                awake.push(index as u32)?;
            }
            if let (Some(cgroup), [_, ..]) = (process.cgroup, app.awake_threads()) {
                view.cgroups.push(cgroup)?;
            }
            view.applications.push(app)?;
        }
        view.awake = Some(awake);
        Ok(view)
    }

    fn application(
        &self,
        index: usize,
        allowed: CpuSet,
        since_ns: u64,
    ) -> corral_policy::Result<Application> {
        let (process, scheduler) = (&self.processes[index], &self.scheduler);
        let (program, pid) = (process.program, thread_id(process.tasks.start).0 as u32);
        let thread = |number: usize| {
            let task = &scheduler.tasks[number];
            Thread {
                id: thread_id(number),
                pid,
                is_main: number == process.tasks.start,
                cpu: cpu(task.cpu),
                allowed,
                movable: true,
                runnable: task.is_runnable,
                run_time_ns: task.run_time_ns,
                priority: process.own_priority(),
                wait_ns: task.wait_ns,
                ..Thread::default()
            }
        };
        let is_awake = |&task: &usize| scheduler.was_runnable(task, since_ns);
        let (awake, sleepers): (Vec<_>, Vec<_>) = process.tasks.clone().partition(is_awake);
        let hints = (program.role == Role::Borrower).then(|| ProcessHints {
            pid,
            malleable: true,
            max_threads: Some(program.threads),
            ..ProcessHints::default()
        });
        let cgroup = process.cgroup.map_or("", |_| process.name);
        Ok(Application {
            id: application_id(index),
            threads: List::collect(awake.iter().chain(&sleepers).copied().map(thread))?,
            sleepers: sleepers.len() as u32,
            allowed,
            activity: Activity(List::collect(process.activity_ns.iter().copied())?),
            hints: List::collect(hints)?,
            name: Name::new(process.name)?,
            cgroup: Name::new(format!("/{cgroup}"))?,
            weight: program.weight,
            role: program.role,
            ..Application::default()
        })
    }

    /// Lets each policy that is due decide.
    fn decide(&mut self) -> Result<()> {
        for index in 0..self.policies.len() {
            if !self.policies[index].is_due(self.scheduler.now_ns) {
                continue;
            }
            self.count_decision()?;
            let view = self.observe(self.policies[index].window_starts_ns);
            let policy = &mut self.policies[index];
            policy.decide(view.map_err(Error::msg)?)?;
            if policy.plan.wants_follow_up() {
                policy.decide_after(FOLLOW_UP_NS);
            }
            self.enforce();
            self.deliver_events();
        }
        Ok(())
    }

    /// The policy chooses how often it decides, so this limit cannot be checked beforehand.
    fn count_decision(&mut self) -> Result<()> {
        self.decisions += 1;
        let entries = f64::from(self.setup.cpus()) + self.scheduler.tasks.len() as f64;
        ensure!(
            self.decisions as f64 * entries * STEPS_PER_VIEW_ENTRY <= MAX_STEPS,
            "{} decisions are too many for its size; use fewer --seconds or a longer period_ms",
            self.decisions
        );
        Ok(())
    }

    fn enforce(&mut self) {
        let places = |policy: &&PolicyInstance| policy.plugin.owns.overlaps(Resources::PLACEMENT);
        let Some(PolicyInstance { plan, .. }) = self.policies.iter().find(places) else {
            return;
        };
        let anywhere = self.setup.all_cpus();
        for (index, process) in self.processes.iter_mut().enumerate() {
            let app = application_id(index);
            for task in process.tasks.clone() {
                let allowed = plan.placement(app, thread_id(task)).unwrap_or(&anywhere);
                let settings = process.settings(*allowed, plan.priority(app, thread_id(task)));
                self.scheduler.apply(task, settings);
            }
            let target = plan.grant(app).and_then(|grant| grant.thread_target);
            process.set_target(target, &mut self.scheduler);
        }
    }

    fn next_event_ns(&self, running: &[(usize, f64)]) -> u64 {
        let now_ns = self.scheduler.now_ns;
        let completions = running.iter().filter_map(|&(task, speed)| {
            let process = &self.processes[self.scheduler.tasks[task].program];
            Some(now_ns + process.time_left_ns(task, speed)?)
        });
        let processes = self.processes.iter();
        let arrivals = processes.filter_map(|process| process.next_arrival_ns);
        let decisions = self.policies.iter().map(PolicyInstance::next_decision_ns);
        let switch = self.scheduler.next_switch_ns();
        let events = completions.chain(arrivals).chain(decisions).chain(switch);
        events.fold((now_ns + 1).next_multiple_of(TICK_NS), u64::min)
    }

    /// Lets the `running` threads work until `end_ns`, and handles what happens then.
    fn advance(&mut self, running: &[(usize, f64)], end_ns: u64) {
        let ns = end_ns - self.scheduler.now_ns;
        self.scheduler.advance(end_ns);
        for process in &mut self.processes {
            process.pass_time(ns);
        }
        for &(task, speed) in running {
            let process = &mut self.processes[self.scheduler.tasks[task].program];
            process.progress(task, ns as f64 * speed, &mut self.scheduler);
        }
        for process in &mut self.processes {
            process.receive(&mut self.scheduler);
        }
        self.scheduler.end_slices();
        if end_ns % TICK_NS == 0 {
            self.scheduler.tick();
            for policy in &mut self.policies {
                for (index, process) in self.processes.iter().enumerate() {
                    policy.check_alarm(index, &process.activity_ns);
                }
            }
        }
        self.deliver_events();
    }

    fn deliver_events(&mut self) {
        for (task, kind) in self.scheduler.events.drain(..) {
            let program = self.scheduler.tasks[task].program;
            let changes_runnable = matches!(kind, EventKind::Active | EventKind::Inactive);
            for policy in &mut self.policies {
                policy.notify(program, task, kind, self.scheduler.now_ns);
                if changes_runnable && policy.plugin.subscribes_to(Subscriptions::RUNNABLE) {
                    policy.decide_after(FOLLOW_UP_NS);
                }
            }
        }
    }
}
