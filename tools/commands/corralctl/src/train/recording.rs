// SPDX-License-Identifier: GPL-2.0

//! One run of a program, as `corral_recorder` publishes it.

use anyhow::{Context, Result};
use corral_algorithms::speedup::COUNTING;
use corral_io::escape::quoted;
use corral_plugins::recorder::CORE_TYPES;
use corral_policy::{CoreType, PerfEvent, Sample, ThreadId};
use std::collections::BTreeSet;

pub(super) const MIN_WINDOWS: usize = 5;
/// Five and a half hours, and about 250 MB. The rest of a run is not recorded.
const MAX_WINDOWS: usize = 1_000_000;

/// A sample, and how far the run had come when it began.
pub(super) struct Window {
    number: u64,
    pub(super) start_instructions: u64,
    pub(super) start_ns: u64,
    pub(super) sample: Sample,
}

impl Window {
    fn parse(line: &str) -> Option<Self> {
        let words = Vec::from_iter(line.split(' '));
        let ([number, instructions, ns, thread, core_type, run_time_ns], counts) =
            words.split_first_chunk()?;
        let core_type = super::BOTH_TYPES[CORE_TYPES.iter().position(|name| name == core_type)?];
        let events = COUNTING.on(core_type);
        (counts.len() == events.len()).then_some(Self {
            number: number.parse().ok()?,
            start_instructions: instructions.parse().ok()?,
            start_ns: ns.parse().ok()?,
            sample: Sample {
                thread: ThreadId(thread.parse().ok()?),
                core_type,
                run_time_ns: run_time_ns.parse().ok()?,
                events,
                counts: std::array::from_fn(|index| counts.get(index)?.parse().ok()),
                ..Sample::default()
            },
        })
    }

    pub(super) fn instructions(&self) -> u64 {
        self.sample.count(PerfEvent::Instructions).unwrap_or(0)
    }

    pub(super) fn end_instructions(&self) -> u64 {
        self.start_instructions + self.instructions()
    }
}

pub(super) struct Recording {
    core_type: CoreType,
    /// In order. Those that were no longer published when it was read are missing.
    pub(super) windows: Vec<Window>,
}

impl Recording {
    pub(super) fn new(core_type: CoreType) -> Self {
        let windows = Vec::new();
        Self { core_type, windows }
    }

    /// Takes what is new in `text`, which has the newest window first.
    pub(super) fn add(&mut self, text: &str) -> Result<()> {
        for line in text.lines().rev() {
            let window = Window::parse(line).with_context(|| {
                let line = quoted(line);
                format!("corral_recorder is of another release: it says {line}")
            })?;
            let is_new = self.windows.last().map(|last| last.number) < Some(window.number);
            if is_new && self.windows.len() < MAX_WINDOWS {
                self.windows.push(window);
            }
        }
        Ok(())
    }

    /// Says why it cannot be paired with another.
    pub(super) fn check(&self) -> Result<(), String> {
        let (count, name) = (self.windows.len(), CORE_TYPES[self.core_type as usize]);
        let any = |is_wrong: &dyn Fn(&Window) -> bool| self.windows.iter().any(is_wrong);
        Err(if count < MIN_WINDOWS {
            format!(
                "it is too short: it ran for {count} windows of 20 ms on {name} cores, and needs \
                 {MIN_WINDOWS}"
            )
        } else if count == MAX_WINDOWS {
            format!("it is too long: the limit is {MAX_WINDOWS} windows of 20 ms")
        } else if any(&|window| window.sample.core_type != self.core_type) {
            format!("it did not stay on the {name} cores; its affinity and cpuset must allow both types")
        } else if any(&|window| window.sample.count(PerfEvent::Instructions).is_none()) {
            format!(
                "its instructions were not counted on {name} cores; is perf using the counters?"
            )
        } else if self.resumptions() > 1 + count / 10 {
            "it is multi-threaded, or runs processes side by side".into()
        } else {
            return Ok(());
        })
    }

    /// How many threads finished a window.
    pub(super) fn threads(&self) -> usize {
        BTreeSet::from_iter(self.windows.iter().map(|window| window.sample.thread)).len()
    }

    /// How often a thread went on after another. The steps of a script never do.
    fn resumptions(&self) -> usize {
        let is_same = |one: &Window, next: &Window| one.sample.thread == next.sample.thread;
        self.windows.chunk_by(is_same).count() - self.threads()
    }
}
