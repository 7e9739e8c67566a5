// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The four methods: how many iterations a thread asks for next.

use super::pace::Pace;
use corral::aid::Method;
use corral_algorithms::aid::CoreMix;
use corral_policy::CoreType;
use std::num::NonZeroU64;

/// A slice is this many times the shortest worthwhile chunk, so asking for it costs nothing.
const SLICE: u64 = 50;
/// The fall-back takes at most this many times what the thread has had.
const GROWTH: u64 = 8;

/// A loop's schedule.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub(crate) method: Method,
    /// A thread gets a multiple of this, but for the loop's last iterations.
    pub(crate) chunk: NonZeroU64,
}

/// What a thread knows when it asks.
pub(super) struct Situation {
    pub(super) mix: CoreMix,
    pub(super) core: CoreType,
    /// The loop's iterations, and how many of them this thread has had.
    pub(super) count: u64,
    pub(super) taken: u64,
    /// Its last chunk.
    pub(super) pace: Pace,
    /// A chunk that takes less is not worth the call.
    pub(super) short_ns: u64,
    /// A running thread has not been timed yet, so the factor is a guess.
    pub(super) is_sampling: bool,
    pub(super) some_are_parked: bool,
}

impl Rule {
    /// The size of a thread's next chunk with `left` iterations in the pool, before rounding.
    pub(super) fn size(&self, now: &Situation, left: u64) -> u64 {
        let chunk = self.chunk.get();
        let least = now.pace.within(now.short_ns);
        let slice = || now.pace.within(now.short_ns.saturating_mul(SLICE));
        let guided = now.mix.share(left, now.core);

        // Half at a time: should the thread turn out half as fast, the loop still ends on time.
        let of_own_share = |iterations| {
            let rest = now
                .mix
                .share(iterations, now.core)
                .saturating_sub(now.taken);
            (rest != 0).then(|| rest.div_ceil(2).min(guided).max(least.min(rest)))
        };
        let by_static = || of_own_share(now.count).unwrap_or((guided / 2).max(least));

        let mut size = match self.method {
            Method::Static => by_static(),
            // Warily, since iterations that are very short now may not stay so.
            _ if chunk < least => {
                let proven = now.taken.saturating_mul(GROWTH);
                by_static().min(slice()).min(guided).min(proven)
            }
            Method::Hybrid => of_own_share(now.count - now.count / 5).unwrap_or(chunk),
            Method::Dynamic => {
                let chunks = now.mix.performance(now.core).round();
                chunk.saturating_mul(chunks.into()).min(guided)
            }
            Method::Guided => guided,
        };
        if now.is_sampling {
            size = size.min(now.taken.max(least));
        }
        // The parked threads have no share, but should find work if the target rises.
        if now.some_are_parked {
            size = size.min(slice());
        }
        size
    }
}
