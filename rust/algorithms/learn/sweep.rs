// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sampling mode: one application alone in a partition that shrinks in steps.
//!
//! A program keeps the lines outside its mask until others replace them. The others have just been
//! squeezed when the partition shrinks, so they do that soon.

use super::{counts::Counts, estimate::Estimate, Settings, SHORT};
use core::iter;
use corral_policy::{ApplicationId, Cache, Fixed, Sample, Thread, WayMask, Window};

/// A size that has been seen for this much CPU time needs no step.
const KNOWN_NS: u64 = 20_000_000;
/// More cache is of no use if it saves less than this part of the misses,
const NEGLIGIBLE_PART: Fixed = Fixed::ratio(1, 20);
/// or fewer than this many for 1,000 instructions.
const NEGLIGIBLE_MISSES: Fixed = Fixed::ratio(1, 5);
/// A step waits for a phase with this part of the subject's usual references,
const TYPICAL_REFERENCES: Fixed = Fixed::ratio(2, 3);
/// but at most for this much of its CPU time,
const QUIET_NS: u64 = 30_000_000;
/// and this much for its occupancy to settle.
const UNSTEADY_NS: u64 = 100_000_000;
/// How long to wait for a sample from a thread that sleeps,
const ASLEEP_TIMEOUT_NS: u64 = 100_000_000;
/// and from one that is runnable.
const RUNNABLE_TIMEOUT_NS: u64 = 1_000_000_000;

pub(super) enum Progress {
    Going,
    Done,
    /// The subject has blocked, exited or left the cache.
    Lost,
}

pub(super) struct Sweep {
    pub(super) app: ApplicationId,
    /// The size of the sampling partition.
    ways: u32,
    step: Step,
    last_sample_ns: u64,
}

/// What the subject has done at one size.
#[derive(Default)]
struct Step {
    run_time_ns: u64,
    steady: Counts,
    steady_windows: u32,
    /// The ways that it held in the last of those.
    held: Option<Fixed>,
}

impl Sweep {
    /// It starts with all ways but one. A cache that cannot be divided has one step with all.
    pub(super) fn new(app: ApplicationId, cache: &Cache, now_ns: u64) -> Self {
        let is_divisible = cache.ways >= 2 && cache.classes >= 2;
        Self {
            app,
            ways: cache.ways.saturating_sub(is_divisible.into()),
            step: Step::default(),
            last_sample_ns: now_ns,
        }
    }

    /// The subject's window. Its tag is the size, which no other window has.
    pub(super) fn window(&self) -> Window {
        Window {
            tag: self.ways,
            ..SHORT
        }
    }

    /// The size of the partition in which `app` took `sample`, if it is the subject.
    pub(super) fn size_of(&self, app: ApplicationId, sample: &Sample) -> Option<Fixed> {
        (app == self.app && sample.tag == self.ways).then_some(Fixed::whole(self.ways))
    }

    /// The mask of `app` during this step.
    pub(super) fn mask(&self, app: ApplicationId, cache: &Cache) -> WayMask {
        if self.ways >= cache.ways {
            cache.all_ways()
        } else if app == self.app {
            cache.span(0, self.ways)
        } else {
            cache.span(self.ways, cache.ways.saturating_sub(self.ways))
        }
    }

    /// Takes in a sample of any `app` on the cache, with the size that it shows, if any.
    pub(super) fn add(
        &mut self,
        now_ns: u64,
        app: ApplicationId,
        sample: &Sample,
        counts: Counts,
        held: Option<Fixed>,
    ) {
        if self.size_of(app, sample).is_none() {
            return;
        }
        let step = &mut self.step;
        self.last_sample_ns = now_ns;
        step.run_time_ns = step.run_time_ns.saturating_add(counts.run_time_ns);
        if held.is_some() {
            (step.steady, step.held) = (step.steady.and(counts), held);
            step.steady_windows = step.steady_windows.saturating_add(1);
        }
    }

    /// Goes on to the next size if it is time. `thread` is the subject's reference thread, and
    /// `known` what it has shown so far, also beside other subjects.
    pub(super) fn advance(
        &mut self,
        now_ns: u64,
        cache: &Cache,
        thread: &Thread,
        known: &Estimate,
        settings: &Settings,
    ) -> Progress {
        if !self.step.is_over(&known.usual, settings) {
            let timeout_ns = if thread.runnable {
                RUNNABLE_TIMEOUT_NS
            } else {
                ASLEEP_TIMEOUT_NS
            };
            let is_lost = now_ns.saturating_sub(self.last_sample_ns) >= timeout_ns;
            return if is_lost {
                Progress::Lost
            } else {
                Progress::Going
            };
        }
        let seen_at = |ways| {
            let seen = known.miss_ratios.seen_at(ways);
            (seen.run_time_ns >= KNOWN_NS && is_typical(&seen, &known.usual)).then_some(seen)
        };
        let is_flat = seen_at(1).is_some_and(|one_way| self.step.is_no_better_than(one_way));
        if is_flat || self.ways >= cache.ways {
            return Progress::Done;
        }

        let is_needed = |&ways: &u32| {
            seen_at(ways).is_none() && self.step.held.is_none_or(|held| held > Fixed::whole(ways))
        };
        // Each size is about two thirds of the last.
        let smaller =
            |&ways: &u32| (ways > 1).then(|| ways.saturating_mul(2).saturating_add(1) / 3);
        match iter::successors(smaller(&self.ways), smaller).find(is_needed) {
            Some(ways) => {
                (self.ways, self.step) = (ways, Step::default());
                Progress::Going
            }
            None => Progress::Done,
        }
    }
}

impl Step {
    fn is_over(&self, usual: &Counts, settings: &Settings) -> bool {
        let is_typical = is_typical(&self.steady, usual);
        let has_windows = self.steady_windows >= settings.sampling_windows;
        let unsteady_ns = self.run_time_ns.saturating_sub(self.steady.run_time_ns);
        (has_windows && (is_typical || self.run_time_ns >= QUIET_NS)) || unsteady_ns >= UNSTEADY_NS
    }

    /// Whether the subject has missed about as much as with `one_way`, so no size between can matter.
    fn is_no_better_than(&self, one_way: Counts) -> bool {
        if self.steady_windows == 0 {
            return false;
        }
        let gain = one_way.miss_ratio() - self.steady.miss_ratio();
        gain < one_way.miss_ratio() * NEGLIGIBLE_PART
            || gain * one_way.references_per_kiloinstruction() < NEGLIGIBLE_MISSES
    }
}

fn is_typical(counts: &Counts, usual: &Counts) -> bool {
    counts.references_per_kiloinstruction()
        >= usual.references_per_kiloinstruction() * TYPICAL_REFERENCES
}
