// SPDX-License-Identifier: GPL-2.0

//! A running policy: what `corral.ko` does in a plugin's thread.

use crate::{catalog::Plugin, json};
use anyhow::{anyhow, ensure};
use corral_policy::{
    parameters::Parameters, Activity, Application, ApplicationId, Budget, Cpu, Event, EventKind,
    List, Name, Plan, Policy, Priority, Result, SchedAttr, Subscriptions, Thread, ThreadId, View,
};
use serde::Serialize;
use std::{iter, mem, time::Instant};

/// When a simulation starts. A machine has been up for a while before a plugin is loaded.
pub const START_NS: u64 = 3_600_000_000_000;
/// The kernel's tick at 250 Hz.
pub(crate) const TICK_NS: u64 = 4_000_000;
/// The least time from a decision to one that it asks for.
const MIN_DECISION_GAP_NS: u64 = 100_000;
/// A plugin is ejected after this many failed decisions in a row.
const MAX_FAILURES: u32 = 3;
/// This many events for each thread bring an early decision, as a half-full queue does.
const EVENTS_BEFORE_DECISION: usize = 256;

/// A [`Policy`] without its type.
pub(crate) trait DynPolicy {
    fn start(&mut self, view: &View) -> Result;
    fn on_file(&mut self, name: &str, text: Option<&str>) -> Result;
    /// Delivers all `events`, even after an error, and returns the first error.
    fn on_events(&mut self, dropped: u64, events: &[Event]) -> Result;
    fn decide(&mut self, view: &View, values: &[u64], plan: &mut Plan) -> Result;
    fn statistics(&self) -> Vec<(&'static str, u64)>;
}

impl<P: Policy> DynPolicy for P {
    fn start(&mut self, view: &View) -> Result {
        Policy::start(self, view)
    }

    fn on_file(&mut self, name: &str, text: Option<&str>) -> Result {
        Policy::on_file(self, name, text)
    }

