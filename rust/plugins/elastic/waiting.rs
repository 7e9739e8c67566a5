// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Learns how the threads of a borrower wait for each other: how often, and whether they spin.

use corral_policy::{Application, Usage, View};

/// A borrower is judged over this much CPU time, which is at least ten samples of the tick.
const MIN_RUN_NS: u64 = 100_000_000;
/// Threads that are switched more often than this hand over by themselves.
const SHORT_TURN_NS: u64 = 1_000_000;
/// Threads that run for this long between two sleeps have long phases,
const LONG_PHASE_NS: u64 = 3_000_000;
/// and at this length they may not sleep at their barriers at all.
const SLEEPLESS_NS: u64 = 20_000_000;
/// Threads spin if that takes one part in this many of their CPU time.
const SPIN_DIVISOR: u64 = 8;
/// They are taken to go on spinning for this long after the last sign of it.
const SPIN_MEMORY_NS: u64 = 1_000_000_000;

/// The time that the threads of a team work between two barriers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phases {
    Short,
    Long,
}

/// What is known of one borrower.
#[derive(Clone, Copy, Default)]
pub(super) struct Waiting {
    /// `None` until it has run for long enough.
    pub(super) phases: Option<Phases>,
    /// Whether its threads run for many rotations between two sleeps.
    pub(super) is_sleepless: bool,
    spins_until_ns: u64,
    /// As of the last judgement.
    usage: Usage,
}

impl Waiting {
    pub(super) fn update(&mut self, view: &View, app: &Application, had_short_slice: bool) {
        let recent = app.usage.since(&self.usage);
        if recent.run_ns < MIN_RUN_NS {
            return;
        }
        // A short slice makes short turns, which then say nothing of the program.
        let keeps_cpus = had_short_slice || recent.mean_turn_ns() >= SHORT_TURN_NS;
        let awake_ns = recent.run_ns.checked_div(recent.sleeps);
        let awake_ns = awake_ns.unwrap_or(recent.run_ns);
        self.is_sleepless = keeps_cpus && awake_ns >= SLEEPLESS_NS;
        if self.is_sleepless && recent.spin_ns >= recent.run_ns / SPIN_DIVISOR {
            self.spins_until_ns = view.now_ns.saturating_add(SPIN_MEMORY_NS);
        }
        // One judgement covers only a phase or two, so it takes a clear change to end long ones.
        let was_long = self.phases == Some(Phases::Long);
        let long_ns = if was_long {
            LONG_PHASE_NS / 2
        } else {
            LONG_PHASE_NS
        };
        let is_long = keeps_cpus && awake_ns >= long_ns && !self.spins(view);
        self.phases = Some(if is_long { Phases::Long } else { Phases::Short });
        self.usage = app.usage;
    }

    /// Whether a thread that waits keeps its CPU from the one that it waits for.
    pub(super) fn spins(&self, view: &View) -> bool {
        view.now_ns < self.spins_until_ns
    }
}
