// SPDX-License-Identifier: GPL-2.0

//! Finds each window's speedup factor, from how long the other run took for the same instructions.

use super::recording::{Recording, Window, MIN_WINDOWS};
use corral_algorithms::speedup::Features;
use corral_policy::CoreType;
use std::ops::RangeInclusive;

/// Beyond these, one of the runs was held up by something else.
const FACTORS: RangeInclusive<f64> = 0.0625..=16.0;

/// What an estimator would see in one window, and what it should answer.
#[derive(Clone, Copy)]
pub(super) struct Example {
    pub(super) features: Features,
    pub(super) factor: f64,
}

/// The examples for each type of core, or why the runs do not match.
pub(super) fn pair(
    [big, small]: &[Recording; 2],
    tolerance_percent: u8,
) -> Result<[Vec<Example>; 2], String> {
    let total = |run: &Recording| run.windows.last().map_or(0, Window::end_instructions);
    // What a thread does after its last whole window is not counted.
    let unseen_in = |run: &Recording| {
        let longest = run.windows.iter().map(Window::instructions).max();
        longest.unwrap_or(0) * run.threads() as u64
    };
    let (on_big, on_small) = (total(big), total(small));
    let tolerated = on_big.max(on_small) as f64 * f64::from(tolerance_percent) / 100.0;
    let unseen = unseen_in(big).max(unseen_in(small));
    let gap = on_big.abs_diff(on_small).saturating_sub(unseen);
    if gap as f64 > tolerated {
        return Err(format!(
            "it does not do the same work each time: {on_big} instructions on big cores, and \
             {on_small} on small ones; see --tolerance"
        ));
    }

    let examples = [examples(big, small), examples(small, big)];
    if examples.iter().any(|paired| paired.len() < MIN_WINDOWS) {
        return Err(format!(
            "it is too short: fewer than {MIN_WINDOWS} windows could be paired"
        ));
    }
    Ok(examples)
}

fn examples(own: &Recording, other: &Recording) -> Vec<Example> {
    let edges = edges(other);
    let example = |window: &Window| {
        let own_ns = window.sample.run_time_ns as f64;
        let other_ns =
            ns_at(&edges, window.end_instructions())? - ns_at(&edges, window.start_instructions)?;
        let factor = match window.sample.core_type {
            CoreType::Big => other_ns / own_ns,
            CoreType::Small => own_ns / other_ns,
        };
        let features = Features::of(&window.sample);
        FACTORS
            .contains(&factor)
            .then_some(Example { features, factor })
    };
    own.windows.iter().filter_map(example).collect()
}

/// A run's instructions and CPU time at the edges of its windows.
fn edges(run: &Recording) -> Vec<(u64, u64)> {
    let mut edges = vec![(0, 0)];
    for window in &run.windows {
        let end_ns = window.start_ns + window.sample.run_time_ns;
        edges.push((window.start_instructions, window.start_ns));
        edges.push((window.end_instructions(), end_ns));
    }
    edges.dedup_by_key(|(instructions, _)| *instructions);
    edges
}

/// When a run had retired `instructions`, if it ever had, at an even speed between `edges`.
fn ns_at(edges: &[(u64, u64)], instructions: u64) -> Option<f64> {
    let after = edges.partition_point(|edge| edge.0 < instructions).max(1);
    let ((from, from_ns), (to, to_ns)) = (edges[after - 1], *edges.get(after)?);
    let part = (instructions - from) as f64 / (to - from) as f64;
    Some(from_ns as f64 + part * (to_ns - from_ns) as f64)
}