    fn on_events(&mut self, dropped: u64, events: &[Event]) -> Result {
        if dropped > 0 {
            self.on_events_dropped(dropped);
        }
        let results = events.iter().map(|event| self.on_event(event));
        results.fold(Ok(()), Result::and)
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
#[derive(Clone, Debug, Default, Serialize)]
pub struct Record {
    /// The policy.
    pub name: &'static str,
    /// How often it was asked to decide.
    pub decisions: u64,
    /// How often that failed, and left the previous plan in force.
    pub failed_decisions: u64,
    /// The wall time of all its decisions.
    #[serde(skip)]
    pub total_ns: u64,
    /// That of the longest.
    #[serde(skip)]
    pub longest_ns: u64,
    /// Its own figures at the end.
    #[serde(rename = "stats", serialize_with = "json::object")]
    pub statistics: Vec<(&'static str, u64)>,
}

/// The id of program number `index`.
pub(crate) fn application_id(index: usize) -> ApplicationId {
    ApplicationId(index as u64 + 1)
}

/// The id of thread number `index`.
pub(crate) fn thread_id(index: usize) -> ThreadId {
    ThreadId(index as u64 + 1)
}

/// Program number `index` as a policy sees it: one thread, runnable since the start, now on `cpu`.
pub(crate) fn single_threaded(
    view: &View,
    index: usize,
    name: Option<&String>,
    cpu: Cpu,
    run_time_ns: u64,
) -> Result<Application> {
    let (thread, allowed) = (thread_id(index), view.cpus);
    let elapsed_ns = view.now_ns - START_NS;
    let thread = Thread {
        id: thread,
        pid: thread.0 as u32,
        cpu,
        allowed,
        movable: true,
        runnable: true,
        run_time_ns,
        wait_ns: elapsed_ns.saturating_sub(run_time_ns),
        ..Thread::default()
    };
    Ok(Application {
        id: application_id(index),
        threads: List::collect([thread])?,
        allowed,
        activity: Activity(List::collect([0, elapsed_ns])?),
        name: Name::new(name.map_or("", String::as_str))?,
        cgroup: Name::new("/")?,
        ..Application::default()
    })
}

/// The priority of a thread whose `own` a plan changes by `attr`.
pub(crate) fn with_attr(own: Priority, attr: SchedAttr) -> Priority {
    Priority {
        class: attr.class.unwrap_or(own.class),
        nice: attr.nice.unwrap_or(own.nice),
        ..own
    }
}

/// A policy in a simulation, with its queue of events, its timers and its last valid plan.
pub(crate) struct PolicyInstance<'a> {
    pub(crate) plugin: &'a Plugin,
    pub(crate) plan: Plan,
    /// It has failed this many times in a row.
    pub(crate) failures: u32,
    /// When the current window and the three before it began.
    pub(crate) window_starts_ns: [u64; 4],
    /// Whether it is to decide at once.
    pub(crate) is_urgent: bool,
    policy: Box<dyn DynPolicy>,
    events: Vec<Event>,
    thread_count: usize,
    last_decision_ns: u64,
    /// The time of a decision that is to come before the period is over.
    requested_ns: Option<u64>,
    /// Each program's activity vector since the start, as it was when the current window began.
    earlier_activity_ns: Vec<Vec<u64>>,
    record: Record,
}

impl<'a> PolicyInstance<'a> {
    pub(crate) fn start(plugin: &'a Plugin, view: &View, seed: u64) -> anyhow::Result<Self> {
        let (name, mut policy) = (plugin.name, (plugin.create)(seed));
        let started = policy.start(view).and_then(|()| {
            let mut texts = plugin.texts.iter();
            texts.try_for_each(|(file, text)| policy.on_file(file, text.as_deref()))
        });
        started.map_err(|error| anyhow!("{name} cannot start: {error}"))?;
        Ok(Self {
            plugin,
            plan: Plan::default(),
            failures: 0,
            policy,
            events: Vec::new(),
            thread_count: view.threads().count(),
            is_urgent: false,
            window_starts_ns: [view.now_ns; 4],
            last_decision_ns: view.now_ns,
            requested_ns: None,
            earlier_activity_ns: vec![Vec::new(); view.applications.len()],
            record: Record {
                name,
                ..Record::default()
            },
        })
    }

    /// Keeps an event of thread number `thread`, in program number `program`, for the next
    /// decision, if the policy subscribes to its `kind`.
    pub(crate) fn notify(&mut self, program: usize, thread: usize, kind: EventKind, at_ns: u64) {
        if self.plugin.subscribes_to(kind.subscription()) {
            self.events.push(Event {
                thread: thread_id(thread),
                application: application_id(program),
                kind,
                at_ns,
            });
            self.is_urgent |= self.events.len() >= EVENTS_BEFORE_DECISION * self.thread_count;
        }
    }

    /// Brings a decision if the alarm of program number `index` goes off, given its activity vector
    /// since the start.
    pub(crate) fn check_alarm(&mut self, index: usize, activity_ns: &[u64]) {
        let grant = self.plan.grant(application_id(index));
        let own = grant.and_then(|grant| grant.alarm);
        let alarm = own.or(self.plan.default_alarm());
        if let (Some(alarm), true) = (alarm, self.plugin.subscribes_to(Subscriptions::ACTIVITY)) {
            let in_window = since(&self.earlier_activity_ns[index], activity_ns);
            let above_ns: u64 = in_window.skip(alarm.threads as usize + 1).sum();
            self.is_urgent |= above_ns >= alarm.usage_ns.max(1);
        }
    }

    /// Asks for a decision no later than `ns` after the last.
    pub(crate) fn decide_after(&mut self, ns: u64) {
        let gap_ns = ns.max(MIN_DECISION_GAP_NS);
        let time_ns = self.last_decision_ns.saturating_add(gap_ns);
        self.requested_ns = Some(time_ns.min(self.requested_ns.unwrap_or(u64::MAX)));
    }

    /// When it decides next, unless something urgent happens.
    pub(crate) fn next_decision_ns(&self) -> u64 {
        let window_end_ns = self.window_starts_ns[0] + self.plugin.period_ns();
        window_end_ns.min(self.requested_ns.unwrap_or(u64::MAX))
    }

    pub(crate) fn is_due(&self, now_ns: u64) -> bool {
        self.is_urgent || self.record.decisions == 0 || now_ns >= self.next_decision_ns()
    }

    /// Adds its own window to `view`, and lets it decide. Fails if it is ejected.
    ///
    /// The activity vectors of `view` count from the start.
    pub(crate) fn decide(&mut self, mut view: View) -> anyhow::Result<()> {
        let planned = self.plan_for(&mut view);
        self.record.decisions += 1;
        if view.window_ends {
            self.window_starts_ns.rotate_right(1);
            self.window_starts_ns[0] = view.now_ns;
        }
        match planned {
            Ok(plan) => {
                if let Some(time_ns) = plan.next_decision_ns() {
                    self.decide_after(time_ns.saturating_sub(view.now_ns));
                }
                (self.plan, self.failures) = (plan, 0);
            }
            Err(error) => {
                self.record.failed_decisions += 1;
                self.failures += 1;
                let name = self.plugin.name;
                ensure!(self.failures < MAX_FAILURES, "{name} was ejected: {error}");
            }
        }
        Ok(())
    }

    /// The record of each of `instances`, with its policy's final statistics.
    pub(crate) fn finish_all(instances: Vec<Self>) -> Vec<Record> {
        let finish = |instance: Self| Record {
            statistics: instance.policy.statistics(),
            ..instance.record
        };
        instances.into_iter().map(finish).collect()
    }

    fn add_window(&mut self, view: &mut View) -> Result {
        (self.is_urgent, self.requested_ns, self.last_decision_ns) = (false, None, view.now_ns);
        view.window_ns = view.now_ns - self.window_starts_ns[0];
        view.window_ends = self.record.decisions == 0 || view.window_ns >= self.plugin.period_ns();
        let apps = view.applications.iter_mut();
        for (app, earlier_ns) in apps.zip(&mut self.earlier_activity_ns) {
            let Activity(total_ns) = mem::take(&mut app.activity);
            if self.plugin.subscribes_to(Subscriptions::ACTIVITY) {
                app.activity = Activity(List::collect(since(earlier_ns, &total_ns))?);
                if view.window_ends {
                    *earlier_ns = total_ns.to_vec();
                }
            }
        }
        Ok(())
    }

    fn plan_for(&mut self, view: &mut View) -> Result<Plan> {
        self.add_window(view)?;
        self.policy.on_events(0, &mem::take(&mut self.events))?;
        let (values, mut plan) = (self.plugin.values(), Plan::default());
        let start = Instant::now();
        let decided = self.policy.decide(view, &values, &mut plan);
        let ns = start.elapsed().as_nanos() as u64;
        self.record.total_ns += ns;
        self.record.longest_ns = self.record.longest_ns.max(ns);

        decided.and_then(|()| plan.check(view, self.plugin.owns))?;
        Ok(plan)
    }
}

/// What has been added to an activity vector that was `earlier_ns` and is `total_ns`.
fn since<'a>(earlier_ns: &'a [u64], total_ns: &'a [u64]) -> impl Iterator<Item = u64> + 'a {
    let earlier_ns = earlier_ns.iter().chain(iter::repeat(&0));
    iter::zip(total_ns, earlier_ns).map(|(total, earlier)| total - earlier)
}
