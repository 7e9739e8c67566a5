// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where the workers' time goes, and the desire that follows from it.

use corral_algorithms::desire::{Feedback, Quantum};
use corral_policy::Fixed;
use std::{
    iter::Sum,
    ops::{Add, Sub},
    time::{Duration, Instant},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Working,
    Stealing,
    /// Handing its core to a suspended worker, which counts as work.
    Mugging,
    Asleep,
}

/// Totals since the workers were made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) working: Duration,
    pub(crate) stealing: Duration,
    pub(crate) attempts: u64,
    /// The sum of the lengths of the victims' deques, over all attempts.
    pub(crate) seen: u64,
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            working: self.working + other.working,
            stealing: self.stealing + other.stealing,
            attempts: self.attempts.wrapping_add(other.attempts),
            seen: self.seen.wrapping_add(other.seen),
        }
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        totals.fold(Self::default(), Add::add)
    }
}

impl Sub for Totals {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            working: self.working.saturating_sub(earlier.working),
            stealing: self.stealing.saturating_sub(earlier.stealing),
            attempts: self.attempts.wrapping_sub(earlier.attempts),
            seen: self.seen.wrapping_sub(earlier.seen),
        }
    }
}

/// One worker's times. The state changes only when its deque runs empty, or it loses its core.
pub(crate) struct Account {
    pub(crate) state: State,
    since: Instant,
    totals: Totals,
}

impl Account {
    pub(crate) fn new() -> Self {
        Self {
            state: State::Asleep,
            since: Instant::now(),
            totals: Totals::default(),
        }
    }

    /// Switches to `state`. `counted` has the worker's steal attempts since its last switch.
    pub(crate) fn enter(&mut self, state: State, counted: Totals) {
        let now = Instant::now();
        (self.totals, self.state, self.since) = (self.totals(now) + counted, state, now);
    }

    pub(crate) fn totals(&self, now: Instant) -> Totals {
        let (mut totals, in_state) = (self.totals, now.saturating_duration_since(self.since));
        match self.state {
            State::Working | State::Mugging => totals.working += in_state,
            State::Stealing => totals.stealing += in_state,
            State::Asleep => {}
        }
        totals
    }
}

/// A team's totals and queues at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) at: Instant,
    pub(crate) totals: Totals,
    pub(crate) deques: usize,
    /// Queued tasks and suspended workers.
    pub(crate) ready: usize,
}

/// Works out a job's desire from one quantum to the next.
pub(crate) struct DesireEstimator {
    pub(crate) desire: usize,
    pub(crate) last: Reading,
}

impl DesireEstimator {
    pub(crate) fn new(last: Reading) -> Self {
        Self { desire: 1, last }
    }

    /// Ends a quantum in which the job had `allotted` cores. Returns whether it had any work.
    pub(crate) fn update(
        &mut self,
        now: Reading,
        feedback: Feedback,
        allotted: usize,
        max_cores: usize,
    ) -> bool {
        let (spent, length) = (now.totals - self.last.totals, now.at - self.last.at);
        let per_quantum =
            |time: Duration| Fixed::ratio(time.as_nanos() as u64, length.as_nanos() as u64);
        let quantum = Quantum {
            allotted: allotted as u32,
            busy: per_quantum(spent.working),
            stealing: per_quantum(spent.stealing) / Fixed::whole(allotted as u32),
            attempts: spent.attempts,
            seen: spent.seen,
            deques: now.deques as u32,
            ready: now.ready.try_into().unwrap_or(u32::MAX),
        };
        self.desire = feedback.next(self.desire as u32, &quantum, max_cores as u32) as usize;
        self.last = now;
        !spent.working.is_zero() || now.ready > 0
    }
}
