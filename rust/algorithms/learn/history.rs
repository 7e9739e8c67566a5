// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The latest windows of a reference thread, and whether they come from a new phase.

use super::counts::Counts;
use crate::{class::critical_ways, Class};
use corral_policy::{Fixed, List, Profile, Result};

/// How many windows the running average covers.
const LENGTH: usize = 5;
/// The low threshold, as a part of the high one.
const LOW_PART: Fixed = Fixed::ratio(3, 10);
/// By what factor the misses must stray from the curve if they suggest another class,
const TOLERANCE_IF_SUSPECT: Fixed = Fixed::ratio(5, 4);
/// and if they do not.
const TOLERANCE: Fixed = Fixed::whole(2);

/// Each window with the ways that the application then occupied, oldest first.
#[derive(Default)]
pub(super) struct History(List<(Counts, Option<Fixed>)>);

impl History {
    pub(super) fn add(&mut self, counts: Counts, ways: Option<Fixed>) -> Result {
        if self.0.len() == LENGTH {
            self.0.remove(0);
        }
        self.0.push((counts, ways))
    }

    pub(super) fn sum(&self) -> Counts {
        Counts::sum(self.0.iter().map(|(counts, _)| counts))
    }

    /// The fewest and the most ways that were occupied, if that is known of every window.
    fn occupancy(&self) -> Option<(Fixed, Fixed)> {
        let ways = self.0.iter().map(|&(_, ways)| ways);
        ways.clone().min().flatten().zip(ways.max().flatten())
    }

    /// Whether the program has steadily behaved otherwise than `profile` says.
    pub(super) fn contradicts(&self, profile: &Profile, streaming_threshold: u32) -> bool {
        if self.0.len() < LENGTH {
            return false;
        }
        let (recent, occupancy) = (self.sum(), self.occupancy());
        let high = Fixed::whole(streaming_threshold);
        let (low, misses) = (high * LOW_PART, recent.misses_per_kilocycle());
        let is_suspect = match Class::of(profile, streaming_threshold) {
            Class::Light => misses > high,
            Class::Streaming => misses < low,
            Class::Sensitive => {
                let critical = Fixed::whole(critical_ways(profile));
                occupancy.is_none_or(|(_, ways)| (misses > high) == (ways > critical))
            }
        };
        let tolerance = if is_suspect {
            TOLERANCE_IF_SUSPECT
        } else {
            TOLERANCE
        };

        // Those are LFOC+'s signs, but many programs show them all their life. So the curve must
        // also fail to explain the misses. Per instruction, they do not depend on memory's load.
        let (fewest, most) = occupancy.unwrap_or((Fixed::ZERO, Fixed::whole(profile.ways())));
        let ceiling = profile.misses_per_kiloinstruction((fewest - Fixed::ONE).max(Fixed::ZERO));
        let floor = profile.misses_per_kiloinstruction(most + Fixed::ONE);
        let seen = recent.misses_per_kiloinstruction();
        seen > (ceiling * tolerance).max(ceiling + low * recent.cpi())
            || (seen * tolerance < floor && floor * profile.ipc.at(1) > low)
    }
}
