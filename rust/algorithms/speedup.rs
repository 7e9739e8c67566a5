// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Estimates of a thread's speedup factor: its speed on a big core over that on a small one.

mod comparison;
mod features;
mod history;
mod model;

pub use features::{Feature, Features};
pub use history::{History, Phase};
pub use model::{Model, Regression, Step};

use comparison::Comparison;
use corral_policy::{prelude::*, ClassScores, CoreType};

/// The factor of a thread about which nothing is known.
pub const DEFAULT_FACTOR: Fixed = Fixed::ratio(3, 2);
/// No estimate is taken to be below 1 over this, or above it.
const MAX_FACTOR: u32 = 16;

/// Every event that some estimator reads. Small cores have one counter too few for the misses.
pub const COUNTING: Counting = Counting {
    big: &EVENTS,
    small: {
        let [without_misses @ .., _] = &EVENTS;
        without_misses
    },
    window: Window::of(Length::RunTimeNs(20_000_000)),
};
const EVENTS: [PerfEvent; 9] = [
    PerfEvent::Instructions,
    PerfEvent::Branches,
    PerfEvent::L1Loads,
    PerfEvent::Cycles,
    PerfEvent::BranchMisses,
    PerfEvent::FrontendStalls,
    PerfEvent::BackendStalls,
    PerfEvent::CacheReferences,
    PerfEvent::CacheMisses,
];

/// A way to turn samples into factors.
#[derive(Clone, Copy, Debug)]
pub enum Estimator<'a> {
    /// Instructions per second, just before and after a change of core type.
    Sample,
    /// Thread Director's scores on big cores, and the [`History`] on small ones.
    Director(&'a [ClassScores]),
    /// The regression for the type of core that the thread is on.
    Model(&'a Model),
    /// The regression for big cores there, and the [`History`] on small ones.
    ModelBig(&'a Model),
}

impl Estimator<'_> {
    /// The events of [`COUNTING`] that it reads.
    pub fn events(&self) -> &'static [PerfEvent] {
        match self {
            Self::Sample => &[PerfEvent::Instructions],
            Self::Director(_) => &Phase::EVENTS,
            Self::Model(_) | Self::ModelBig(_) => &EVENTS,
        }
    }
}

/// The factor that Thread Director's scores stand for. A missing score says nothing, and gives 1.
pub fn director_factor(scores: ClassScores) -> Fixed {
    match scores.big.min(scores.small) {
        0 => Fixed::ONE,
        _ => Fixed::ratio(scores.big.into(), scores.small.into()),
    }
}

/// How much an estimate would gain from a visit to the other type of core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Nothing.
    None,
    /// It may have drifted unnoticed.
    Routine,
    /// It is missing, or belongs to another phase.
    Urgent,
}

/// What one estimator knows about one thread.
#[derive(Debug, Default)]
pub struct Estimate {
    factor: Average,
    comparison: Comparison,
    history: History,
    /// Of the lookups in `history` since the thread was last estimated on a big core.
    miss_rate: Average,
    /// Counts the estimates that rest on the thread's latest samples, not on its history.
    readings: u32,
}

impl Estimate {
    /// The factor, or [`DEFAULT_FACTOR`] for want of one.
    pub fn factor(&self) -> Fixed {
        self.known_factor().unwrap_or(DEFAULT_FACTOR)
    }

    /// The factor, once there is an estimate of it.
    pub fn known_factor(&self) -> Option<Fixed> {
        self.factor.get()
    }

    /// A number that changes with each first-hand estimate, such as a visit is made for.
    pub fn readings(&self) -> u32 {
        self.readings
    }

    /// Whether the thread should visit the other type of core. Without samples it never should.
    pub fn need(&self) -> Need {
        match self.miss_rate.get() {
            Some(rate) if rate > Fixed::ratio(1, 2) => Need::Urgent,
            _ => self.comparison.need(),
        }
    }

    /// Takes the thread's next sample. Returns false if that lacks what `estimator` reads.
    pub fn observe(&mut self, estimator: Estimator<'_>, sample: &Sample) -> Result<bool> {
        let on_big_core = match estimator {
            Estimator::Sample => return Ok(self.compare(sample)),
            Estimator::Model(model) => {
                let factor = model.on(sample.core_type).predict(&Features::of(sample));
                return Ok(factor.map(|factor| self.read(factor)).is_some());
            }
            _ if sample.core_type == CoreType::Small => {
                self.recall(Phase::of(sample));
                return Ok(true);
            }
            Estimator::Director(scores) => (sample.thread_class)
                .and_then(|class| scores.get(usize::from(class)))
                .map(|scores| director_factor(*scores)),
            Estimator::ModelBig(model) => model.big.predict(&Features::of(sample)),
        };
        self.miss_rate = Average::default();
        if let Some(factor) = on_big_core {
            let phase = Phase::of(sample).unwrap_or_default();
            self.history.record(phase, clamp_factor(factor))?;
            self.read(factor);
        }
        Ok(on_big_core.is_some())
    }

    fn read(&mut self, factor: Fixed) {
        self.factor.add(clamp_factor(factor));
        self.readings = self.readings.wrapping_add(1);
    }

    fn compare(&mut self, sample: &Sample) -> bool {
        let instructions = sample.count(PerfEvent::Instructions).unwrap_or(0);
        if instructions == 0 || sample.run_time_ns == 0 {
            return false;
        }
        let speed = Fixed::ratio(instructions, sample.run_time_ns);
        let was_outdated = !self.comparison.is_current;
        if let Some(factor) = self.comparison.add(sample.core_type, speed) {
            if was_outdated {
                self.factor.loosen();
            }
            self.read(factor);
        }
        true
    }

    fn recall(&mut self, phase: Option<Phase>) {
        let found = phase.and_then(|phase| self.history.look_up(phase));
        self.miss_rate.add(Fixed::whole(found.is_none().into()));
        if let Some(factor) = found.or_else(|| self.history.mean()) {
            self.factor.add(factor);
        }
    }
}

fn clamp_factor(factor: Fixed) -> Fixed {
    let min = Fixed::ratio(1, MAX_FACTOR.into());
    factor.max(min).min(Fixed::whole(MAX_FACTOR))
}

/// The mean of the first few values, and then a moving average with the same weight.
///
/// It is packed, because every thread has five.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed)]
struct Average {
    value: Fixed,
    count: u8,
}

impl Average {
    const MEMORY: u8 = 4;

    fn get(&self) -> Option<Fixed> {
        (self.count > 0).then_some(self.value)
    }

    fn add(&mut self, value: Fixed) {
        self.count = self.count.saturating_add(1).min(Self::MEMORY);
        let old = self.value;
        self.value = old + (value - old) / Fixed::whole(self.count.into());
    }

    /// Lets the next value weigh as much as all before it.
    fn loosen(&mut self) {
        self.count = self.count.min(1);
    }
}

/// How far apart two positive numbers are, as a share of the larger.
fn relative_gap(one: Fixed, other: Fixed) -> Fixed {
    (one - other).abs() / one.max(other)
}
