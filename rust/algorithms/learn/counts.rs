// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sum of some samples.

use corral_policy::{Fixed, PerfEvent, Sample};

/// What a thread did in a number of windows.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) windows: u32,
    pub(super) run_time_ns: u64,
    pub(super) cycles: u64,
    instructions: u64,
    misses: u64,
}

impl Counts {
    /// That of one sample, unless something in it was not counted.
    pub(super) fn of(sample: &Sample) -> Option<Self> {
        let positive = |event| sample.count(event).filter(|&count| count > 0);
        Some(Self {
            windows: 1,
            run_time_ns: sample.run_time_ns,
            cycles: positive(PerfEvent::Cycles)?,
            instructions: positive(PerfEvent::Instructions)?,
            misses: sample.count(PerfEvent::CacheMisses)?,
        })
    }

    pub(super) fn sum<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        all.into_iter().copied().fold(Self::default(), Self::and)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            windows: self.windows.saturating_add(other.windows),
            run_time_ns: self.run_time_ns.saturating_add(other.run_time_ns),
            cycles: self.cycles.saturating_add(other.cycles),
            instructions: self.instructions.saturating_add(other.instructions),
            misses: self.misses.saturating_add(other.misses),
        }
    }

    /// Cycles per instruction.
    pub(super) fn cpi(&self) -> Fixed {
        Fixed::ratio(self.cycles, self.instructions)
    }

    pub(super) fn misses_per_kilocycle(&self) -> Fixed {
        Fixed::ratio(self.misses.saturating_mul(1000), self.cycles)
    }

    pub(super) fn misses_per_kiloinstruction(&self) -> Fixed {
        Fixed::ratio(self.misses.saturating_mul(1000), self.instructions)
    }
}
