// SPDX-License-Identifier: GPL-2.0 OR MIT

//! DINO's classes of threads, and the miss rates that divide them.

use super::Parameters;
use corral_policy::Fixed;

/// By default a superdevil has this part of the highest rate on the machine,
const SUPERDEVIL_PART: Fixed = Fixed::ratio(1, 2);
/// and a devil this part.
const DEVIL_PART: Fixed = Fixed::ratio(1, 16);
/// The highest rate counts as at least this, so that under one miss in 1,000 instructions makes no
/// devil. So few cost a thread little anywhere.
const MIN_HIGHEST: Fixed = Fixed::whole(16);

/// The class of a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MissClass {
    Turtle,
    Devil,
    Superdevil,
}

impl MissClass {
    pub(super) const ALL: [Self; 3] = [Self::Turtle, Self::Devil, Self::Superdevil];

    /// The class of a thread with `rate`, where the `highest` of any thread is that. Both are in
    /// misses per 1,000 instructions.
    pub(super) fn of(rate: Fixed, highest: Fixed, parameters: &Parameters) -> Self {
        let threshold = |stated, part| match stated {
            0 => highest.max(MIN_HIGHEST) * part,
            _ => Fixed::whole(stated),
        };
        if rate >= threshold(parameters.superdevil_threshold, SUPERDEVIL_PART) {
            Self::Superdevil
        } else if rate >= threshold(parameters.devil_threshold, DEVIL_PART) {
            Self::Devil
        } else {
            Self::Turtle
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Turtle => "turtle",
            Self::Devil => "devil",
            Self::Superdevil => "superdevil",
        }
    }
}
