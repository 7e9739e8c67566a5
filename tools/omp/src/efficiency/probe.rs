// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the inflation without counters: by how much does the program slow down on one thread?
//!
//! The pace of a site is taken with the whole team, with one thread, and with the whole team
//! again. The two outer windows cancel a trend in the work, and expose a change of phase.

#[cfg(test)]
mod tests;

use super::{reading::Reading, Inflation};
use std::time::Duration;

/// How often the progress of a window is checked.
const POLL_PERIOD: Duration = Duration::from_millis(10);
const MIN_WINDOW_NS: u64 = 40_000_000;
const MAX_WINDOW_NS: u64 = 250_000_000;
/// A window needs this many chunks from each thread, or as many regions.
const MIN_STEPS: u64 = 8;
/// With more cores than this in use, the cap has not held.
const MAX_CAPPED_CORES: f64 = 1.5;
/// The outer windows may differ by this factor.
const MAX_DRIFT: f64 = 2.0;

/// The site of a running program that is probed.
pub(super) trait ProbeTarget {
    fn read(&self) -> Reading;
    /// Sleeps for `time`. Returns false if the thread target has changed.
    fn wait(&mut self, time: Duration) -> bool;
    /// Caps the process to one thread, or lifts the cap.
    fn cap(&mut self, is_capped: bool);
    /// Whether threads are still finishing chunks that they took before the cap.
    fn is_oversubscribed(&self) -> bool;
}

pub(super) struct Outcome {
    pub(super) inflation: Option<Inflation>,
    /// For how long the program was held to one thread.
    pub(super) cost_ns: u64,
}

/// `streams` is how many steps are under way at a time, with `threads` threads.
pub(super) fn run(target: &mut impl ProbeTarget, threads: u32, streams: u32) -> Outcome {
    let mut cost_ns = 0;
    let mut measure = || {
        // Steps that are too coarse show in this window, before the cap has cost anything.
        let before = window(target, streams)?;
        let since = target.read();
        target.cap(true);
        let alone = settle(target).and_then(|()| window(target, 1));
        target.cap(false);
        cost_ns = (target.read() - since).wall_ns;
        let alone = alone.filter(|alone| alone.busy_cores() <= MAX_CAPPED_CORES)?;
        settle(target)?;
        let after = window(target, streams)?;

        let drift = before.pace() / after.pace();
        let speedup = (before.pace() + after.pace()) / 2.0 / alone.pace();
        let factor = before.combine(after, u64::saturating_add).busy_cores() / speedup;
        let is_steady = (1.0 / MAX_DRIFT..=MAX_DRIFT).contains(&drift);
        (is_steady && factor.is_finite()).then_some(Inflation { factor, threads })
    };
    let inflation = measure();
    Outcome { inflation, cost_ns }
}

/// Waits for the team to reach its size. Until then, the count of chunks handed out misleads.
fn settle(target: &mut impl ProbeTarget) -> Option<()> {
    let since = target.read();
    while target.wait(POLL_PERIOD) && (target.read() - since).wall_ns < MAX_WINDOW_NS {
        if !target.is_oversubscribed() {
            return Some(());
        }
    }
    None
}

fn window(target: &mut impl ProbeTarget, streams: u32) -> Option<Reading> {
    let since = target.read();
    while target.wait(POLL_PERIOD) {
        let so_far = target.read() - since;
        if so_far.wall_ns >= MIN_WINDOW_NS && so_far.steps >= MIN_STEPS * u64::from(streams) {
            return Some(so_far);
        }
        if so_far.wall_ns >= MAX_WINDOW_NS {
            break;
        }
    }
    None
}
