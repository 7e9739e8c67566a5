// SPDX-License-Identifier: GPL-2.0

//! The loop of a running plugin: observe, decide, enforce, wait.

use super::{
    activation::Activation,
    instance::{Input, PluginInstance},
    plugin::Instance,
    watchdog::{Call, PluginThread},
};
use crate::{
    counters::{Counter, Counters},
    enforce::Audit,
    tasks::{Backlog, COLLECT, COUNTING, STOP},
    time::{now_ns, tick_ns, NEVER},
    view::empty_view,
};
use corral_policy::{self as policy, List, Plan, Sample, Subscriptions, View};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};
use kernel_ext::{doorbell::Doorbell, task::TaskExt};

/// A plugin is ejected after this many failed decisions in a row.
const MAX_FAILURES: u32 = 3;
/// After a decision, a change of runnable threads waits this many times as long as that took,
/// within these bounds.
const HOLD_OFF_PER_WORK: u64 = 25;
const MIN_HOLD_OFF_NS: u64 = 10_000_000;
const MAX_HOLD_OFF_NS: u64 = 100_000_000;
/// The most ticks of rest that a plugin which has been left alone may skip.
const MAX_SPARE_TICKS: u64 = 2;
/// The least time between a decision and one that its plan asks for.
const MIN_REQUESTED_NS: u64 = 100_000;

/// What the loop keeps from one decision to the next.
struct Decisions<'a> {
    activation: &'a Activation,
    thread: &'a PluginThread,
    instance: PluginInstance<'a>,
    view: KBox<View>,
    backlog: Backlog,
    /// The policy's parameters.
    values: List<u64>,
    window_start_ns: u64,
    /// When the last plan wants the next decision.
    requested_ns: u64,
    /// How much longer it has slept than it had to, which it takes off its next rests.
    spare_ns: u64,
    audit: Audit,
}

impl Activation {
    fn counters(&self) -> &Counters {
        &self.tasks().deferred.counters
    }

    fn doorbell(&self) -> &Doorbell {
        self.tasks().subscribers.doorbell(self.claim.slot)
    }

    #[inline(never)]
    pub(super) fn decide_until_stopped(
        &self,
        thread: &PluginThread,
        instance: &mut KBox<dyn Instance>,
    ) -> policy::Result {
        let mut decisions = Decisions {
            activation: self,
            thread,
            instance: PluginInstance::new(self, thread, instance)?,
            view: empty_view().map_err(|_| policy::Error::OutOfMemory)?,
            backlog: Backlog::default(),
            values: List::new(),
            window_start_ns: now_ns(),
            requested_ns: NEVER,
            spare_ns: 0,
            audit: Audit::default(),
        };
        self.tasks().recount_runnable();
        decisions.run()
    }
}

