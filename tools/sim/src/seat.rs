// SPDX-License-Identifier: GPL-2.0

//! A running policy: what `corral.ko` does in a plugin's thread.

use crate::{catalog::Plugin, meter::Meter};
use anyhow::{anyhow, ensure};
use corral_policy::{
    parameters::Parameters, Activity, Application, ApplicationId, Budget, Cpu, CpuSet, Event,
    EventKind, List, Plan, Policy, Result, Subscriptions, Thread, ThreadId, View,
};
use std::{mem, time::Instant};

/// A machine has been up for a while before a plugin is loaded.
pub(crate) const START_NS: u64 = 3_600_000_000_000;
/// A plugin is ejected after this many failed decisions in a row.
const MOST_FAILURES: u32 = 3;
/// This many events for each thread bring an early decision, as a half-full queue does.
const EVENTS_BEFORE_DECISION: usize = 256;

/// A [`Policy`] without its type.
pub(crate) trait Instance {
    fn start(&mut self, view: &View) -> Result;
    fn on_file(&mut self, name: &str, text: Option<&str>) -> Result;
    fn on_event(&mut self, event: &Event) -> Result;
    fn on_events_dropped(&mut self, count: u64);
    fn decide(&mut self, view: &View, values: &[u64], plan: &mut Plan) -> Result;
    fn statistics(&self) -> Vec<(&'static str, u64)>;
}

impl<P: Policy> Instance for P {
    fn start(&mut self, view: &View) -> Result {
        Policy::start(self, view)
    }

    fn on_file(&mut self, name: &str, text: Option<&str>) -> Result {
        Policy::on_file(self, name, text)
    }

    fn on_event(&mut self, event: &Event) -> Result {
        Policy::on_event(self, event)
    }

    fn on_events_dropped(&mut self, count: u64) {
        Policy::on_events_dropped(self, count);
    }

    fn decide(&mut self, view: &View, values: &[u64], plan: &mut Plan) -> Result {
        let parameters = P::Parameters::from_values(values);
        Policy::decide(self, view, &parameters, plan, &mut Budget::default())
    }

    fn statistics(&self) -> Vec<(&'static str, u64)> {
        let read = P::STATISTICS.iter().map(|(name, read)| (*name, read(self)));
        read.collect()
    }
}

/// What one policy did in one simulation.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The policy.
    pub name: &'static str,
    /// How often it was asked to decide.
    pub decisions: u64,
    /// How often that failed, and left the previous plan in force.
    pub failed_decisions: u64,
    /// The wall time of all its decisions.
    pub total_ns: u64,
    /// That of the longest.
    pub longest_ns: u64,
    /// Its own figures at the end.
    pub statistics: Vec<(&'static str, u64)>,
}

/// The ids of program number `index` and of its one thread.
pub(crate) fn ids(index: usize) -> (ApplicationId, ThreadId) {
    (ApplicationId(index as u64 + 1), ThreadId(index as u64 + 1))
}

/// Program number `index` as a policy sees it: one thread that always runs, now on `cpu`.
pub(crate) fn lone_thread(
    index: usize,
    cpu: Cpu,
    allowed: CpuSet,
    run_time_ns: u64,
) -> Result<Application> {
    let (id, thread) = ids(index);
    let thread = Thread {
        id: thread,
        pid: thread.0 as u32,
        cpu,
        allowed,
        movable: true,
        runnable: true,
        run_time_ns,
        ..Thread::default()
    };
    Ok(Application {
        id,
        threads: List::collect([thread])?,
        allowed,
        ..Application::default()
    })
}

pub(crate) struct Seat<'a> {
    pub(crate) plugin: &'a Plugin,
    pub(crate) plan: Plan,
    /// One for each program.
    pub(crate) meters: Vec<Meter>,
    /// It has failed this many times in a row.
    pub(crate) failures: u32,
    instance: Box<dyn Instance>,
    events: Vec<Event>,
    is_urgent: bool,
    window_start_ns: u64,
    record: Record,
}

