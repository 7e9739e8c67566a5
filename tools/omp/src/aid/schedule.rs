// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The four methods: how many iterations a thread asks for next.

use super::timing::Timing;
use corral::aid::Method;
use corral_algorithms::aid::CoreMix;
use corral_policy::CoreType;
use std::num::NonZeroU64;

/// A slice takes this many times `min_chunk_ns`, so that the cost of asking for it is negligible.
const SLICE_FACTOR: u64 = 50;
/// With very short iterations, a chunk is at most this many times all that the thread has had.
const MAX_GROWTH: u64 = 8;

/// A loop's schedule.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub(crate) method: Method,
    /// A thread gets a multiple of this, but for the loop's last iterations.
    pub(crate) chunk: NonZeroU64,
}

/// What a thread knows when it asks for a chunk.
pub(super) struct ChunkInputs {
    pub(super) mix: CoreMix,
    pub(super) core: CoreType,
    /// The loop's iterations, and how many of them this thread has had.
    pub(super) count: u64,
    pub(super) taken: u64,
    /// The thread's last chunk.
    pub(super) timing: Timing,
    /// A chunk that takes less is not worth the call.
    pub(super) min_chunk_ns: u64,
    /// A running thread has not been timed yet, so the factor is a guess.
    pub(super) is_sampling: bool,
    pub(super) some_are_parked: bool,
}

impl Schedule {
    /// The size of a thread's next chunk with `left` iterations in the pool, before rounding.
    pub(super) fn size(&self, now: &ChunkInputs, left: u64) -> u64 {
        let chunk = self.chunk.get();
        let min_size = now.timing.within(now.min_chunk_ns);
        let slice_ns = now.min_chunk_ns.saturating_mul(SLICE_FACTOR);
        let slice = || now.timing.within(slice_ns);
        let guided = now.mix.share(left, now.core);

        // Half at a time: should the thread turn out half as fast, the loop still ends on time.
        let of_own_share = |iterations| {
            let share = now.mix.share(iterations, now.core);
            let rest = share.saturating_sub(now.taken);
            (rest != 0).then(|| rest.div_ceil(2).min(guided).max(min_size.min(rest)))
        };
        let by_static = || of_own_share(now.count).unwrap_or((guided / 2).max(min_size));

        let mut size = match self.method {
            Method::Static => by_static(),
            // Chunks are too short, so fall back to static. Grow slowly: iterations may get longer.
            _ if chunk < min_size => {
                let max_size = now.taken.saturating_mul(MAX_GROWTH);
                by_static().min(slice()).min(guided).min(max_size)
            }
            Method::Hybrid => of_own_share(now.count - now.count / 5).unwrap_or(chunk),
            Method::Dynamic => {
                let chunks = now.mix.performance(now.core).round();
                chunk.saturating_mul(chunks.into()).min(guided)
            }
            Method::Guided => guided,
        };
        if now.is_sampling {
            size = size.min(now.taken.max(min_size));
        }
        // The parked threads have no share, but should find work if the target rises.
        if now.some_are_parked {
            size = size.min(slice());
        }
        size
    }
}
