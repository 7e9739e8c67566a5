// SPDX-License-Identifier: GPL-2.0

//! Decides: the thread in which an active plugin runs.

use crate::{
    counters::Counter,
    framework::Framework,
    plugin::{Edition, Instance, Plugin},
    refusal::{refusal, Outcome},
    tracker::{now_ns, tick_ns, Backlog, Seat, COUNTING, OWNS_MEMORY, STOP},
    world::{self, Tenure},
};
use corral_policy::{self as policy, List, Plan, Sample, Subscriptions, View};
use kernel::{
    prelude::*,
    str::CString,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, Completion, SetOnce,
    },
    time::Jiffies,
};
use kernel_ext::{
    doorbell::Doorbell,
    kthread::{Body, KThread},
    task::TaskExt,
};

/// High enough to get a CPU at once among busy programs, yet no threat to real-time tasks.
pub(crate) const NICE: i8 = -20;
/// A plugin is ejected after this many failed decisions in a row.
const MOST_FAILURES: u32 = 3;
/// After a decision, a change of runnable threads waits this many times as long as that took,
/// within these bounds.
const CALM_PER_WORK: u64 = 25;
const LEAST_CALM_NS: u64 = 10_000_000;
const MOST_CALM_NS: u64 = 100_000_000;

/// Sleeps for at least as long as the caller has run since `run_time_ns`, so that a storm of
/// requests cannot take a whole CPU. Returns false if it was told to stop.
pub(crate) fn rest(doorbell: &Doorbell, run_time_ns: u64) -> bool {
    let worked_ns = current!().run_time_ns().saturating_sub(run_time_ns);
    doorbell.wait(STOP, jiffies(worked_ns).max(1)) == 0
}

pub(crate) fn jiffies(ns: u64) -> Jiffies {
    ns.div_ceil(tick_ns()) as Jiffies
}

