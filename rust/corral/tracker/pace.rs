// SPDX-License-Identifier: GPL-2.0

//! Which of a thread's turns on a CPU are worth two readings of the counters.
//!
//! A thread earns one metered turn with each [`PRICE_NS`] that it runs. So one with longer turns is
//! metered exactly, one with shorter turns is sampled, and the readings cost a bounded part of the
//! CPU time however many threads switch however often. A tick starts the meter for free, which
//! catches a long turn among short ones.

use super::tick_ns;
use kernel::sync::atomic::Atomic;
use kernel_ext::inline::Once;

const PRICE_NS: u64 = 1_000_000;
/// What a thread can save up, so that a burst of short turns among long ones is metered too.
const SAVINGS_NS: u64 = 16 * PRICE_NS;
/// A thread runs no longer than this between two metered turns, on CPUs that have meters.
const LONGEST_GAP_NS: u64 = PRICE_NS + tick_ns();

/// Only the CPU that runs the thread uses this, with interrupts off. The run-queue locks order
/// one such CPU after another.
pub(super) struct Pace {
    /// The run time from which it can afford a turn.
    due_ns: Atomic<u64>,
    /// The run time that its laps account for.
    covered_ns: Atomic<u64>,
    is_metered: Atomic<bool>,
    has_gap: Atomic<bool>,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            due_ns: Atomic::new(0),
            covered_ns: Atomic::new(0),
            is_metered: Atomic::new(false),
            has_gap: Atomic::new(false),
        }
    }

    /// The thread gets a CPU, having run for `run_time_ns`. Says whether to meter this turn.
    #[inline]
    pub(super) fn begin_turn(&self, run_time_ns: u64) -> bool {
        let due_ns = self.due_ns.read_once();
        if run_time_ns.saturating_add(SAVINGS_NS) < due_ns {
            self.has_gap.write_once(true);
            return false;
        }
        (self.due_ns).write_once(due_ns.max(run_time_ns).saturating_add(PRICE_NS));
        self.meter_the_rest();
        true
    }

    /// The rest of its turn is metered.
    pub(super) fn meter_the_rest(&self) {
        self.is_metered.write_once(true);
    }

    /// The thread leaves its CPU. Says whether it was being metered.
    #[inline]
    pub(super) fn end_turn(&self) -> bool {
        let was_metered = self.is_metered.read_once();
        self.is_metered.write_once(false);
        was_metered
    }

    /// Accounts for a lap of `lap_ns`, and returns the run time that it stands for.
    ///
    /// The scheduler's `run_time_ns` is up to date only at the end of a turn, so a lap that ends
    /// in a tick has none, and leaves a gap before it to a later one.
    pub(super) fn cover(&self, lap_ns: u64, run_time_ns: Option<u64>) -> u64 {
        let covered_ns = self.covered_ns.read_once().saturating_add(lap_ns);
        self.covered_ns
            .write_once(run_time_ns.unwrap_or(covered_ns));
        let Some(run_time_ns) = run_time_ns.filter(|_| self.has_gap.read_once()) else {
            return lap_ns;
        };
        self.has_gap.write_once(false);
        lap_ns.saturating_add(run_time_ns.saturating_sub(covered_ns).min(LONGEST_GAP_NS))
    }
}