impl<'a> Seat<'a> {
    pub(crate) fn start(plugin: &'a Plugin, view: &View, seed: u64) -> anyhow::Result<Self> {
        let (name, counting) = (plugin.name, plugin.counting);
        let mut instance = (plugin.create)(seed);
        let started = instance.start(view);
        started.map_err(|error| anyhow!("{name} cannot start: {error}"))?;
        let meter = |thread| Meter::new(thread, counting.big, counting.window);
        Ok(Self {
            plugin,
            plan: Plan::default(),
            meters: view.threads().map(|it| meter(it.id)).collect(),
            failures: 0,
            instance,
            events: Vec::new(),
            is_urgent: false,
            window_start_ns: view.now_ns,
            record: Record {
                name,
                ..Record::default()
            },
        })
    }

    /// Tells it what happened to program number `index` at `at_ns`.
    pub(crate) fn notify(&mut self, index: usize, kind: EventKind, at_ns: u64) {
        if self.plugin.subscriptions.overlaps(kind.subscription()) {
            let (application, thread) = ids(index);
            self.events.push(Event {
                thread,
                application,
                kind,
                at_ns,
            });
        }
        self.is_urgent |= kind == EventKind::Sample && self.meters[index].window().urgent;
        self.is_urgent |= self.events.len() >= EVENTS_BEFORE_DECISION * self.meters.len();
    }

    pub(crate) fn is_due(&self, now_ns: u64) -> bool {
        self.is_urgent || self.window_ends(now_ns)
    }

    fn window_ends(&self, now_ns: u64) -> bool {
        self.record.decisions == 0 || now_ns - self.window_start_ns >= self.plugin.period_ns()
    }

    /// Adds its own window and samples to `view`, and lets it decide. Fails if it is ejected.
    pub(crate) fn decide(&mut self, mut view: View) -> anyhow::Result<()> {
        let planned = self.complete(&mut view).and_then(|()| self.plan_for(&view));
        self.record.decisions += 1;
        match planned {
            Ok(plan) => {
                for (index, meter) in self.meters.iter_mut().enumerate() {
                    let window = plan.window(ids(index).0);
                    meter.set_window(window.unwrap_or(self.plugin.counting.window));
                }
                (self.plan, self.failures) = (plan, 0);
            }
            Err(error) => {
                self.record.failed_decisions += 1;
                self.failures += 1;
                let name = self.plugin.name;
                ensure!(self.failures < MOST_FAILURES, "{name} was ejected: {error}");
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Record {
        Record {
            statistics: self.instance.statistics(),
            ..self.record
        }
    }

    fn complete(&mut self, view: &mut View) -> Result {
        self.is_urgent = false;
        view.window_ns = view.now_ns - self.window_start_ns;
        view.window_ends = self.window_ends(view.now_ns);
        if view.window_ends {
            self.window_start_ns = view.now_ns;
        }
        for (app, meter) in view.applications.iter_mut().zip(&mut self.meters) {
            app.samples = List::collect(meter.finished.drain(..))?;
            if self.plugin.subscriptions.overlaps(Subscriptions::ACTIVITY) {
                app.activity = Activity(List::collect([0, view.window_ns])?);
            }
        }
        Ok(())
    }

    fn plan_for(&mut self, view: &View) -> Result<Plan> {
        // An error does not cost the policy the later events.
        let events = mem::take(&mut self.events);
        let heard: Vec<_> = events.iter().map(|it| self.instance.on_event(it)).collect();
        heard.into_iter().collect::<Result>()?;

        let values: Vec<_> = self.plugin.parameters[1..].iter().map(|it| it.1).collect();
        let mut plan = Plan::default();
        let start = Instant::now();
        let decided = self.instance.decide(view, &values, &mut plan);
        let ns = start.elapsed().as_nanos() as u64;
        self.record.total_ns += ns;
        self.record.longest_ns = self.record.longest_ns.max(ns);

        decided.and_then(|()| plan.check(view, self.plugin.owns))?;
        Ok(plan)
    }
}
