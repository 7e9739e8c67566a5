// SPDX-License-Identifier: GPL-2.0

//! A policy, and what it is allowed to know.

use super::suite::Suite;
use anyhow::{Context, Result};
use corral_policy::Profile;
use corral_sim::{command::ONLINE_NOISE_PERCENT, simulate, Catalog, Choice, Mode, Outcome, Setup};
use std::iter::zip;

pub const NOISE_PERCENT: f64 = 10.0;
const ONLINE_SECONDS: u32 = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    /// The policy is told the true curves.
    Exact(&'static str),
    /// It is told blurred ones.
    Noisy(&'static str),
    /// It is told nothing.
    Online(&'static str),
    /// LFOC+ on whichever mapping to two groups turns out least unfair.
    BestMapping,
    /// Divide&Content without the first placement that Corral adds.
    ThesisDc,
}

/// For each mix, the outcome of each draw of the noise.
pub type Outcomes = Vec<Vec<Outcome>>;

impl Variant {
    pub fn name(self) -> String {
        match self {
            Self::Exact(policy) => policy.replace('+', "_"),
            Self::Noisy(policy) => format!("{policy}_noisy"),
            Self::Online(policy) => format!("{policy}_online"),
            Self::BestMapping => "best_mapping".into(),
            Self::ThesisDc => "dc_thesis".into(),
        }
    }

    pub fn run(self, suite: &Suite, draws: u64) -> Result<Outcomes> {
        let online = Mode::Online {
            seconds: ONLINE_SECONDS,
        };
        let (policy, mode, noise_percent, draws) = match self {
            Self::Exact(policy) => (policy, Mode::Offline, 0.0, 1),
            Self::Noisy(policy) => (policy, Mode::Offline, NOISE_PERCENT, draws),
            Self::Online(policy) => (policy, online, ONLINE_NOISE_PERCENT, draws),
            Self::BestMapping => ("lfoc", Mode::Offline, 0.0, 1),
            Self::ThesisDc => ("dc", Mode::Offline, 0.0, 1),
        };
        let mut choice = suite.choose(policy)?;
        if self == Self::ThesisDc {
            Catalog::builtin().set(&mut choice, "first_placement=0")?;
        }
        let mixes = suite.mixes.iter().map(|mix| {
            let outcomes = (0..draws).map(|draw| {
                let setup = Setup {
                    mode,
                    noise_percent,
                    seed: (draw << 32) | mix.line as u64,
                    ..suite.setup
                };
                match self {
                    Self::BestMapping => best_mapping(&choice, &setup, &mix.programs),
                    _ => simulate(&choice, &setup, &mix.programs),
                }
            });
            let outcomes: Result<_> = outcomes.collect();
            outcomes.with_context(|| format!("{} on mix {}", self.name(), mix.line))
        });
        mixes.collect()
    }
}

/// Programs start in their order and LFOC+ moves none, so each order is a mapping.
fn best_mapping(choice: &Choice, setup: &Setup, programs: &[&Profile]) -> Result<Outcome> {
    let count = programs.len();
    // The groups are alike, so the first program can stay in the first.
    let halves =
        (0..1u32 << count).filter(|set| set.count_ones() as usize == count / 2 && set & 1 == 0);
    let outcomes = halves.map(|second| {
        let mut order = Vec::from_iter(0..count);
        order.sort_by_key(|index| (second >> index) & 1);
        let mapped = Vec::from_iter(order.iter().map(|&index| programs[index]));
        let mut outcome = simulate(choice, setup, &mapped)?;
        for (index, program) in zip(order, outcome.programs.clone()) {
            outcome.programs[index] = program;
        }
        Ok(outcome)
    });
    let outcomes = outcomes.collect::<Result<Vec<_>>>()?.into_iter();
    let best = outcomes.min_by(|a, b| a.metrics.unfairness.total_cmp(&b.metrics.unfairness));
    best.context("there is no mapping")
}
