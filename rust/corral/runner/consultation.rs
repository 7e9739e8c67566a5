// SPDX-License-Identifier: GPL-2.0

//! One decision as the plugin sees it, and as tracers and the recorder see it too.

use super::Run;
use crate::{
    plugin::{Edition, Instance},
    recording::Track,
    trace,
    tracker::{now_ns, Backlog},
    watchdog::{Call, Ward},
};
use corral_policy::{self as policy, List, Plan, View};
use kernel::prelude::*;

/// The input of a decision.
pub(super) struct Question<'a> {
    pub(super) view: &'a View,
    pub(super) values: &'a [u64],
    pub(super) backlog: &'a Backlog,
    /// The number of lost events.
    pub(super) dropped: u64,
}

/// A running instance, and what it has been told.
pub(super) struct Consultant<'a> {
    run: &'a Run,
    ward: &'a Ward,
    instance: &'a mut KBox<dyn Instance>,
    /// The edition of each text file that it has taken.
    editions: List<Edition>,
    track: Track<'a>,
}

impl<'a> Consultant<'a> {
    pub(super) fn new(
        run: &'a Run,
        ward: &'a Ward,
        instance: &'a mut KBox<dyn Instance>,
    ) -> policy::Result<Self> {
        Ok(Self {
            run,
            ward,
            instance,
            editions: List::collect(run.plugin.files.iter().map(|_| Edition::default()))?,
            track: Track::new(&run.framework.recorder, &run.plugin, &run.recorded_as),
        })
    }

    pub(super) fn instance(&self) -> &dyn Instance {
        &**self.instance
    }

    /// Replaces the instance if a recording needs that, and says whether it did. The plan stays in
    /// force, and so does the old instance if a new one refuses to start.
    #[inline(never)]
    pub(super) fn renew_for_recording(&mut self) -> bool {
        if !self.track.wants_fresh_start() {
            return false;
        }
        let (mut view, mut spare) = (View::default(), None);
        let started = self.run.start(self.ward, &mut view, &mut spare);
        let is_renewed = started.is_ok();
        match started {
            Ok(fresh) => {
                core::mem::swap(self.instance, fresh);
                self.editions.fill(Edition::default());
                self.track.started(&view);
            }
            Err(_) if self.ward.is_abandoned() => {}
            Err(error) => (self.track).interrupt(format_args!("it cannot start afresh: {error}")),
        }
        // This fails only if the thread has been abandoned, which the caller looks for.
        let _ = (self.ward).call(Call::Stopping, || Ok(spare.take().map(drop)));
        is_renewed
    }

    /// Passes on the text files that have changed.
    pub(super) fn offer_files(&mut self) -> policy::Result {
        for ((file, text), taken) in self.run.plugin.files.iter().zip(self.editions.iter_mut()) {
            let latest = text.get();
            if latest.is(taken) {
                continue;
            }
            self.track.file(file.name, latest.text());
            let offer = || self.instance.on_file(file.name, latest.text());
            self.ward
                .call(Call::Deciding, offer)
                .inspect_err(|&error| {
                    if error == policy::Error::OutOfMemory {
                        self.track.interrupt(format_args!("{error}"));
                    }
                })?;
            *taken = latest;
        }
        Ok(())
    }

    /// Returns a checked plan.
    pub(super) fn ask(&mut self, question: &Question<'_>) -> policy::Result<Plan> {
        let (view, plugin) = (question.view, &self.run.plugin);
        let events = || question.backlog.due();
        (self.track).question(question.values, question.dropped, events(), view);

        let start_ns = now_ns();
        let plan = (self.ward).call(Call::Deciding, || decide(&mut **self.instance, question));
        let duration_ns = now_ns() - start_ns;
        let plan = plan.and_then(|mut plan| plan.check(view, plugin.owns).map(|()| plan));

        trace::decision(plugin.name, duration_ns, view, events(), &plan);
        if !self.ward.is_abandoned() {
            self.track.answer(duration_ns, &plan);
        }
        plan
    }
}

fn decide(instance: &mut dyn Instance, question: &Question<'_>) -> policy::Result<Plan> {
    if question.dropped > 0 {
        instance.on_events_dropped(question.dropped);
    }
    // An error does not cost the plugin the later events.
    let heard = question.backlog.due().map(|event| instance.on_event(event));
    heard.fold(Ok(()), Result::and)?;

    let mut plan = Plan::default();
    // With every CPU of `cpus` offline there is nothing to hand out, which is no plugin's fault.
    if !question.view.cpus.is_empty() {
        instance.decide(question.view, question.values, &mut plan)?;
    }
    Ok(plan)
}
