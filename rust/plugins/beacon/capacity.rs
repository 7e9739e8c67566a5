// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How many bytes of footprints a cache really holds.
//!
//! That is less than expected where other programs use it. It is more where its sets fill evenly,
//! or where loops come back to only a part of their footprints. Counters tell which.
//!
//! A loop without a share misses nearly always. So one more share pays for as long as the loops
//! that have one do not, between them, miss as much as one such loop.

use super::{Phase, MS};
use corral_policy::Fixed;

/// Below this sum of the loops' miss ratios there may be room for more.
const ROOMY: Fixed = Fixed::ratio(2, 5);
/// Above it they overflow the cache.
const OVERFLOWING: Fixed = Fixed::ONE;
/// A loop has understated its footprint if it misses this often, and all others together less than
/// [`ROOMY`].
const UNDERSTATED: Fixed = Fixed::ratio(3, 4);

const MIN_SCALE: Fixed = Fixed::ratio(3, 4);
const MAX_SCALE: Fixed = Fixed::whole(8);
const GROWTH: Fixed = Fixed::ratio(9, 8);
const SHRINKAGE: Fixed = Fixed::ratio(15, 16);
/// Each try at more can slow all loops for a few samples, so this much time follows a failed one.
const PAUSE_NS: u64 = 250 * MS;

#[derive(Clone, Copy)]
pub(super) struct Capacity {
    /// What the cache holds, over its size.
    scale: Fixed,
    /// The last samples had too many misses. A job that starts can cause that once.
    is_suspect: bool,
    /// The last change was a try at more.
    has_grown: bool,
    paused_until_ns: u64,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            scale: Fixed::ONE,
            is_suspect: false,
            has_grown: false,
            paused_until_ns: 0,
        }
    }
}

impl Capacity {
    pub(super) fn of(&self, cache_bytes: u64) -> u64 {
        self.scale.of(cache_bytes)
    }

    /// Judges by the misses of the reuse loops that share `cache_bytes`. More `is_wanted` if other
    /// loops have no share. Says whether it has found a forecast wrong.
    pub(super) fn review(
        &mut self,
        sharers: &mut [&mut Phase],
        cache_bytes: u64,
        is_wanted: bool,
        now_ns: u64,
    ) -> bool {
        let ratios = || sharers.iter().filter_map(|phase| phase.miss_ratio);
        let (all, measured) = (sharers.len() as u64, ratios().count() as u64);
        if measured == 0 || measured.saturating_mul(2) < all {
            return false;
        }
        let misses = ratios().sum::<Fixed>() * Fixed::ratio(all, measured);
        let footprints = sharers.iter().map(|phase| phase.cache_bytes);
        let fill = Fixed::ratio(footprints.fold(0, u64::saturating_add), cache_bytes);

        let worst = ratios().max().unwrap_or(Fixed::ZERO);
        let has_outlier = measured > 1 && worst > UNDERSTATED && misses - worst < ROOMY;
        let is_wrong = has_outlier || (misses > OVERFLOWING && fill > MIN_SCALE);
        let is_confirmed = core::mem::replace(&mut self.is_suspect, is_wrong) && is_wrong;
        if is_confirmed && has_outlier && fill <= MIN_SCALE {
            for phase in sharers
                .iter_mut()
                .filter(|phase| phase.miss_ratio == Some(worst))
            {
                phase.cache_bytes = phase.cache_bytes.max(cache_bytes / 16).saturating_mul(2);
            }
        } else if is_confirmed {
            self.scale = (fill.min(self.scale) * SHRINKAGE).max(MIN_SCALE);
            if core::mem::take(&mut self.has_grown) {
                self.paused_until_ns = now_ns.saturating_add(PAUSE_NS);
            }
        } else if misses < ROOMY && is_wanted && now_ns >= self.paused_until_ns {
            (self.scale, self.has_grown) = ((self.scale * GROWTH).min(MAX_SCALE), true);
        } else if !is_wrong {
            return false;
        }
        sharers.iter_mut().for_each(|phase| phase.forget_misses());
        is_confirmed
    }
}
