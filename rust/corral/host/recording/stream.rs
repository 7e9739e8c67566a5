// SPDX-License-Identifier: GPL-2.0

//! What one plugin's thread contributes to a recording.
//!
//! A policy's state cannot be saved, so a replay is exact only from the start of an instance.
//! Whenever a recording begins or something is missing from it, the plugin starts afresh.

use super::Recorder;
use crate::{
    host::{Plugin, TextSnapshot},
    tasks::{COUNTING, OWNS_MEMORY},
};
use core::{fmt, mem};
use corral_policy::{
    self as policy,
    recording::{Entry, Outcome},
    Event, List, Plan, Subscriptions, View,
};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Nobody records, or this plugin's views do not fit in a record.
    Off,
    /// A recording has begun, and has nothing of this plugin yet.
    Due,
    Following,
    InGap,
}

pub(crate) struct RecordStream<'a> {
    recorder: &'a Recorder,
    plugin: &'a Plugin,
    /// The run that is being followed, or 0. Whoever stops the plugin reads it.
    run: &'a Atomic<u64>,
    /// The recording that `state` is about.
    recording: u64,
    state: State,
    /// The decisions that were made in the gap.
    missed: u64,
    /// The parameters as they were last written.
    values: List<u64>,
}

impl Recorder {
    /// Notes that the plugin of `run` has stopped, from any thread.
    pub(crate) fn stopped(&self, run: u64, reason: fmt::Arguments<'_>) {
        if self.is_recording(run) {
            // A recording replays as well without it.
            let _ = with_text(reason, |reason| self.write(run, &Entry::Stop { reason }));
        }
    }
}

fn with_text(text: fmt::Arguments<'_>, work: impl FnOnce(&str) -> Result) -> Result {
    let snapshot = TextSnapshot::new(&|out| out.write_fmt(text))?;
    work(snapshot.text().unwrap_or_default())
}

impl<'a> RecordStream<'a> {
    pub(crate) fn new(recorder: &'a Recorder, plugin: &'a Plugin, run: &'a Atomic<u64>) -> Self {
        Self {
            recorder,
            plugin,
            run,
            recording: 0,
            state: State::Off,
            missed: 0,
            values: List::new(),
        }
    }

    /// Call this before each decision. It is the one place where the buffer's limit applies, so
    /// that a decision of any size is recorded whole or not at all.
    pub(crate) fn wants_fresh_start(&mut self) -> bool {
        let recording = self.recorder.current.load(Relaxed);
        if mem::replace(&mut self.recording, recording) != recording {
            (self.state, self.missed) = (State::Due, 0);
        }
        match self.state {
            _ if recording == 0 => self.state = State::Off,
            State::Due | State::Following if self.recorder.is_above(100) => {
                self.interrupt(format_args!("the reader fell behind; see record_buffer_kb"))
            }
            State::Due => return true,
            State::InGap => return !self.recorder.is_above(50),
            State::Off | State::Following => {}
        }
        false
    }

    /// Begins a run, whose instance has accepted `view`.
    pub(crate) fn started(&mut self, view: &View) {
        self.run.store(self.recorder.take_number(), Relaxed);
        self.state = State::Following;
        self.values.clear();
        let implied = COUNTING.and(OWNS_MEMORY);
        self.write(&Entry::Start {
            plugin: self.plugin.name,
            subscriptions: Subscriptions(self.plugin.subscriptions.0 & !implied.0),
            counting: self.plugin.counting,
            missed: self.missed,
            view,
        });
        if self.state == State::Following {
            self.missed = 0;
        }
    }

    /// Marks a gap, which lasts until the next start.
    pub(crate) fn interrupt(&mut self, reason: fmt::Arguments<'_>) {
        let run = self.run.xchg(0, Relaxed);
        let run = match self.state {
            State::Off | State::InGap => return,
            State::Following => Some(run),
            // Plugins may come and go for good while nobody reads.
            State::Due => (!self.recorder.is_above(200)).then(|| self.recorder.take_number()),
        };
        self.state = State::InGap;
        if let Some(run) = run {
            let plugin = self.plugin.name;
            let write = |reason: &str| self.recorder.write(run, &Entry::Gap { plugin, reason });
            // If this fails too, the next start still says what was missed.
            let _ = with_text(reason, write);
        }
    }

    pub(crate) fn file(&mut self, name: &str, text: Option<&str>) {
        self.write(&Entry::File { name, text });
    }

    pub(crate) fn question(&mut self, values: &[u64], dropped: u64, events: &[Event], view: &View) {
        self.attempt(|this| {
            this.write_settings(values)?;
            let events = &List::collect(events.iter().copied())?;
            this.try_write(&Entry::Question {
                dropped,
                events,
                view,
            })
        });
    }

    pub(crate) fn answer(&mut self, duration_ns: u64, plan: &policy::Result<Plan>) {
        self.attempt(|this| {
            let write = |outcome: Outcome<&str, &Plan>| {
                this.try_write(&Entry::Answer {
                    duration_ns,
                    outcome,
                })
            };
            match plan {
                Ok(plan) => write(Outcome::Planned(plan)),
                Err(policy::Error::OutOfMemory) => write(Outcome::OutOfMemory).and(Err(ENOMEM)),
                Err(error) => {
                    with_text(format_args!("{error}"), |text| write(Outcome::Failed(text)))
                }
            }
        });
        self.missed += u64::from(self.state == State::InGap);
    }

    fn write_settings(&mut self, values: &[u64]) -> Result {
        let fields = self.plugin.parameters.iter().skip(1);
        for (index, ((field, _), &value)) in fields.zip(values).enumerate() {
            if self.values.get(index) != Some(&value) {
                let text = TextSnapshot::new(&|out| field.kind.write(value, out))?;
                let (name, value) = (field.name, text.text().unwrap_or_default());
                self.try_write(&Entry::Setting { name, value })?;
            }
        }
        self.values = List::collect(values.iter().copied())?;
        Ok(())
    }

    fn write(&mut self, entry: &Entry<'_>) {
        self.attempt(|this| this.try_write(entry));
    }

    fn try_write(&self, entry: &Entry<'_>) -> Result {
        self.recorder.write(self.run.load(Relaxed), entry)
    }

    /// Lets `work` write, if the plugin is being followed. A failure makes a gap.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result) {
        if self.state != State::Following {
            return;
        }
        match work(self) {
            Ok(()) => {}
            Err(error) if error == EFBIG => {
                self.interrupt(format_args!("a record would be longer than 16 MiB"));
                // Trying again would restart the plugin at every decision.
                self.state = State::Off;
            }
            Err(_) => self.interrupt(format_args!("{}", policy::Error::OutOfMemory)),
        }
    }
}
