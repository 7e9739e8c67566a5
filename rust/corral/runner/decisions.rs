// SPDX-License-Identifier: GPL-2.0

//! The loop of a running plugin: observe, decide, enforce, wait.

use super::{
    consultation::{Consultant, Question},
    jiffies, rest, Run,
};
use crate::{
    counters::Counter,
    plugin::Instance,
    tracker::{now_ns, Backlog, COUNTING, STOP},
    watchdog::{Call, Ward},
    world,
};
use corral_policy::{self as policy, List, Plan, Sample, Subscriptions, Survey, View};
use kernel::{prelude::*, sync::atomic::Relaxed};
use kernel_ext::task::TaskExt;

/// A plugin is ejected after this many failed decisions in a row.
const MOST_FAILURES: u32 = 3;
/// After a decision, a change of runnable threads waits this many times as long as that took,
/// within these bounds.
const CALM_PER_WORK: u64 = 25;
const LEAST_CALM_NS: u64 = 10_000_000;
const MOST_CALM_NS: u64 = 100_000_000;

impl Run {
    pub(super) fn decide_until_stopped(
        &self,
        ward: &Ward,
        instance: &mut KBox<dyn Instance>,
    ) -> policy::Result {
        let counters = &self.framework.tracker.counters;
        let mut backlog = Backlog::default();
        let mut consultant = Consultant::new(self, ward, instance)?;
        let mut failures = 0;
        // The first decision ends the window of the seat's previous plugin.
        let (mut window_start_ns, mut window_ends) = (now_ns(), true);
        loop {
            let run_time_ns = current!().run_time_ns();
            let is_renewed = consultant.renew_for_recording();
            if ward.is_abandoned() {
                return Ok(());
            } else if is_renewed {
                self.discard_news(&mut backlog);
                window_ends = true;
            }
            // The view ends with this block. Moving it into `drop` would copy it on the stack.
            {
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
                        let offered = consultant.offer_files();
                        if ward.is_abandoned() {
                            return Ok(());
                        }
                        let plan = consultant.ask(&Question {
                            view: &view,
                            values: &values,
                            backlog: &backlog,
                            dropped,
                        });
                        let instance = consultant.instance();
                        let enforced =
                            plan.and_then(|it| self.enforce(ward, instance, &view, &values, it));
                        match offered.and(enforced) {
                            // The seat may have another holder by now.
                            _ if ward.is_abandoned() => return Ok(()),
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
            }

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

    /// Drops the events and samples from before the start of a fresh instance, which has seen what
    /// came of them. Short of memory it gets them after all, which is recorded like the rest.
    fn discard_news(&self, backlog: &mut Backlog) {
        let (subscribers, wanted) = (
            &self.framework.tracker.subscribers,
            self.plugin.subscriptions,
        );
        if wanted.overlaps(COUNTING) {
            let _ = subscribers.collect_samples(self.seat(), backlog, |_, _| Ok(()));
        }
        if wanted.overlaps(Subscriptions::EVENTS) {
            let _ = subscribers.collect(self.seat(), backlog);
        }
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

    fn enforce(
        &self,
        ward: &Ward,
        instance: &dyn Instance,
        view: &View,
        values: &[u64],
        plan: Plan,
    ) -> policy::Result {
        let survey = ward.call(Call::Reporting, || Ok(instance.survey(view, values, &plan)))?;
        // A plan is not lost for want of memory to describe it.
        let survey = survey.unwrap_or_else(|_| {
            (self.framework.tracker.counters).bump(Counter::FailedAllocations);
            Survey::default()
        });
        if plan.wants_follow_up() {
            self.doorbell().ring(Subscriptions::RUNNABLE.0);
        }
        {
            let mut world = self.framework.world.lock();
            if !self.is_seated.load(Relaxed) {
                return Ok(());
            }
            world.apply(self.seat(), plan, survey);
        }
        if ward
            .call(Call::Reporting, || Ok(instance.publish(&self.plugin)))?
            .is_err()
        {
            (self.framework.tracker.counters).bump(Counter::FailedAllocations);
        }
        match view.cpus.is_empty() {
            true => (self.framework.tracker.counters).bump(Counter::SkippedDecisions),
            false => self.plugin.decisions.add(1, Relaxed),
        }
        Ok(())
    }
}