impl Decisions<'_> {
    fn run(&mut self) -> policy::Result {
        let (plugin, counters) = (&self.activation.plugin, self.activation.counters());
        let hardware = &self.activation.enforcer.sources.hardware;
        // The first decision ends the window of the slot's previous plugin.
        let (mut failures, mut is_first) = (0, true);
        loop {
            let run_time_ns = current!().run_time_ns();
            let is_renewed = self.instance.renew_for_recording();
            if self.thread.is_abandoned() {
                return Ok(());
            } else if is_renewed {
                self.discard_news();
            }
            self.requested_ns = NEVER;
            match self.observe(core::mem::take(&mut is_first) || is_renewed) {
                Err(_) => counters.bump(Counter::FailedAllocations),
                Ok(_) if !self.view.facilities.contains(plugin.needs) => {
                    hardware.require(plugin.needs, &plugin.counting)?
                }
                Ok(dropped) => match self.decide(dropped) {
                    // The slot may have another holder by now.
                    _ if self.thread.is_abandoned() => return Ok(()),
                    Ok(()) => failures = 0,
                    Err(error) => {
                        counters.bump(Counter::FailedDecisions);
                        failures += 1;
                        if failures == MAX_FAILURES {
                            return Err(error);
                        }
                    }
                },
            }
            if !self.wait(current!().run_time_ns().saturating_sub(run_time_ns)) {
                return Ok(());
            }
        }
    }

    /// Sleeps until the next decision is due, after one that took `worked_ns`. Returns false if the
    /// plugin is to stop.
    fn wait(&mut self, worked_ns: u64) -> bool {
        let activation = self.activation;
        let doorbell = activation.doorbell();
        let start_ns = now_ns();
        let earliest_ns = start_ns + worked_ns.max(MIN_REQUESTED_NS);
        let requested_ns = self.requested_ns.max(earliest_ns);
        let hold_off_ns = (worked_ns * HOLD_OFF_PER_WORK).clamp(MIN_HOLD_OFF_NS, MAX_HOLD_OFF_NS);
        let window_end_ns = self.window_start_ns + activation.plugin.period_ns();
        let hold_off_end_ns = window_end_ns.min(start_ns + hold_off_ns);
        // The rest keeps a storm of requests from taking a whole CPU. With the spare time, a single
        // request need not wait because it happens to follow a decision.
        let rest_ns = worked_ns.max(tick_ns());
        let phases = [
            (STOP, start_ns + rest_ns.saturating_sub(self.spare_ns)),
            (!Subscriptions::RUNNABLE.0, hold_off_end_ns),
            (u32::MAX, window_end_ns),
        ];
        let mut reasons = 0;
        for (wanted, until_ns) in phases {
            let until_ns = until_ns.min(requested_ns);
            while reasons == 0 && now_ns() < until_ns {
                reasons = doorbell.wait(wanted, until_ns, tick_ns().min(requested_ns - until_ns));
                if reasons == COLLECT {
                    activation.keeper.lock().collect(&mut self.view);
                    reasons = 0;
                }
            }
        }
        let spare_ns = (self.spare_ns + (now_ns() - start_ns)).saturating_sub(rest_ns);
        self.spare_ns = spare_ns.min(MAX_SPARE_TICKS * tick_ns());
        // The coming decision serves every other reason too.
        (reasons | doorbell.take(u32::MAX)) & STOP == 0
    }

    /// Drops the events and samples from before the start of a fresh instance, which has seen what
    /// came of them. Short of memory it gets them after all, which is recorded like the rest.
    fn discard_news(&mut self) {
        let subscribers = &self.activation.tasks().subscribers;
        let slot = self.activation.claim.slot;
        let wanted = self.activation.plugin.subscriptions;
        if wanted.overlaps(COUNTING) {
            let _ = subscribers.collect_samples(slot, &mut self.backlog, |_, _| Ok(()));
        }
        if wanted.overlaps(Subscriptions::EVENTS) {
            let _ = subscribers.collect_events(slot, now_ns(), &mut self.backlog);
        }
    }

    /// Gathers the input of a decision. Returns the number of lost events.
    #[inline(never)]
    fn observe(&mut self, ends_window: bool) -> Result<u64> {
        let (activation, view) = (self.activation, &mut *self.view);
        let (plugin, slot) = (&activation.plugin, activation.claim.slot);
        let (subscribers, counters) = (&activation.tasks().subscribers, activation.counters());
        view.now_ns = now_ns();
        view.window_ns = view.now_ns - self.window_start_ns;
        view.window_ends = ends_window || view.window_ns >= plugin.period_ns();
        if view.window_ends {
            self.window_start_ns = view.now_ns;
        }
        self.values.clear();
        for value in plugin.values() {
            self.values.push(value)?;
        }

        let mut keeper = activation.keeper.lock();
        keeper.update(view)?;
        if plugin.subscriptions.overlaps(COUNTING) {
            let deliver = |application, mut sample: Sample| {
                sample.events = plugin.counting.on(sample.core_type);
                keeper.deliver(view, application, sample)
            };
            let dropped = subscribers.collect_samples(slot, &mut self.backlog, deliver)?;
            counters.add(Counter::DroppedSamples, dropped);
        }
        if !plugin.subscriptions.overlaps(Subscriptions::EVENTS) {
            return Ok(0);
        }
        let dropped = subscribers.collect_events(slot, view.now_ns, &mut self.backlog)?;
        counters.add(Counter::DroppedEvents, dropped);
        Ok(dropped)
    }

    #[inline(never)]
    fn decide(&mut self, dropped: u64) -> policy::Result {
        let offered = self.instance.offer_files();
        if self.thread.is_abandoned() {
            return Ok(());
        }
        let plan = self.instance.invoke(&Input {
            view: &self.view,
            values: &self.values,
            events: self.backlog.due(),
            dropped,
        });
        offered.and(plan.and_then(|plan| self.enforce(plan)))
    }

    #[inline(never)]
    fn enforce(&mut self, mut plan: Plan) -> policy::Result {
        let (activation, instance, view) = (self.activation, self.instance.get(), &mut *self.view);
        let grant_limits = || instance.grant_limits(view, &mut plan);
        self.thread.call(Call::Deciding, grant_limits)?;
        plan.check(view, activation.plugin.owns)?;
        let take_survey = || Ok(instance.survey(view, &self.values, &plan));
        let survey = self.thread.call(Call::Reporting, take_survey)?.ok();
        // A plan is not lost for want of memory to describe it.
        let survey = survey.and_then(|survey| Arc::new(survey, GFP_KERNEL).ok());
        let mut has_memory = survey.is_some();
        self.requested_ns = plan.next_decision_ns().unwrap_or(NEVER);
        if plan.wants_follow_up() {
            activation.doorbell().ring(Subscriptions::RUNNABLE.0);
        }

        let (enforcer, claim) = (&activation.enforcer, &activation.claim);
        let counters = activation.counters();
        let plan = Arc::new(plan, GFP_KERNEL).map_err(Error::from);
        let applied = plan.and_then(|plan| {
            let mut keeper = activation.keeper.lock();
            enforcer.apply(claim, plan, survey, &mut keeper, view, &mut self.audit)
        });
        if applied.is_err() {
            counters.bump(Counter::FailedAllocations);
            return Ok(());
        } else if !claim.is_active() {
            return Ok(());
        }
        if view.window_ends {
            enforcer.audit(&mut self.audit);
        }

        let publish = || Ok(instance.publish(&activation.plugin));
        has_memory &= self.thread.call(Call::Reporting, publish)?.is_ok();
        counters.add(Counter::FailedAllocations, u64::from(!has_memory));
        if view.cpus.is_empty() {
            counters.bump(Counter::SkippedDecisions);
        } else {
            activation.plugin.decisions.add(1, Relaxed);
        }
        Ok(())
    }
}
