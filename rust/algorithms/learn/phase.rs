// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Notices that a program no longer behaves as its curves say.

use super::counts::Counts;
use corral_policy::{Fixed, Profile};

/// A program is judged by this much CPU time, over which its short phases even out.
const SPAN_NS: u64 = 400_000_000;
/// The factor by which its references or its misses must be off,
const TOLERANCE: Fixed = Fixed::whole(2);
/// and the least difference that matters, for 1,000 instructions.
const NEGLIGIBLE: Fixed = Fixed::ONE;

#[derive(Default)]
pub(super) struct PhaseDetector {
    /// Its references for 1,000 instructions when it was last swept.
    swept_references: Fixed,
    span: Counts,
    /// The fewest and the most misses that the curves allow for the span.
    allowed_misses: (u64, u64),
    /// Whether the last span was off. It may have begun in the old phase, or be a passing one.
    was_off: bool,
}

impl PhaseDetector {
    pub(super) fn after_sweep(usual: &Counts) -> Self {
        Self {
            swept_references: usual.references_per_kiloinstruction(),
            ..Self::default()
        }
    }

    /// Takes in a sample at that many `ways`, if they are known. Returns the span that it ends, if
    /// that is of a phase that `profile` does not describe.
    pub(super) fn add(
        &mut self,
        counts: Counts,
        ways: Option<Fixed>,
        profile: &Profile,
    ) -> Option<Counts> {
        let (fewest, most) = ways.map_or((Fixed::ZERO, Fixed::whole(profile.ways())), |ways| {
            ((ways - Fixed::ONE).max(Fixed::ZERO), ways + Fixed::ONE)
        });
        let misses_at = |ways| {
            profile
                .misses_per_kiloinstruction(ways)
                .of(counts.instructions)
                / 1000
        };
        let (floor, ceiling) = &mut self.allowed_misses;
        *floor = floor.saturating_add(misses_at(most));
        *ceiling = ceiling.saturating_add(misses_at(fewest));
        self.span = self.span.and(counts);
        if self.span.run_time_ns < SPAN_NS {
            return None;
        }

        let span = core::mem::take(&mut self.span);
        let (floor, ceiling) = core::mem::take(&mut self.allowed_misses);
        let [floor, ceiling, misses, references] = [floor, ceiling, span.misses, span.references]
            .map(|count| span.per_kiloinstruction(count));
        let far_exceeds =
            |(more, less): (Fixed, Fixed)| more > less * TOLERANCE && more > less + NEGLIGIBLE;
        let pairs = [
            (misses, ceiling),
            (floor, misses),
            (references, self.swept_references),
            (self.swept_references, references),
        ];
        let is_off = pairs.into_iter().any(far_exceeds);
        (core::mem::replace(&mut self.was_off, is_off) && is_off).then_some(span)
    }
}
