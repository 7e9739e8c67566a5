// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The counts of one sample or of several.

use corral_policy::{Fixed, PerfEvent, Sample};

/// What a thread did in some time.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) run_time_ns: u64,
    pub(super) cycles: u64,
    pub(super) instructions: u64,
    pub(super) references: u64,
    pub(super) misses: u64,
}

impl Counts {
    /// That of one sample, unless something in it was not counted.
    pub(super) fn of(sample: &Sample) -> Option<Self> {
        let positive = |event| sample.count(event).filter(|&count| count > 0);
        Some(Self {
            run_time_ns: sample.run_time_ns,
            cycles: positive(PerfEvent::Cycles)?,
            instructions: positive(PerfEvent::Instructions)?,
            references: sample.count(PerfEvent::CacheReferences)?.max(1),
            misses: sample.count(PerfEvent::CacheMisses)?,
        })
    }

    pub(super) fn and(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub(super) fn halved(self) -> Self {
        self.combine(self, |count, _| count / 2)
    }

    fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            run_time_ns: operation(self.run_time_ns, other.run_time_ns),
            cycles: operation(self.cycles, other.cycles),
            instructions: operation(self.instructions, other.instructions),
            references: operation(self.references, other.references),
            misses: operation(self.misses, other.misses),
        }
    }

    /// Cycles per instruction.
    pub(super) fn cpi(&self) -> Fixed {
        Fixed::ratio(self.cycles, self.instructions.max(1))
    }

    pub(super) fn miss_ratio(&self) -> Fixed {
        Fixed::ratio(self.misses, self.references.max(1))
    }

    pub(super) fn gigahertz(&self) -> Fixed {
        Fixed::ratio(self.cycles, self.run_time_ns.max(1))
    }

    /// One of its counts for each 1,000 instructions.
    pub(super) fn per_kiloinstruction(&self, count: u64) -> Fixed {
        Fixed::ratio(count.saturating_mul(1000), self.instructions.max(1))
    }

    pub(super) fn references_per_kiloinstruction(&self) -> Fixed {
        self.per_kiloinstruction(self.references)
    }
}
