// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How much longer a reuse loop takes when others crowd it out of the cache.
//!
//! This compares the CPU times of the loops that have ended with their forecasts, so it needs no
//! counters. The loops that had room show how far the forecasts themselves are off.

use super::Phase;
use corral_policy::Fixed;

/// The weight of the latest loop in each mean.
const WEIGHT: Fixed = Fixed::ratio(1, 4);
/// Each loop with room wears away this part of the slowdown. Otherwise one that keeps all loops from
/// being crowded would never be measured again.
const DECAY: Fixed = Fixed::ratio(1, 64);
/// The bound on the cores that false forecasts can keep idle: all but one in this many.
const MAX_FACTOR: Fixed = Fixed::whole(8);

/// Moving means of a loop's time over its forecast.
#[derive(Default)]
pub(super) struct Slowdown {
    with_room: Option<Fixed>,
    crowded: Option<Fixed>,
}

fn update(mean: &mut Option<Fixed>, value: Fixed, weight: Fixed) {
    *mean = Some(mean.map_or(value, |mean| mean + (value - mean) * weight));
}

impl Slowdown {
    /// Takes in a loop that has ended.
    pub(super) fn learn(&mut self, phase: &Phase) {
        let beacon = phase.beacon;
        // One that began without waiting has run for an unknown time.
        let is_timed = beacon.waits && beacon.duration_ns > 0 && !beacon.is_expected;
        if !is_timed || !beacon.reuses || phase.cpu().is_none() {
            return;
        }
        let [with_room, crowded] =
            [phase.with_room_ns, phase.crowded_ns].map(|ns| Fixed::ratio(ns, beacon.duration_ns));
        // The part of its work that it did while it was crowded.
        let part = Fixed::ONE - with_room / self.with_room.unwrap_or(Fixed::ONE);
        if phase.crowded_ns <= phase.with_room_ns / 8 {
            update(&mut self.with_room, with_room + crowded, WEIGHT);
            if self.crowded.is_some() {
                update(&mut self.crowded, with_room + crowded, DECAY);
            }
        } else if part >= Fixed::ratio(1, 2) {
            update(&mut self.crowded, crowded / part, WEIGHT);
        }
    }

    /// It is 1 until a crowded loop has ended.
    pub(super) fn factor(&self) -> Fixed {
        let with_room = self.with_room.unwrap_or(Fixed::ONE);
        let factor = self.crowded.map_or(Fixed::ONE, |mean| mean / with_room);
        factor.max(Fixed::ONE).min(MAX_FACTOR)
    }
}
