// SPDX-License-Identifier: GPL-2.0

//! The mixes, which a seed draws from the profiles by class.

use crate::{inputs::SplitMix64, testbed::NumberedMix};
use anyhow::{ensure, Result};
use corral_algorithms::Class;
use corral_sim::profiles::{self, Profiles};
use corral_sim::CYCLES_PER_NS;
use std::path::Path;

const SEED: u64 = 3;
/// The thesis's, in misses per 1,000 cycles.
const STREAMING_THRESHOLD: u32 = 10;

const CLASSES: [Class; 3] = [Class::Streaming, Class::Sensitive, Class::Light];
/// How many programs of each class each [`Mix`] has.
const COMPOSITIONS: [[usize; 3]; 6] = [
    [1, 3, 4],
    [2, 2, 4],
    [2, 3, 3],
    [2, 4, 2],
    [3, 3, 2],
    [4, 3, 1],
];

pub type Mix = NumberedMix<{ COMPOSITIONS.len() }>;

/// How long a run lasts with the machine to itself.
pub const ALONE_SECONDS: f64 = 2.25;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Measured,
    Synthetic,
}

impl Source {
    pub fn best() -> Self {
        if Path::new(Self::Measured.file()).exists() {
            Self::Measured
        } else {
            Self::Synthetic
        }
    }

    /// From the top of the checkout.
    pub fn file(self) -> &'static str {
        match self {
            Self::Measured => "../shared/data/cache/metrics.csv",
            Self::Synthetic => "samples/profiles/synthetic.csv",
        }
    }

    pub fn description(self) -> String {
        match self {
            Self::Measured => format!("measured ones, from {}", self.file()),
            Self::Synthetic => format!("synthetic, from {}", self.file()),
        }
    }
}

pub struct Suite {
    pub source: Source,
    pub profiles: Profiles,
    /// The names of the programs of each mix.
    pub mixes: Vec<Vec<String>>,
}

impl Suite {
    pub fn new(source: Source) -> Result<Self> {
        let profiles = profiles::read(source.file())?;
        Ok(Self {
            source,
            mixes: draw(&profiles)?,
            profiles,
        })
    }

    pub fn class(&self, name: &str) -> Result<Class> {
        Ok(Class::of(self.profiles.get(name)?, STREAMING_THRESHOLD))
    }

    /// The length of a run of the program `name`.
    pub fn instructions(&self, name: &str) -> Result<u64> {
        let ipc = self.profiles.get(name)?.ipc.at(self.profiles.ways());
        Ok((f64::from(ipc) * CYCLES_PER_NS * 1e9 * ALONE_SECONDS) as u64)
    }
}

/// No program is in a mix twice.
fn draw(profiles: &Profiles) -> Result<Vec<Vec<String>>> {
    let mut random = SplitMix64(SEED);
    let draw_mix = |composition: [usize; 3]| {
        let mut mix = Vec::new();
        for (class, count) in CLASSES.into_iter().zip(composition) {
            let is_member = |profile| Class::of(profile, STREAMING_THRESHOLD) == class;
            let members = profiles.iter().filter(|&(_, profile)| is_member(profile));
            let mut names = Vec::from_iter(members.map(|(name, _)| name.to_owned()));
            ensure!(names.len() >= count, "too few profiles are {class:?}");
            random.shuffle(&mut names);
            mix.extend(names.into_iter().take(count));
        }
        Ok(mix)
    };
    COMPOSITIONS.into_iter().map(draw_mix).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mix_has_its_composition_and_no_program_twice() {
        let profiles = profiles::read(format!("../../../{}", Source::Synthetic.file())).unwrap();
        for (mut mix, composition) in draw(&profiles).unwrap().into_iter().zip(COMPOSITIONS) {
            mix.sort();
            mix.dedup();
            let count = |prefix| mix.iter().filter(|name| name.starts_with(prefix)).count();
            assert_eq!(["stream", "cache", "light"].map(count), composition);
        }
    }
}
