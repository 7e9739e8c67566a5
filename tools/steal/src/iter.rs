// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Parallel loops over ranges and slices, with the names that rayon uses.
//!
//! ```
//! use corral_steal::prelude::*;
//!
//! let mut rows = vec![0; 6];
//! rows.par_chunks_mut(2).enumerate().for_each(|(y, row)| row.fill(y));
//! assert_eq!(rows.par_iter().map(|y| y * 10).sum::<usize>(), 60);
//! ```

mod sources;

pub use sources::{Chunks, ChunksMut, Enumerate, IntoParallelIterator, ParallelSlice, Source};

use crate::{current_num_threads, join, progress::TrackedLoop};
use std::iter::Sum;

/// A core is given up only between two parts, so by default none is longer than this.
const MAX_PART_LEN: usize = 2048;
const PARTS_PER_THREAD: usize = 8;

/// A loop over `S` that has not run yet.
#[must_use]
pub struct ParIter<S> {
    source: S,
    min_len: usize,
    max_len: Option<usize>,
}

impl<S: Source> ParIter<S> {
    fn new(source: S) -> Self {
        Self {
            source,
            min_len: 1,
            max_len: None,
        }
    }

    /// Makes no task of fewer items than this.
    pub fn with_min_len(mut self, items: usize) -> Self {
        self.min_len = items.max(1);
        self
    }

    /// Splits tasks until they have no more items than this, if the minimum allows.
    pub fn with_max_len(mut self, items: usize) -> Self {
        self.max_len = Some(items);
        self
    }

    /// Pairs each item with its index.
    pub fn enumerate(self) -> ParIter<Enumerate<S>> {
        ParIter {
            source: Enumerate(0, self.source),
            min_len: self.min_len,
            max_len: self.max_len,
        }
    }

    /// Calls `body` for each item.
    pub fn for_each(self, body: impl Fn(S::Item) + Sync) {
        self.for_each_part(|part| part.items().for_each(&body));
    }

    /// Maps each item with `map`.
    pub fn map<R: Send, F: Fn(S::Item) -> R + Sync>(self, map: F) -> Map<S, F> {
        Map(self, map)
    }

    pub(crate) fn for_each_part(self, body: impl Fn(S) + Sync) {
        if self.source.length() > 0 {
            self.fold(body, |(), ()| ());
        }
    }

    fn fold<R: Send>(self, leaf: impl Fn(S) -> R + Sync, merge: impl Fn(R, R) -> R + Sync) -> R {
        let parts = PARTS_PER_THREAD * current_num_threads();
        let default_len = (self.source.length() / parts).min(MAX_PART_LEN);
        let max_len = self.max_len.unwrap_or(default_len);
        let longest = max_len.max(self.min_len.saturating_mul(2) - 1);
        let Some(tracked) = TrackedLoop::begin(self.source.length(), longest) else {
            return split(self.source, longest, &leaf, &merge);
        };
        // The two levels halve the source exactly as one would, so results do not change.
        let counted = |part: S| {
            let _part = tracked.part(part.length());
            split(part, longest, &leaf, &merge)
        };
        split(self.source, tracked.part_len, &counted, &merge)
    }
}

fn split<S: Source, R: Send>(
    source: S,
    longest: usize,
    leaf: &(impl Fn(S) -> R + Sync),
    merge: &(impl Fn(R, R) -> R + Sync),
) -> R {
    let length = source.length();
    if length <= longest {
        return leaf(source);
    }
    let (left, right) = source.split(length / 2);
    let (left, right) = join(
        || split(left, longest, leaf, merge),
        || split(right, longest, leaf, merge),
    );
    merge(left, right)
}

/// A loop whose items have results. They are combined in order, however the cores change.
#[must_use]
pub struct Map<S, F>(ParIter<S>, F);

impl<S: Source, R: Send, F: Fn(S::Item) -> R + Sync> Map<S, F> {
    /// Calls `body` for each result.
    pub fn for_each(self, body: impl Fn(R) + Sync) {
        self.0.for_each(|item| body((self.1)(item)));
    }

    /// Combines the results with `merge`, which must be associative.
    pub fn reduce(self, identity: impl Fn() -> R + Sync, merge: impl Fn(R, R) -> R + Sync) -> R {
        let leaf = |part: S| part.items().map(&self.1).fold(identity(), &merge);
        self.0.fold(leaf, &merge)
    }

    /// Sums the results.
    pub fn sum<T: Send + Sum<R> + Sum<T>>(self) -> T {
        let leaf = |part: S| part.items().map(&self.1).sum();
        self.0.fold(leaf, |a: T, b: T| [a, b].into_iter().sum())
    }

    /// Collects the results, in order.
    pub fn collect<C: FromIterator<R>>(self) -> C {
        let leaf = |part: S| vec![Vec::from_iter(part.items().map(&self.1))];
        let parts = self.0.fold(leaf, |mut left, right| {
            left.extend(right);
            left
        });
        parts.into_iter().flatten().collect()
    }
}
