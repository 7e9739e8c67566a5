// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Notices that a program no longer behaves as its curves say.

use super::counts::Counts;
use crate::class::NOTICEABLE;
use corral_policy::{Fixed, Profile};

/// A program is judged by this much CPU time at once.
const SPAN_NS: u64 = 200_000_000;
/// It has changed for good after this many spans in a row that are off.
const LASTING_SPANS: u32 = 4;
/// The factor by which its references or its misses must be off,
const TOLERANCE: Fixed = Fixed::whole(2);
/// or this one where its curves cannot correct themselves: without a monitor, and if no size seemed
/// to help it, so that it is given little cache,
const TIGHT_TOLERANCE: Fixed = Fixed::ratio(4, 3);
/// and the least difference that matters, for 1,000 instructions.
const NEGLIGIBLE: Fixed = Fixed::ONE;
/// Fewer misses for 1,000 instructions are not worth another sweep.
const NOTABLE_MISSES: Fixed = Fixed::ratio(3, 2);

/// Each has the counts of the span that showed it.
pub(super) enum Change {
    /// It misses in a phase that its sweep did not see, so more cache might help after all.
    Unseen(Counts),
    /// What is known no longer holds.
    Lasting(Counts),
}

#[derive(Default)]
pub(super) struct PhaseDetector {
    /// Its references for 1,000 instructions up to its last sweep,
    usual_references: Fixed,
    /// and at the largest size.
    swept_references: Fixed,
    span: Counts,
    /// The fewest and the most misses that the curves allow for the span.
    allowed_misses: (u64, u64),
    spans_off: u32,
}

impl PhaseDetector {
    pub(super) fn after_sweep(usual: &Counts, at_largest_size: &Counts) -> Self {
        Self {
            usual_references: usual.references_per_kiloinstruction(),
            swept_references: at_largest_size.references_per_kiloinstruction(),
            ..Self::default()
        }
    }

    /// Takes in a sample at that many `ways`, if they are known.
    pub(super) fn add(
        &mut self,
        counts: Counts,
        ways: Option<Fixed>,
        profile: &Profile,
    ) -> Option<Change> {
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
        let pairs = [
            (misses, ceiling),
            (floor, misses),
            (references, self.usual_references),
            (self.usual_references, references),
        ];
        let tolerance = if ways.is_some() {
            TOLERANCE
        } else {
            TIGHT_TOLERANCE
        };
        let is_off = pairs
            .into_iter()
            .any(|(more, less)| exceeds(more, less, tolerance));
        self.spans_off = if is_off {
            self.spans_off.saturating_add(1)
        } else {
            0
        };
        if self.spans_off >= LASTING_SPANS {
            return Some(Change::Lasting(span));
        }
        // Its misses show by themselves in curves that promise a gain from more cache.
        let promises_gain = profile.slowdown.between(fewest + Fixed::ONE) >= NOTICEABLE;
        let swept = self.swept_references;
        let is_unseen = if profile.slowdown.at(2) < NOTICEABLE {
            references.max(swept) > references.min(swept) * TIGHT_TOLERANCE
        } else {
            exceeds(references, swept, TOLERANCE) && !promises_gain
        };
        (is_unseen && misses > NOTABLE_MISSES).then_some(Change::Unseen(span))
    }
}

fn exceeds(more: Fixed, less: Fixed, tolerance: Fixed) -> bool {
    more > less * tolerance && more > less + NEGLIGIBLE
}
