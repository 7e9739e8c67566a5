// SPDX-License-Identifier: GPL-2.0

//! The timed runs of one nest, reduced to a typical one for each size of input.
//!
//! So a run that another program has disturbed does not count, many small runs do not outweigh the
//! few large ones, and the memory does not grow with the log.

use std::collections::BTreeMap;

/// Runs have the same size if their footprints and their iterations are in the same such step.
const STEPS_PER_DOUBLING: f64 = 8.0;
/// A random choice of this many runs is kept for each size.
const MAX_KEPT: usize = 15;

pub(super) struct Run {
    pub(super) footprint_bytes: f64,
    /// For each loop.
    pub(super) iterations: Vec<f64>,
    pub(super) ns: f64,
}

impl Run {
    /// Those of all loops together, and at least 1.
    pub(super) fn all_iterations(&self) -> f64 {
        self.iterations.iter().sum::<f64>().max(1.0)
    }

    pub(super) fn iteration_ns(&self) -> f64 {
        self.ns / self.all_iterations()
    }
}

#[derive(Default)]
struct Size {
    seen: usize,
    kept: Vec<Run>,
}

#[derive(Default)]
pub(super) struct Runs(BTreeMap<[u32; 2], Size>);

impl Runs {
    pub(super) fn add(&mut self, run: Run) {
        let step = |amount: f64| (amount.log2() * STEPS_PER_DOUBLING) as u32;
        let key = [run.footprint_bytes, run.all_iterations()].map(step);
        let size = self.0.entry(key).or_default();
        size.seen += 1;
        if size.kept.len() < MAX_KEPT {
            return size.kept.push(run);
        }
        // Reservoir sampling, seeded so that the same log gives the same model.
        let place = fastrand::Rng::with_seed(size.seen as u64).usize(..size.seen);
        if let Some(kept) = size.kept.get_mut(place) {
            *kept = run;
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.values().map(|size| size.seen).sum()
    }

    /// For each size, the run with the median time for an iteration.
    pub(super) fn typical(&self) -> Vec<&Run> {
        let sizes = self.0.values();
        Vec::from_iter(sizes.filter_map(|size| median(&size.kept)))
    }
}

/// Of two in the middle it is the faster, since a disturbance only adds time.
pub(super) fn median<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Option<&'a Run> {
    let mut sorted = Vec::from_iter(runs);
    sorted.sort_by(|one, other| one.iteration_ns().total_cmp(&other.iteration_ns()));
    sorted.get(sorted.len().saturating_sub(1) / 2).copied()
}
