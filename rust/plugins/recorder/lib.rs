// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's half of `corralctl train`: keeps one application on one type of core, and
//! publishes the samples that an estimator would get.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

use core::fmt;
use corral_algorithms::{core_assignment::Tier, speedup};
use corral_policy::{prelude::*, ApplicationId, ThreadId};

/// The name of each [`corral_policy::CoreType`].
pub const CORE_TYPES: [&str; 2] = ["big", "small"];
/// More than fit in the file.
const MAX_ENTRIES: usize = 128;

corral_policy::parameters! {
    /// The settings of [`Recorder`]. A change starts a new recording.
    pub struct Parameters {
        /// The id of the application to record; 0 is none.
        application: u64 = 0, number(0, u64::MAX);
        /// Where it runs.
        core_type: usize = 0, choice(&CORE_TYPES);
    }
}

/// The policy of `corral_recorder`.
#[derive(Default)]
pub struct Recorder {
    subject: (u64, usize),
    tag: u32,
    /// The youngest thread when the recording began. It and older ones are left out.
    newest_excluded: Option<ThreadId>,
    next: Position,
    /// The newest first, since it is the end of a text that is cut.
    entries: List<Entry>,
}

/// How much had been recorded before a window. With it, a reader that missed some can go on.
#[derive(Clone, Copy, Default)]
struct Position {
    windows: u64,
    instructions: u64,
    run_time_ns: u64,
}

struct Entry(Position, Sample);

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(at, sample) = self;
        let core_type = CORE_TYPES.get(sample.core_type as usize).unwrap_or(&"");
        write!(f, "{} {} {}", at.windows, at.instructions, at.run_time_ns)?;
        write!(f, " {} {core_type} {}", sample.thread.0, sample.run_time_ns)?;
        (sample.counts.iter().take(sample.events.len())).try_for_each(|count| match count {
            Some(count) => write!(f, " {count}"),
            None => f.write_str(" -"),
        })
    }
}

impl Recorder {
    /// Counts `sample`, and keeps it unless so many `later` ones will push it out.
    fn add(&mut self, sample: &Sample, later: usize) -> Result {
        let at = self.next;
        let instructions = sample.count(PerfEvent::Instructions).unwrap_or(0);
        self.next = Position {
            windows: at.windows.saturating_add(1),
            instructions: at.instructions.saturating_add(instructions),
            run_time_ns: at.run_time_ns.saturating_add(sample.run_time_ns),
        };
        if later >= MAX_ENTRIES {
            return Ok(());
        }
        if self.entries.len() == MAX_ENTRIES {
            self.entries.pop();
        }
        self.entries.insert(0, Entry(at, *sample))
    }
}

/// The big CPUs and the small ones, without any that are slower still.
fn cpus_by_type(view: &View) -> Result<[CpuSet; 2]> {
    let small = (Tier::Small.cpus(view).non_empty()).or(Tier::Slow.cpus(view).non_empty());
    let both = Tier::Big.cpus(view).non_empty().zip(small);
    both.map(Into::into).ok_or(Error::Other(
        "it needs big and small cores, but there is one type; see `big_cpus` and `cpus`",
    ))
}

impl Policy for Recorder {
    type Parameters = Parameters;

    const NEEDS: Facilities = Facilities::COUNTERS;
    const COUNTING: Counting = speedup::COUNTING;
    const PERIOD_MS: u32 = 50;
    const REPORTS: &'static [Report<Self>] = &[("windows", |this, out| {
        (this.entries.iter()).try_for_each(|entry| writeln!(out, "{entry}"))
    })];

    fn start(&mut self, view: &View) -> Result {
        cpus_by_type(view).map(drop)
    }

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        let subject = (parameters.application, parameters.core_type);
        if core::mem::replace(&mut self.subject, subject) != subject {
            self.tag = self.tag.wrapping_add(1);
            // This visits the sleepers, but only once for each recording.
            self.newest_excluded = view.threads().map(|thread| thread.id).max();
            self.next = Position::default();
            self.entries.clear();
        }
        let Some(app) = view.application(ApplicationId(parameters.application)) else {
            return Ok(());
        };

        let [big, small] = cpus_by_type(view)?;
        plan.confine(
            app.id,
            if parameters.core_type == 0 {
                big
            } else {
                small
            },
        )?;
        let mut window = Self::COUNTING.window;
        window.tag = self.tag;
        plan.set_window(app.id, window)?;
        budget.spend(app.samples.len())?;
        let is_wanted =
            |sample: &&Sample| sample.tag == self.tag && Some(sample.thread) > self.newest_excluded;
        let samples = List::collect(app.samples.iter().filter(is_wanted))?;
        for (sample, later) in samples.iter().zip((0..samples.len()).rev()) {
            self.add(sample, later)?;
        }
        Ok(())
    }
}
