// SPDX-License-Identifier: GPL-2.0

//! One decision as the plugin sees it, and as tracers and the recorder see it too.

use super::{
    activation::Activation,
    plugin::Instance,
    recording::RecordStream,
    watchdog::{Call, PluginThread},
    TextSnapshot,
};
use crate::{time::now_ns, trace};
use corral_policy::{self as policy, Event, List, Plan, View};
use kernel::prelude::*;

/// The input of a decision.
pub(super) struct Input<'a> {
    pub(super) view: &'a View,
    pub(super) values: &'a [u64],
    pub(super) events: &'a [Event],
    /// The number of lost events.
    pub(super) dropped: u64,
}

/// A running instance, and what it has been told.
pub(super) struct PluginInstance<'a> {
    activation: &'a Activation,
    thread: &'a PluginThread,
    instance: &'a mut KBox<dyn Instance>,
    /// The version of each text file that it has taken.
    texts: List<TextSnapshot>,
    stream: RecordStream<'a>,
}

impl<'a> PluginInstance<'a> {
    pub(super) fn new(
        activation: &'a Activation,
        thread: &'a PluginThread,
        instance: &'a mut KBox<dyn Instance>,
    ) -> policy::Result<Self> {
        let plugin = &activation.plugin;
        Ok(Self {
            activation,
            thread,
            instance,
            texts: List::collect(plugin.files.iter().map(|_| TextSnapshot::default()))?,
            stream: RecordStream::new(&activation.recorder, plugin, &activation.recorded_as),
        })
    }

    pub(super) fn get(&self) -> &dyn Instance {
        &**self.instance
    }

    /// Replaces the instance if a recording needs that, and says whether it did. The plan stays in
    /// force, and so does the old instance if a new one refuses to start.
    #[inline(never)]
    pub(super) fn renew_for_recording(&mut self) -> bool {
        if !self.stream.wants_fresh_start() {
            return false;
        }
        let mut spare = None;
        let started = self.activation.start(self.thread, &mut spare);
        let is_renewed = started.is_ok();
        match started {
            Ok((fresh, view)) => {
                core::mem::swap(self.instance, fresh);
                self.texts.fill(TextSnapshot::default());
                self.stream.started(&view);
            }
            Err(_) if self.thread.is_abandoned() => {}
            Err(error) => self
                .stream
                .interrupt(format_args!("it cannot start afresh: {error}")),
        }
        // This fails only if the thread has been abandoned, which the caller looks for.
        let stop = || Ok(spare.take().map(drop));
        let _ = self.thread.call(Call::Stopping, stop);
        is_renewed
    }

    /// Passes on the text files that have changed.
    pub(super) fn offer_files(&mut self) -> policy::Result {
        let files = &self.activation.plugin.files;
        for ((file, text), taken) in files.iter().zip(self.texts.iter_mut()) {
            let latest = text.get();
            if latest.is(taken) {
                continue;
            }
            self.stream.file(file.name, latest.text());
            let offer = || self.instance.on_file(file.name, latest.text());
            let offered = self.thread.call(Call::Deciding, offer);
            if let Err(error @ policy::Error::OutOfMemory) = offered {
                self.stream.interrupt(format_args!("{error}"));
            }
            offered?;
            *taken = latest;
        }
        Ok(())
    }

    /// Returns a checked plan.
    pub(super) fn invoke(&mut self, input: &Input<'_>) -> policy::Result<Plan> {
        let (view, plugin) = (input.view, &self.activation.plugin);
        self.stream
            .question(input.values, input.dropped, input.events, view);

        let start_ns = now_ns();
        let work = || decide(&mut **self.instance, input);
        let plan = self.thread.call(Call::Deciding, work);
        let duration_ns = now_ns() - start_ns;
        let plan = plan.and_then(|mut plan| plan.check(view, plugin.owns).map(|()| plan));

        trace::decision(plugin.name, duration_ns, view, input.events, &plan);
        if !self.thread.is_abandoned() {
            self.stream.answer(duration_ns, &plan);
        }
        plan
    }
}

fn decide(instance: &mut dyn Instance, input: &Input<'_>) -> policy::Result<Plan> {
    if input.dropped > 0 {
        instance.on_events_dropped(input.dropped);
    }
    // An error does not cost the plugin the later events.
    let heard = input.events.iter().map(|event| instance.on_event(event));
    heard.fold(Ok(()), Result::and)?;

    let mut plan = Plan::default();
    // With every CPU of `cpus` offline there is nothing to hand out, which is no plugin's fault.
    if !input.view.cpus.is_empty() {
        instance.decide(input.view, input.values, &mut plan)?;
    }
    Ok(plan)
}
