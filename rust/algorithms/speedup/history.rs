// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The phase history table: factors from big cores, to be found again on small ones.

use super::{relative_gap, Average};
use corral_policy::prelude::*;

/// Two phases are the same if neither of their rates differs by more than this share.
const CLOSE_ENOUGH: Fixed = Fixed::ratio(1, 10);

/// What tells the phases of a program apart, and hardly depends on the type of core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phase {
    /// First-level loads per 1,000 instructions.
    pub loads: Fixed,
    /// Branches per 1,000 instructions.
    pub branches: Fixed,
}

impl Phase {
    pub(super) const EVENTS: [PerfEvent; 3] = [
        PerfEvent::Instructions,
        PerfEvent::Branches,
        PerfEvent::L1Loads,
    ];

    /// The phase of `sample`, if it has the counts.
    pub fn of(sample: &Sample) -> Option<Self> {
        Some(Self {
            loads: sample.per_thousand(PerfEvent::L1Loads, PerfEvent::Instructions)?,
            branches: sample.per_thousand(PerfEvent::Branches, PerfEvent::Instructions)?,
        })
    }

    fn distance(self, other: Self) -> Fixed {
        relative_gap(self.loads, other.loads).max(relative_gap(self.branches, other.branches))
    }
}

/// The factors of one thread's phases, the most recently used first.
#[derive(Debug, Default)]
pub struct History(List<(Phase, Average)>);

impl History {
    /// How many phases it holds.
    pub const PHASES: usize = 16;

    /// Notes `factor` for `phase`. In a full table, a new phase replaces the least recently used.
    pub fn record(&mut self, phase: Phase, factor: Fixed) -> Result {
        if self.look_up(phase).is_none() {
            if self.0.len() == Self::PHASES {
                self.0.pop();
            }
            self.0.insert(0, (phase, Average::default()))?;
        }
        if let Some((_, average)) = self.0.first_mut() {
            average.add(factor);
        }
        Ok(())
    }

    /// The factor of the nearest phase that is close enough, which moves to the front.
    pub fn look_up(&mut self, phase: Phase) -> Option<Fixed> {
        let distances = self.0.iter().map(|(known, _)| known.distance(phase));
        let (distance, nearest) = distances.zip(0usize..).min()?;
        if distance > CLOSE_ENOUGH {
            return None;
        }
        let entry = self.0.remove(nearest)?;
        self.0.insert(0, entry).ok()?;
        entry.1.get()
    }

    /// The mean over its phases.
    pub fn mean(&self) -> Option<Fixed> {
        let sum: Fixed = self.0.iter().map(|(_, factor)| factor.value).sum();
        (!self.0.is_empty()).then(|| sum / Fixed::whole(self.0.len() as u32))
    }
}
