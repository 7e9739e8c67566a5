// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One efficiency for a whole process: the paper's section 4.3.2.

use super::{Efficiency, Scaling};
use corral_policy::Fixed;

/// The time constant of the low-pass filter.
const RC_NS: u64 = 1_000_000_000;

/// What a process has done since it last reported.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    /// Its wall time outside parallel regions.
    pub serial_ns: u64,
    /// That inside them.
    pub parallel_ns: u64,
    /// The efficiency of those regions. The serial time held as many threads, and used one.
    pub parallel: Efficiency,
}

impl Period {
    fn length_ns(&self) -> u64 {
        self.serial_ns.saturating_add(self.parallel_ns)
    }

    fn recent_efficiency(&self) -> Fixed {
        let serial = Fixed::ratio(1, self.parallel.threads.into());
        let weight = Fixed::ratio(self.parallel_ns, self.length_ns());
        serial + (self.parallel.value - serial) * weight
    }
}

/// Smooths the efficiencies of successive periods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter {
    estimate: Option<Efficiency>,
    /// The time that the estimate rests on, up to [`RC_NS`]. A young one has less weight.
    age_ns: u64,
}

impl Filter {
    /// Takes in `period`, unless it ran on one thread, which shows nothing of how it scales.
    pub fn add(&mut self, period: &Period) {
        let (threads, length_ns) = (period.parallel.threads, period.length_ns());
        if threads < 2 || length_ns == 0 {
            return;
        }
        // The paper mixes efficiencies of different allocations. The model converts them.
        let convert = |old| Some(Scaling::fit(old)?.efficiency(threads));
        let same = self.estimate.filter(|old| old.threads == threads);
        let before = same.or_else(|| convert(self.estimate?));
        let recent = period.recent_efficiency();
        let before = before.map_or(recent, |efficiency| efficiency.value);
        let total_ns = self.age_ns.saturating_add(length_ns);
        let value = before + (recent - before) * Fixed::ratio(length_ns, total_ns);
        self.estimate = Some(Efficiency { value, threads });
        self.age_ns = total_ns.min(RC_NS);
    }

    /// What to report.
    pub fn estimate(&self) -> Option<Efficiency> {
        self.estimate
    }
}