/// A plugin's thread. It is *ready* once made and *running* after [`Runner::begin`]; dropping it
/// stops the plugin and undoes its plan.
pub(crate) struct Runner(KThread<Run>, #[expect(dead_code)] Vacate);

/// Clears the seat once the thread has ended, even if it ended in a panic.
struct Vacate(Arc<Run>);

impl Drop for Vacate {
    fn drop(&mut self) {
        if self.0.seated.load(Relaxed) {
            self.0.vacate();
        }
    }
}

#[pin_data]
struct Run {
    framework: Arc<Framework>,
    plugin: Arc<Plugin>,
    /// Why the plugin refused to start, or was ejected.
    failure: SetOnce<policy::Error>,
    #[pin]
    ready: Completion,
    /// Completed by `begin`, after setting `seated`, or by `drop`.
    #[pin]
    verdict: Completion,
    seated: AtomicFlag,
}

impl Runner {
    /// Lets `plugin` check that it can start. It changes nothing yet.
    pub(crate) fn prepare(framework: &Arc<Framework>, plugin: &Arc<Plugin>) -> Outcome<Self> {
        let subscribers = &framework.tracker.subscribers;
        subscribers.allocate_queues(Seat::of(plugin.owns), plugin.subscriptions)?;
        let run = pin_init!(Run {
            framework: framework.clone(),
            plugin: plugin.clone(),
            failure: SetOnce::new(),
            ready <- Completion::new(),
            verdict <- Completion::new(),
            seated: AtomicFlag::new(false),
        });
        let name = CString::try_from_fmt(format_args!("corral/{}", plugin.name))?;
        let run = Arc::pin_init(run, GFP_KERNEL)?;
        let runner = Self(KThread::spawn(&name, NICE, run.clone())?, Vacate(run));
        runner.0.body().ready.wait_for_completion();
        match runner.failure() {
            Some(error) => Err(refusal!(
                error.into(),
                "{} cannot start: {error}",
                plugin.name
            )),
            None => Ok(runner),
        }
    }

    /// Starts the decisions. The plugin's seat must be free.
    pub(crate) fn begin(&self) {
        let run = self.0.body();
        let subscribers = &run.framework.tracker.subscribers;
        subscribers.subscribe(run.seat(), run.plugin.subscriptions);
        let tenure = Tenure::new(run.plugin.owns, run.plugin.counting);
        run.framework.world.lock().set_tenure(run.seat(), tenure);
        run.seated.store(true, Relaxed);
        run.verdict.complete_all();
    }

    pub(crate) fn plugin(&self) -> &Arc<Plugin> {
        &self.0.body().plugin
    }

    /// Why the plugin has stopped by itself. Its plan is undone by then.
    pub(crate) fn failure(&self) -> Option<policy::Error> {
        self.0.body().failure.copy()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        let run = self.0.body();
        match run.seated.load(Relaxed) {
            true => run.doorbell().ring(STOP),
            false => run.verdict.complete_all(),
        }
    }
}

impl Body for Run {
    fn run(&self) {
        let instance = self.start().map_err(|error| self.failure.populate(error));
        self.ready.complete_all();
        let Ok(mut instance) = instance else {
            return;
        };
        self.verdict.wait_for_completion();
        if !self.seated.load(Relaxed) {
            return;
        }

        if let Err(error) = self.decide_until_stopped(&mut *instance) {
            self.vacate();
            self.failure.populate(error);
            self.framework.tracker.wake_housekeeper();
        }
    }
}

impl Run {
    fn vacate(&self) {
        (self.framework.world.lock()).set_tenure(self.seat(), Tenure::default());
        let subscribers = &self.framework.tracker.subscribers;
        subscribers.subscribe(self.seat(), Subscriptions::NONE);
    }

    fn seat(&self) -> Seat {
        Seat::of(self.plugin.owns)
    }

    fn doorbell(&self) -> &Doorbell {
        self.framework.tracker.subscribers.doorbell(self.seat())
    }

    fn start(&self) -> policy::Result<KBox<dyn Instance>> {
        let out_of_memory = |_| policy::Error::OutOfMemory;
        let mut instance = (self.plugin.create)().map_err(out_of_memory)?;
        let mut view = View {
            now_ns: now_ns(),
            ..View::default()
        };
        {
            let mut world = self.framework.world.lock();
            if self.plugin.subscriptions.overlaps(COUNTING) {
                world.probe_counters();
            }
            if self.plugin.subscriptions.overlaps(OWNS_MEMORY) {
                world.probe_registers();
            }
            world.require(self.plugin.needs)?;
            world.fill_view(&mut view, None).map_err(out_of_memory)?;
        }
        instance.start(&view)?;
        Ok(instance)
    }

    fn decide_until_stopped(&self, instance: &mut dyn Instance) -> policy::Result {
        let counters = &self.framework.tracker.counters;
        let mut backlog = Backlog::default();
        let mut editions = List::collect(self.plugin.files.iter().map(|_| Edition::default()))?;
        let mut failures = 0;
        // The first decision ends the window of the seat's previous plugin.
        let (mut window_start_ns, mut window_ends) = (now_ns(), true);
        loop {
            let run_time_ns = current!().run_time_ns();
            let mut view = View::default();
            view.now_ns = now_ns();
            view.window_ns = view.now_ns - window_start_ns;
            view.window_ends = window_ends || view.window_ns >= self.plugin.period_ns();
            if view.window_ends {
                window_start_ns = view.now_ns;
            }

            match self.observe(&mut view, &mut backlog) {
                Err(_) => counters.bump(Counter::FailedAllocations),
                Ok(_) if !view.facilities.contains(self.plugin.needs) => {
                    self.framework.world.lock().require(self.plugin.needs)?
                }
                Ok((values, dropped)) => {
                    let offered = self.offer_files(instance, &mut editions);
                    match offered.and(self.decide(instance, &view, &values, &backlog, dropped)) {
                        Ok(()) => failures = 0,
                        Err(error) => {
                            counters.bump(Counter::FailedDecisions);
                            failures += 1;
                            if failures == MOST_FAILURES {
                                return Err(error);
                            }
                        }
                    }
                }
            }
            drop(view);

            match self.await_reasons(run_time_ns, window_start_ns) {
                reasons if reasons & STOP != 0 => return Ok(()),
                reasons => window_ends = reasons == 0,
            }
        }
    }

    /// Sleeps until the next decision is due, after one that began at `run_time_ns`. Returns what
    /// rang the doorbell, which is nothing if the window has ended.
    fn await_reasons(&self, run_time_ns: u64, window_start_ns: u64) -> u32 {
        let worked_ns = current!().run_time_ns().saturating_sub(run_time_ns);
        let calm_end_ns = now_ns() + (worked_ns * CALM_PER_WORK).clamp(LEAST_CALM_NS, MOST_CALM_NS);
        if !rest(self.doorbell(), run_time_ns) {
            return STOP;
        }
        let end_ns = window_start_ns + self.plugin.period_ns();
        let wait_until = |time_ns: u64, reasons| {
            (self.doorbell()).wait(reasons, jiffies(time_ns.saturating_sub(now_ns())))
        };
        let runnable = Subscriptions::RUNNABLE.0;
        let reasons = match wait_until(calm_end_ns.min(end_ns), !runnable) {
            0 if calm_end_ns < end_ns => return wait_until(end_ns, u32::MAX),
            reasons => reasons,
        };
        // The coming decision sees those changes too.
        self.doorbell().wait(runnable, 0);
        reasons
    }

    /// Passes on the text files that differ from the `editions` that the plugin has taken.
    fn offer_files(&self, instance: &mut dyn Instance, editions: &mut [Edition]) -> policy::Result {
        for ((file, text), taken) in self.plugin.files.iter().zip(editions) {
            let latest = text.get();
            if !latest.is(taken) {
                instance.on_file(file.name, latest.text())?;
                *taken = latest;
            }
        }
        Ok(())
    }

    /// Gathers the input of a decision. Returns the parameters and the number of lost events.
    fn observe(&self, view: &mut View, backlog: &mut Backlog) -> Result<(List<u64>, u64)> {
        let (tracker, subscriptions) = (&self.framework.tracker, self.plugin.subscriptions);
        let values = List::collect(self.plugin.values())?;
        let seat = Some(self.seat()).filter(|_| subscriptions.overlaps(Subscriptions::ACTIVITY));
        self.framework.world.lock().fill_view(view, seat)?;
        if subscriptions.overlaps(COUNTING) {
            let deliver = |application, mut sample: Sample| {
                sample.events = self.plugin.counting.on(sample.core_type);
                let application = world::find(view, application);
                Ok(application.map_or(Ok(()), |it| it.samples.push(sample))?)
            };
            let dropped = (tracker.subscribers).collect_samples(self.seat(), backlog, deliver)?;
            tracker.counters.add(Counter::DroppedSamples, dropped);
        }
        let mut dropped = 0;
        if subscriptions.overlaps(Subscriptions::EVENTS) {
            dropped = tracker.subscribers.collect(self.seat(), backlog)?;
            tracker.counters.add(Counter::DroppedEvents, dropped);
        }
        Ok((values, dropped))
    }

    fn decide(
        &self,
        instance: &mut dyn Instance,
        view: &View,
        values: &[u64],
        backlog: &Backlog,
        dropped: u64,
    ) -> policy::Result {
        if dropped > 0 {
            instance.on_events_dropped(dropped);
        }
        // An error does not cost the plugin the later events.
        let heard = backlog.due().map(|event| instance.on_event(event));
        heard.fold(Ok(()), Result::and)?;

        let mut plan = Plan::default();
        instance.decide(view, values, &mut plan)?;
        plan.check(view, self.plugin.owns)?;
        if plan.wants_follow_up() {
            self.doorbell().ring(Subscriptions::RUNNABLE.0);
        }
        self.framework.world.lock().apply(self.seat(), plan);
        if instance.publish(&self.plugin).is_err() {
            (self.framework.tracker.counters).bump(Counter::FailedAllocations);
        }
        self.plugin.decisions.add(1, Relaxed);
        Ok(())
    }
}
