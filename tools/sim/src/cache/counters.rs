// SPDX-License-Identifier: GPL-2.0

//! The performance counters of one thread.

use super::{
    machine::{Behaviour, Machine},
    noise::Noise,
};
use crate::CYCLES_PER_NS;
use corral_policy::{CoreType, Length, PerfEvent, Sample, ThreadId, Window};
use std::mem;

/// Counts for one policy, in its window.
pub(super) struct ThreadCounters {
    thread: ThreadId,
    events: &'static [PerfEvent],
    pub(super) window: Window,
    counts: Counts,
    /// Since the policy's last decision.
    pub(super) finished: Vec<Sample>,
}

#[derive(Default)]
struct Counts {
    run_time_ns: f64,
    instructions: f64,
    references: f64,
    misses: f64,
}

impl ThreadCounters {
    pub(super) fn new(thread: ThreadId, events: &'static [PerfEvent], window: Window) -> Self {
        Self {
            thread,
            events,
            window,
            counts: Counts::default(),
            finished: Vec::new(),
        }
    }

    /// Another window discards the unfinished sample.
    pub(super) fn set_window(&mut self, window: Window) {
        if mem::replace(&mut self.window, window) != window {
            self.counts = Counts::default();
        }
    }

    /// Counts a tick of `ns`. Returns whether it finished a sample.
    pub(super) fn tick(&mut self, ns: u64, behaviour: &Behaviour, noise: &mut Noise) -> bool {
        let run_time_ns = ns as f64 * behaviour.cpu_share;
        let instructions = run_time_ns * CYCLES_PER_NS * behaviour.ipc;
        self.counts.run_time_ns += run_time_ns;
        self.counts.instructions += instructions;
        self.counts.references += instructions * behaviour.references_per_instruction;
        self.counts.misses += instructions * behaviour.misses_per_instruction;

        let is_over = match self.window.length {
            Length::Instructions(length) if self.events.contains(&PerfEvent::Instructions) => {
                self.counts.instructions >= length as f64
            }
            Length::Instructions(length) | Length::RunTimeNs(length) => {
                self.counts.run_time_ns >= length as f64
            }
        };
        if !is_over || self.events.is_empty() {
            return false;
        }

        let counts = mem::take(&mut self.counts);
        let occupancy_bytes = noise.blur(behaviour.occupied_ways * Machine::WAY_BYTES as f64);
        let mut count = |event: &PerfEvent| match event {
            PerfEvent::Cycles => Some(counts.run_time_ns * CYCLES_PER_NS),
            PerfEvent::Instructions => Some(noise.blur(counts.instructions)),
            PerfEvent::CacheReferences => Some(noise.blur(counts.references)),
            PerfEvent::CacheMisses => Some(noise.blur(counts.misses)),
            // A profile knows nothing else.
            _ => None,
        };
        self.finished.push(Sample {
            thread: self.thread,
            core_type: CoreType::Big,
            tag: self.window.tag,
            thread_class: None,
            run_time_ns: counts.run_time_ns as u64,
            occupancy_bytes: Some(occupancy_bytes as u64),
            events: self.events,
            counts: std::array::from_fn(|slot| Some(count(self.events.get(slot)?)?.round() as u64)),
        });
        true
    }
}
