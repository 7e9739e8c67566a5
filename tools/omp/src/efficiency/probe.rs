// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the inflation without counters: how much does the program waste on more than one core?
//!
//! The CPU time of a site's work is taken on all the process's cores, on one, and on all of them
//! again. The two outer windows cancel a trend in the work, and expose a change of phase.

#[cfg(test)]
mod tests;

use super::{reading::Reading, Inflation};
use std::time::Duration;

/// How often the progress of a window is checked.
const POLL_PERIOD: Duration = Duration::from_millis(10);
const MIN_WINDOW_NS: u64 = 40_000_000;
const MAX_WINDOW_NS: u64 = 250_000_000;
/// With more cores than this in use, the cap has not held.
const MAX_CAPPED_CORES: f64 = 1.5;
/// The outer windows may differ by this factor.
const MAX_DRIFT: f64 = 2.0;

/// The site of a running program that is probed.
pub(super) trait ProbeTarget {
    fn read(&self) -> Reading;
    /// Sleeps for `time`. Returns false if the probe cannot go on.
    fn wait(&mut self, time: Duration) -> bool;
    /// Asks for the process to be capped to one core, or lifts the cap.
    fn cap(&mut self, is_capped: bool);
    /// Whether that has been granted.
    fn is_capped(&self) -> bool;
    /// Whether the process has yet to get the cores that it has asked for, or to keep to them.
    fn is_changing(&self) -> bool;
}

pub(super) struct Outcome {
    pub(super) inflation: Option<Inflation>,
    /// For how long the program was held to one thread.
    pub(super) cost_ns: u64,
}

/// `min_steps` are those that a window needs on `threads` cores, and on one.
pub(super) fn run(target: &mut impl ProbeTarget, threads: u32, min_steps: [u64; 2]) -> Outcome {
    let [team_steps, alone_steps] = min_steps;
    let mut cost_ns = 0;
    let mut measure = || {
        // Steps that are too coarse show in this window, before the cap has cost anything.
        let before = window(target, team_steps)?;
        let since = target.read();
        target.cap(true);
        let alone = settle(target).and_then(|()| window(target, alone_steps));
        let was_capped = target.is_capped();
        target.cap(false);
        cost_ns = u64::from(was_capped) * (target.read() - since).wall_ns;
        let alone = alone.filter(|alone| alone.busy_cores() <= MAX_CAPPED_CORES)?;
        settle(target)?;
        let after = window(target, team_steps)?;

        // The plugin need not give back as many cores, so paces would not compare.
        let drift = before.cost() / after.cost();
        let factor = (before.cost() + after.cost()) / 2.0 / alone.cost();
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
        if !target.is_changing() {
            return Some(());
        }
    }
    None
}

fn window(target: &mut impl ProbeTarget, min_steps: u64) -> Option<Reading> {
    let since = target.read();
    while target.wait(POLL_PERIOD) {
        let so_far = target.read() - since;
        if so_far.wall_ns >= MIN_WINDOW_NS && so_far.steps >= min_steps {
            return Some(so_far);
        }
        if so_far.wall_ns >= MAX_WINDOW_NS {
            break;
        }
    }
    None
}
