// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Compares a thread's speed just before and just after it changes its type of core.
//!
//! Speeds from further apart would compare two phases of the program, not two cores.

use super::{relative_gap, Average, Need};
use core::mem;
use corral_policy::{CoreType, Fixed};

/// The samples that are compared on the new core.
const COMPARED: u8 = 2;
/// A change of speed by this share, on one type of core, is a new phase.
const NEW_PHASE: Fixed = Fixed::ratio(1, 4);

#[derive(Debug, Default)]
pub(super) struct Comparison {
    /// Where the latest sample was taken.
    side: Option<CoreType>,
    /// Its recent speed there.
    speed: Average,
    /// Its last speed on the other side, until that has been compared.
    speed_before: Average,
    /// Its speed at the last comparison, if that was on this side.
    compared_speed: Average,
    /// The last comparison belongs to the phase that the thread is in.
    pub(super) is_current: bool,
}

impl Comparison {
    /// Returns the factor, if this sample completes a comparison.
    pub(super) fn add(&mut self, side: CoreType, speed: Fixed) -> Option<Fixed> {
        if self.side.replace(side).is_some_and(|last| last != side) {
            // This sample has cold caches in it, and perhaps the end of an earlier stay.
            self.speed_before = mem::take(&mut self.speed);
            self.compared_speed = Average::default();
            return None;
        }
        self.speed.add(speed);
        let speed = self.speed.value;
        let compared = self.compared_speed.get();
        if compared.is_some_and(|compared| relative_gap(compared, speed) > NEW_PHASE) {
            self.is_current = false;
        }
        if self.speed.count < COMPARED {
            return None;
        }
        let before = mem::take(&mut self.speed_before).get()?;
        (self.compared_speed, self.is_current) = (self.speed, true);
        Some(match side {
            CoreType::Big => speed / before,
            CoreType::Small => before / speed,
        })
    }

    pub(super) fn need(&self) -> Need {
        // A visit would have nothing to be compared with yet.
        if self.speed.count < COMPARED {
            Need::None
        } else if self.is_current {
            Need::Routine
        } else {
            Need::Urgent
        }
    }
}
