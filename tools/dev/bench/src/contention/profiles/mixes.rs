// SPDX-License-Identifier: GPL-2.0

//! The mixes, which a seed draws from the profiles by class.

use crate::contention::{draw_mixes, COMPOSITIONS, STREAMING_THRESHOLD};
use crate::testbed::NumberedMix;
use anyhow::Result;
use corral_algorithms::Class;
use corral_sim::profiles::{self, Profiles};
use corral_sim::CYCLES_PER_NS;
use std::path::Path;

pub const CACHES: usize = 2;
/// They have the first of the [`COMPOSITIONS`].
const MIXES: usize = 6;

pub type Mix = NumberedMix<MIXES>;

/// The size of a machine, which has a program on each CPU, and the length of their runs.
#[derive(Clone, Copy)]
pub struct Scale {
    pub cpus_per_cache: usize,
    /// How long a run lasts with the machine to itself.
    pub alone_seconds: f64,
}

impl Scale {
    pub const THESIS: Self = Self {
        cpus_per_cache: 20,
        // A mix then lasts about five times as long as it takes to sweep 20 programs in turn.
        alone_seconds: 3.5,
    };
    /// For the demo, and for counting the instructions of decisions.
    pub const SMALL: Self = Self {
        cpus_per_cache: 4,
        alone_seconds: 2.25,
    };

    pub fn cpus(self) -> usize {
        CACHES * self.cpus_per_cache
    }

    /// Where each cache's memory saturates. A CPU has as much as on the thesis's machine.
    pub fn peak_mbps(self) -> u32 {
        (76_000 * self.cpus_per_cache / Self::THESIS.cpus_per_cache) as u32
    }
}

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
    pub scale: Scale,
    pub profiles: Profiles,
    /// The names of the programs of each mix.
    pub mixes: Vec<Vec<String>>,
}

impl Suite {
    pub fn new(source: Source, scale: Scale) -> Result<Self> {
        let profiles = profiles::read(source.file())?;
        Ok(Self {
            source,
            scale,
            mixes: draw(&profiles, scale)?,
            profiles,
        })
    }

    pub fn class(&self, name: &str) -> Result<Class> {
        Ok(Class::of(self.profiles.get(name)?, STREAMING_THRESHOLD))
    }

    /// The length of a run of the program `name`.
    pub fn instructions(&self, name: &str) -> Result<u64> {
        let ipc = self.profiles.get(name)?.ipc.at(self.profiles.ways());
        Ok((f64::from(ipc) * CYCLES_PER_NS * 1e9 * self.scale.alone_seconds) as u64)
    }
}

fn draw(profiles: &Profiles, scale: Scale) -> Result<Vec<Vec<String>>> {
    let classify = |(name, profile)| (name, Class::of(profile, STREAMING_THRESHOLD));
    let programs = Vec::from_iter(profiles.iter().map(classify));
    let scaled = |composition: &[usize; 3]| composition.map(|eighths| eighths * scale.cpus() / 8);
    let mixes = draw_mixes(&programs, COMPOSITIONS[..MIXES].iter().map(scaled))?;
    let owned = |mix: Vec<&str>| mix.into_iter().map(String::from).collect();
    Ok(mixes.into_iter().map(owned).collect())
}

#[test]
fn each_mix_has_its_composition_at_each_scale() {
    let profiles = profiles::read(format!("../../../{}", Source::Synthetic.file())).unwrap();
    for (scale, factor) in [(Scale::SMALL, 1), (Scale::THESIS, 5)] {
        let mixes = draw(&profiles, scale).unwrap();
        for (mix, composition) in mixes.iter().zip(COMPOSITIONS) {
            let count = |prefix| mix.iter().filter(|name| name.starts_with(prefix)).count();
            let expected = composition.map(|count| count * factor);
            assert_eq!(["stream", "cache", "light"].map(count), expected);
        }
    }
}
