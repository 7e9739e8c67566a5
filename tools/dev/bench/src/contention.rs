// SPDX-License-Identifier: GPL-2.0

//! The contention benchmark: do the plugins even out slowdowns, knowing only what counters say?
//!
//! In one part [`real`] programs run on the emulator's caches. In the other, load programs follow
//! [`profiles`]. Several guests share the work, and [`conclude`] gathers what they have saved.

mod comparison;
mod plugins;
pub mod profiles;
pub mod real;

use crate::{inputs::SplitMix64, results::ResultsFolder};
use anyhow::{ensure, Result};
use clap::ValueEnum;
use corral_algorithms::Class;

/// The thesis's, in misses per 1,000 cycles.
const STREAMING_THRESHOLD: u32 = 10;
/// The seeds that draw the mixes, and the orders in which their programs start.
const MIX_SEED: u64 = 3;
const ORDER_SEED: u64 = 4;

const CLASSES: [Class; 3] = [Class::Streaming, Class::Sensitive, Class::Light];
/// How many of eight programs are of each class, in each mix.
const COMPOSITIONS: [[usize; 3]; 8] = [
    [1, 3, 4],
    [2, 2, 4],
    [2, 3, 3],
    [2, 4, 2],
    [3, 3, 2],
    [4, 3, 1],
    [3, 2, 3],
    [3, 4, 1],
];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    Stock,
    Lfoc,
    Dino,
    DinoLfoc,
    Dc,
    Fair,
}

impl Variant {
    fn plugins(self) -> &'static [&'static str] {
        match self {
            Self::Stock => &[],
            Self::Lfoc => &["lfoc"],
            Self::Dino => &["dino"],
            Self::DinoLfoc => &["dino", "lfoc"],
            Self::Dc => &["dc"],
            Self::Fair => &["fair"],
        }
    }

    fn with_plugins() -> impl Iterator<Item = Self> {
        let all = Self::value_variants().iter().copied();
        all.filter(|&variant| variant != Self::Stock)
    }
}

/// Draws a mix for each of `compositions`. A program is in a mix twice only if all of its class are
/// in it already.
fn draw_mixes<'a>(
    programs: &[(&'a str, Class)],
    compositions: impl Iterator<Item = [usize; 3]>,
) -> Result<Vec<Vec<&'a str>>> {
    let mut random = SplitMix64(MIX_SEED);
    let draw_mix = |composition: [usize; 3]| {
        let mut mix = Vec::new();
        for (class, count) in CLASSES.into_iter().zip(composition) {
            let members = programs.iter().filter(|program| program.1 == class);
            let mut names = Vec::from_iter(members.map(|program| program.0));
            ensure!(!names.is_empty(), "no program is {}", class.name());
            random.shuffle(&mut names);
            mix.extend(names.into_iter().cycle().take(count));
        }
        Ok(mix)
    };
    compositions.map(draw_mix).collect()
}

/// Saves the figures of all parts in one file.
pub fn conclude(results: &ResultsFolder) -> Result<()> {
    let figures = real::conclude(results)?;
    let parts = [profiles::NAME, profiles::decisions::NAME];
    results.save_figures("contention", &figures, &parts)
}

#[test]
fn a_mix_has_its_composition_and_repeats_programs_evenly() {
    let programs = [
        ("a", Class::Streaming),
        ("b", Class::Streaming),
        ("c", Class::Sensitive),
        ("d", Class::Light),
        ("e", Class::Light),
    ];
    let mut mixes = draw_mixes(&programs, [[4, 1, 2], [2, 3, 0]].into_iter()).unwrap();
    mixes.iter_mut().for_each(|mix| mix.sort());
    assert_eq!([mixes[0].concat(), mixes[1].concat()], ["aabbcde", "abccc"]);
    assert!(draw_mixes(&programs[..3], [[1, 1, 1]].into_iter()).is_err());
}
