// SPDX-License-Identifier: GPL-2.0

//! Which of a thread's time slices on a CPU are worth two readings of the counters.
//!
//! Each counted slice puts a thread [`PRICE_NS`] of run time in debt. So one with longer time
//! slices is counted exactly, one with shorter time slices is sampled, and the readings cost a
//! bounded part of the CPU time however many threads switch however often. A tick starts a delta
//! for free.
//!
//! The time slices are drawn at random, with a chance that falls slowly with the debt. Taking the
//! first one that is affordable would mostly take the one after a long slice, and never the long
//! one.

use crate::time::tick_ns;
use kernel::sync::atomic::Atomic;
use kernel_ext::inline::Once;

const PRICE_NS: u64 = 1_000_000;
/// Up to this debt every slice is counted, so that a burst of short time slices among long ones is
/// too.
const CREDIT_NS: u64 = 16 * PRICE_NS;
/// Each further debt of this much halves the chance.
const HALVING_NS: u64 = 1 << 23;
/// A longer gap between counted time slices was spent on a CPU without counters, or before there
/// were any.
const MAX_GAP_NS: u64 = CREDIT_NS + tick_ns();

/// Whether to count a slice of a thread that is out of debt at `due_ns`. The low bits of its
/// `run_time_ns` are the source of chance.
#[inline]
fn draw(due_ns: u64, run_time_ns: u64) -> bool {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let random = run_time_ns.wrapping_mul(GOLDEN_RATIO);
    let random = (random ^ random >> 32).wrapping_mul(GOLDEN_RATIO);
    // Negative within the credit. Rounded at random too, so that the chance has no steps.
    let excess_ns = due_ns.wrapping_sub(run_time_ns).wrapping_sub(CREDIT_NS);
    let halvings = excess_ns.wrapping_add(random % HALVING_NS) as i64 >> HALVING_NS.ilog2();
    i64::from((random | 1).leading_zeros()) >= halvings
}

/// Only the CPU that runs the thread uses this, with interrupts off. The run-queue locks order
/// one such CPU after another.
pub(crate) struct SampleThrottle {
    /// The run time at which it is out of debt.
    due_ns: Atomic<u64>,
    /// The run time that its deltas account for.
    covered_ns: Atomic<u64>,
    is_counted: Atomic<bool>,
    has_gap: Atomic<bool>,
}

impl SampleThrottle {
    pub(crate) fn new() -> Self {
        Self {
            due_ns: Atomic::new(0),
            covered_ns: Atomic::new(0),
            is_counted: Atomic::new(false),
            has_gap: Atomic::new(false),
        }
    }

    /// The thread gets a CPU, having run for `run_time_ns`. Says whether this slice is skipped, and
    /// if so, notes that. The answer is the same however often it is asked.
    #[inline]
    pub(crate) fn skips_slice(&self, run_time_ns: u64) -> bool {
        let skips = !draw(self.due_ns.read_once(), run_time_ns);
        if skips {
            self.has_gap.write_once(true);
        }
        skips
    }

    /// The same, but says whether to count the slice, and if so, charges for that.
    pub(crate) fn begin_slice(&self, run_time_ns: u64) -> bool {
        if self.skips_slice(run_time_ns) {
            return false;
        }
        let due_ns = self.due_ns.read_once().max(run_time_ns);
        self.due_ns.write_once(due_ns.saturating_add(PRICE_NS));
        self.count_the_rest();
        true
    }

    /// The rest of its slice is counted.
    pub(crate) fn count_the_rest(&self) {
        self.is_counted.write_once(true);
    }

    #[inline]
    pub(crate) fn is_counted(&self) -> bool {
        self.is_counted.read_once()
    }

    /// The thread leaves its CPU. Says whether it was being counted.
    #[inline]
    pub(crate) fn end_slice(&self) -> bool {
        let was_counted = self.is_counted();
        self.is_counted.write_once(false);
        was_counted
    }

    /// Accounts for a delta of `delta_ns`, and returns the run time that it stands for.
    ///
    /// The scheduler's `run_time_ns` is up to date only at the end of a slice, so a delta that ends
    /// in a tick has none, and leaves a gap before it to a later one.
    pub(crate) fn cover(&self, delta_ns: u64, run_time_ns: Option<u64>) -> u64 {
        let covered_ns = self.covered_ns.read_once().saturating_add(delta_ns);
        self.covered_ns
            .write_once(run_time_ns.unwrap_or(covered_ns));
        let Some(run_time_ns) = run_time_ns.filter(|_| self.has_gap.read_once()) else {
            return delta_ns;
        };
        self.has_gap.write_once(false);
        delta_ns.saturating_add(run_time_ns.saturating_sub(covered_ns).min(MAX_GAP_NS))
    }
}
