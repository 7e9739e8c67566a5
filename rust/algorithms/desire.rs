// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How many cores a work-stealing job should ask for in its next quantum.
//!
//! After Y. Cao, H. Sun, D. Qian and W. Wu, "Stable Adaptive Work-Stealing for Concurrent
//! Many-Core Runtime Systems", sections 3 and 4.2, with the constants of its experiments.

use corral_policy::Fixed;

/// SAWS's beta: the cores asked for each ready task.
const EXPLORATION: Fixed = Fixed::whole(2);
/// A-Steal's rho and delta.
const RESPONSIVENESS: u32 = 2;
const EFFICIENT: Fixed = Fixed::ratio(4, 5);

/// What a job did in one quantum.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantum {
    /// The cores that it was allowed.
    pub allotted: u32,
    /// The mean number of workers that were working or mugging.
    pub busy: Fixed,
    /// The part of its allotted time that went into steal attempts. It stands for the ratio of
    /// the attempts that were made to those that could have been.
    pub stealing: Fixed,
    /// How many attempts there were.
    pub attempts: u64,
    /// The sum of the lengths of their victims' deques.
    pub seen: u64,
    /// How many deques a thief chose from.
    pub deques: u32,
    /// The ready tasks at the end, with those that wait to be mugged.
    pub ready: u32,
}

impl Quantum {
    /// The mean length of all deques together: as thieves saw it, blended with how it ended.
    fn backlog(&self) -> Fixed {
        let weight = match self.attempts {
            0 => Fixed::ZERO,
            _ => self.stealing.min(Fixed::ONE),
        };
        let sampled = Fixed::ratio(self.seen, self.attempts) * Fixed::whole(self.deques);
        weight * sampled + (Fixed::ONE - weight) * Fixed::whole(self.ready)
    }
}

/// A way to work out the desire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Feedback {
    /// The busy workers, and two for each ready task. It settles.
    #[default]
    Saws,
    /// Doubles or halves the desire by utilisation alone. It oscillates.
    ASteal,
}

impl Feedback {
    /// The desire that follows `desire` after `quantum`, from 1 to `max`. A job starts with 1.
    pub fn next(self, desire: u32, quantum: &Quantum, max: u32) -> u32 {
        let is_efficient = quantum.busy >= EFFICIENT * Fixed::whole(quantum.allotted);
        let next = match self {
            Self::Saws => (quantum.busy + EXPLORATION * quantum.backlog()).round(),
            Self::ASteal if !is_efficient => desire / RESPONSIVENESS,
            Self::ASteal if quantum.allotted >= desire => desire.saturating_mul(RESPONSIVENESS),
            Self::ASteal => desire,
        };
        next.min(max).max(1)
    }
}
