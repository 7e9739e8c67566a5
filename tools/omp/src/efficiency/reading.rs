// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the clocks of a process say about its speedup.

use corral_algorithms::scaf::{Efficiency, Period};
use corral_policy::Fixed;
use std::ops::Sub;

/// Running totals, or the difference of two.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub(super) wall_ns: u64,
    pub(super) parallel_ns: u64,
    pub(super) cpu_ns: u64,
    /// What a probed site has done, in a unit of its own, and in how many steps.
    pub(super) work: u64,
    pub(super) steps: u64,
}

/// The CPU time that work takes on `threads` threads, over what it takes on one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Inflation {
    pub(super) factor: f64,
    pub(super) threads: u32,
}

impl Inflation {
    /// The factor on `threads` threads, assuming that each further thread adds the same.
    pub(super) fn at(self, threads: u32) -> f64 {
        let further = |threads: u32| f64::from(threads.saturating_sub(1));
        1.0 + (self.factor - 1.0).max(0.0) * further(threads) / further(self.threads).max(1.0)
    }
}

impl Reading {
    fn serial_ns(&self) -> u64 {
        self.wall_ns.saturating_sub(self.parallel_ns)
    }

    /// The cores in use during regions. Serial code is taken to use one.
    pub(super) fn busy_cores(&self) -> f64 {
        let cpu_ns = self.cpu_ns.saturating_sub(self.serial_ns());
        (cpu_ns as f64 / self.parallel_ns.max(1) as f64).max(1.0)
    }

    /// The CPU time of each unit of work.
    pub(super) fn cost(&self) -> f64 {
        self.busy_cores() * self.parallel_ns as f64 / self.work as f64
    }

    /// This time as SCAF sees it, if the process was to run `threads` threads.
    pub(super) fn period(&self, threads: u32, inflation: f64) -> Period {
        let count = f64::from(threads.max(1));
        let speedup = (self.busy_cores().min(count) / inflation).max(1.0);
        let value = Fixed::ratio((speedup / count * 1e6) as u64, 1_000_000);
        Period {
            serial_ns: self.serial_ns(),
            parallel_ns: self.parallel_ns.min(self.wall_ns),
            parallel: Efficiency { value, threads },
        }
    }

    pub(super) fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            wall_ns: by(self.wall_ns, other.wall_ns),
            parallel_ns: by(self.parallel_ns, other.parallel_ns),
            cpu_ns: by(self.cpu_ns, other.cpu_ns),
            work: by(self.work, other.work),
            steps: by(self.steps, other.steps),
        }
    }
}

impl Sub for Reading {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percent(cpu_ns: u64, inflation: f64) -> u64 {
        let reading = Reading {
            wall_ns: 1000,
            parallel_ns: 600,
            cpu_ns,
            ..Reading::default()
        };
        let period = reading.period(8, inflation);
        assert_eq!((period.serial_ns, period.parallel_ns), (400, 600));
        (period.parallel.value * Fixed::whole(100)).round().into()
    }

    #[test]
    fn the_serial_thread_and_the_waste_are_taken_off() {
        assert_eq!(percent(400 + 6 * 600, 1.0), 75);
        assert_eq!(percent(400 + 6 * 600, 1.5), 50);
    }

    #[test]
    fn the_speedup_stays_between_one_and_the_threads() {
        assert_eq!(percent(0, 1.0), 13);
        assert_eq!(percent(4000, 100.0), 13);
        assert_eq!(percent(1 << 40, 1.0), 100);
    }

    #[test]
    fn inflation_is_scaled_to_other_teams() {
        let inflation = |factor| Inflation { factor, threads: 5 };
        assert_eq!(
            [1, 3, 9].map(|threads| inflation(2.0).at(threads)),
            [1.0, 1.5, 3.0]
        );
        assert_eq!(inflation(0.5).at(9), 1.0);
    }
}
