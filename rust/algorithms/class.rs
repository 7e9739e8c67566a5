// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The three classes into which LFOC+ sorts programs.

use core::iter;
use corral_policy::{Fixed, Profile};

/// The slowdown from which a program counts as short of cache.
pub(crate) const NOTICEABLE: Fixed = Fixed::ratio(105, 100);
/// A streaming program misses a lot even at a size that slows it no more than this,
const STREAMING_AT_BEST: Fixed = Fixed::ratio(103, 100);
/// and no size slows it this much.
const STREAMING_AT_WORST: Fixed = Fixed::ratio(106, 100);

/// What a program does to a shared cache, and what sharing does to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It neither needs the cache nor harms others.
    Light,
    /// It fills the cache and gains nothing from it.
    Streaming,
    /// It slows down when it has less cache.
    Sensitive,
}

impl Class {
    /// The class of a program. `streaming_threshold` is in misses per 1,000 cycles.
    pub fn of(profile: &Profile, streaming_threshold: u32) -> Self {
        let slowdowns = profile.slowdown.values();
        let mut sizes = iter::zip(slowdowns, profile.misses_per_kilocycle.values());
        let misses_in_vain = sizes.any(|(&slowdown, &misses)| {
            slowdown <= STREAMING_AT_BEST && misses >= Fixed::whole(streaming_threshold)
        });
        if misses_in_vain
            && slowdowns
                .iter()
                .all(|&slowdown| slowdown < STREAMING_AT_WORST)
        {
            Self::Streaming
        } else if slowdowns
            .iter()
            .skip(1)
            .any(|&slowdown| slowdown >= NOTICEABLE)
        {
            Self::Sensitive
        } else {
            Self::Light
        }
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Light => "light",
            Self::Streaming => "streaming",
            Self::Sensitive => "sensitive",
        }
    }
}

/// The critical size of a program: the fewest ways with which its slowdown is below 5%.
pub fn critical_ways(profile: &Profile) -> u32 {
    let enough = (1..profile.ways()).find(|&ways| profile.slowdown.at(ways) < NOTICEABLE);
    enough.unwrap_or(profile.ways())
}
