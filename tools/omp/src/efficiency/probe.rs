// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the inflation without counters: by how much does the program slow down on one thread?
//!
//! The pace of a site is taken with the whole team, with one thread, and with the whole team
//! again. The two outer windows cancel a trend in the work, and expose a change of phase.

#[cfg(test)]
mod tests;

use super::{reading::Reading, Inflation};
use std::time::Duration;

/// How often a window is looked at.
const STEP: Duration = Duration::from_millis(10);
const SHORTEST_NS: u64 = 40_000_000;
const LONGEST_NS: u64 = 250_000_000;
/// A window needs this many chunks from each thread, or as many regions.
const MIN_STEPS: u64 = 8;
/// With more cores than this in use, the cap has not held.
const ONE_CORE: f64 = 1.5;
/// The outer windows may differ by this factor.
const MAX_DRIFT: f64 = 2.0;

/// A site of a running program.
pub(super) trait Subject {
    fn read(&self) -> Reading;
    /// Returns false if the thread target has changed.
    fn wait(&mut self, time: Duration) -> bool;
    /// Has one thread run, or all that the target allows.
    fn cap(&mut self, is_capped: bool);
    /// Whether threads are still finishing chunks that they took before the cap.
    fn is_crowded(&self) -> bool;
}

pub(super) struct Outcome {
    pub(super) inflation: Option<Inflation>,
    /// For how long the program was held to one thread.
    pub(super) cost_ns: u64,
}

/// `streams` is how many steps are under way at a time, with `threads` threads.
pub(super) fn run(subject: &mut impl Subject, threads: u32, streams: u32) -> Outcome {
    let mut cost_ns = 0;
    let mut measure = || {
        // If the steps are too coarse, that shows here and costs nothing.
        let before = window(subject, streams)?;
        let since = subject.read();
        subject.cap(true);
        let alone = settle(subject).and_then(|()| window(subject, 1));
        subject.cap(false);
        cost_ns = (subject.read() - since).wall_ns;
        let alone = alone.filter(|it| it.busy_cores() <= ONE_CORE)?;
        settle(subject)?;
        let after = window(subject, streams)?;

        let drift = before.pace() / after.pace();
        let speedup = (before.pace() + after.pace()) / 2.0 / alone.pace();
        let factor = (before + after).busy_cores() / speedup;
        let is_steady = (1.0 / MAX_DRIFT..=MAX_DRIFT).contains(&drift);
        (is_steady && factor.is_finite()).then_some(Inflation { factor, threads })
    };
    let inflation = measure();
    Outcome { inflation, cost_ns }
}

/// Chunks are counted when they are handed out, which misleads while threads come or go.
fn settle(subject: &mut impl Subject) -> Option<()> {
    let since = subject.read();
    while subject.wait(STEP) && (subject.read() - since).wall_ns < LONGEST_NS {
        if !subject.is_crowded() {
            return Some(());
        }
    }
    None
}

fn window(subject: &mut impl Subject, streams: u32) -> Option<Reading> {
    let since = subject.read();
    while subject.wait(STEP) {
        let so_far = subject.read() - since;
        if so_far.wall_ns >= SHORTEST_NS && so_far.steps >= MIN_STEPS * u64::from(streams) {
            return Some(so_far);
        }
        if so_far.wall_ns >= LONGEST_NS {
            break;
        }
    }
    None
}
