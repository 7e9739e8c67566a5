// SPDX-License-Identifier: GPL-2.0

//! Corral's loop over the model of the scheduler, from one event to the next.

use super::{
    process::Process,
    scheduler::Scheduler,
    view::{observe, AwakeSince},
    Outcome, Setup, MAX_STEPS,
};
use crate::{
    catalog::Choice,
    programs::Program,
    seat::{ids, thread_id, Seat, START_NS, TICK_NS},
};
use anyhow::{anyhow, ensure, Result};
use corral_policy::{Event, EventKind, Resources, Subscriptions, View};
use fastrand::Rng;

/// How long after a decision [`Subscriptions::RUNNABLE`] or a follow-up brings the next.
const FOLLOW_UP_NS: u64 = 10_000_000;
/// Showing a policy one CPU or thread takes about as long as this many steps.
const STEPS_PER_VIEW_ENTRY: f64 = 20.0;

pub(super) struct World<'a> {
    setup: Setup,
    seats: Vec<Seat<'a>>,
    processes: Vec<Process<'a>>,
    scheduler: Scheduler,
    decisions: u64,
}

impl<'a> World<'a> {
    pub(super) fn start(
        setup: Setup,
        programs: &[&'a Program],
        names: &'a [String],
        choice: &'a Choice,
    ) -> Result<Self> {
        let (mut scheduler, mut seeds) = (Scheduler::new(&setup), Rng::with_seed(setup.seed));
        let processes = programs.iter().zip(names).map(|(program, name)| {
            Process::start(
                program,
                name,
                setup.all_cpus(),
                seeds.fork(),
                &mut scheduler,
            )
        });
        let mut world = Self {
            setup,
            seats: Vec::new(),
            processes: processes.collect(),
            scheduler,
            decisions: 0,
        };
        world.scheduler.events.clear();
        for plugin in &choice.0 {
            let view = world.observe(AwakeSince::default())?;
            let refusal = |error| anyhow!("{} cannot start: {error}", plugin.name);
            plugin
                .check_needs(&view, "--programs models none")
                .map_err(refusal)?;
            world.seats.push(Seat::start(plugin, &view, setup.seed)?);
        }
        Ok(world)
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
        let programs = self.processes.into_iter();
        Ok(Outcome {
            programs: programs
                .map(|process| process.finish(&self.scheduler))
                .collect(),
            records: self.seats.into_iter().map(Seat::finish).collect(),
        })
    }

    fn observe(&self, since: AwakeSince) -> Result<View> {
        observe(&self.setup, &self.processes, &self.scheduler, since)
            .map_err(|error| anyhow!(error))
    }

    /// Lets each policy that is due decide.
    fn decide(&mut self) -> Result<()> {
        for index in 0..self.seats.len() {
            if !self.seats[index].is_due(self.scheduler.now_ns) {
                continue;
            }
            self.count_decision()?;
            let [_, thread_ns, _, application_ns] = self.seats[index].window_starts_ns;
            let view = self.observe(AwakeSince {
                thread_ns,
                application_ns,
            })?;
            let seat = &mut self.seats[index];
            seat.decide(view)?;
            if seat.plan.wants_follow_up() {
                seat.decide_after(FOLLOW_UP_NS);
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
        let places = |seat: &&Seat| seat.plugin.owns.overlaps(Resources::PLACEMENT);
        let Some(Seat { plan, .. }) = self.seats.iter().find(places) else {
            return;
        };
        let anywhere = self.setup.all_cpus();
        for (index, process) in self.processes.iter_mut().enumerate() {
            let (app, _) = ids(index);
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
        let arrivals = self
            .processes
            .iter()
            .filter_map(|process| process.next_arrival_ns);
        let decisions = self.seats.iter().map(Seat::next_decision_ns);
        let events = completions
            .chain(arrivals)
            .chain(decisions)
            .chain(self.scheduler.next_switch_ns());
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
            for seat in &mut self.seats {
                for (index, process) in self.processes.iter().enumerate() {
                    seat.check_alarm(index, &process.activity_ns);
                }
            }
        }
        self.deliver_events();
    }

    fn deliver_events(&mut self) {
        for (task, kind) in self.scheduler.events.drain(..) {
            let event = Event {
                thread: thread_id(task),
                application: ids(self.scheduler.tasks[task].program).0,
                kind,
                at_ns: self.scheduler.now_ns,
            };
            let changes_runnable = matches!(kind, EventKind::Active | EventKind::Inactive);
            for seat in &mut self.seats {
                seat.queue(event);
                if changes_runnable && seat.plugin.subscriptions.overlaps(Subscriptions::RUNNABLE) {
                    seat.decide_after(FOLLOW_UP_NS);
                }
            }
        }
    }
}
