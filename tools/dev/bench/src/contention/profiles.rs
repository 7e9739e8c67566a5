// SPDX-License-Identifier: GPL-2.0

//! The part in which load programs follow profiles, on a machine of the size of the thesis's.

pub mod decisions;
mod figures;
pub mod machine;
pub mod mixes;

use super::{Variant, ORDER_SEED};
use crate::options::Choice;
use crate::testbed::NumberedMix;
use crate::trials::interleave;
use anyhow::Result;
use clap::ValueEnum;
use machine::{Machine, Outcome};
use mixes::{Mix, Scale, Source, Suite};
use serde::Serialize;
use std::collections::BTreeMap;

pub type Options = crate::options::Options<Mix, Variant>;
type Trials = crate::trials::Trials<Mix, Variant, Outcome>;

pub const NAME: &str = "contention-profiles";
const QUICK_MIXES: [Mix; 3] = [NumberedMix(1), NumberedMix(3), NumberedMix(5)];
/// Those of the thesis, and `fair`.
const VARIANTS: [Variant; 5] = [
    Variant::Stock,
    Variant::Dino,
    Variant::DinoLfoc,
    Variant::Dc,
    Variant::Fair,
];
/// The plugins that are told the peak, as an operator would tell them.
const TOLD_THE_PEAK: [&str; 2] = ["dc", "fair"];

#[derive(Serialize)]
struct Runs {
    profiles: &'static str,
    /// The seconds that each program takes with a cache to itself.
    alone_s: BTreeMap<String, f64>,
    #[serde(flatten)]
    trials: Trials,
}

pub fn run(options @ Options { results, .. }: &Options) -> Result<()> {
    let suite = Suite::new(Source::best(), Scale::THESIS)?;
    let mixes = options.workloads_or(Mix::value_variants(), &QUICK_MIXES);
    println!("the profiles are {}", suite.source.description());
    for mix in &mixes {
        println!("mix {}: {}", mix.name(), suite.mixes[mix.0].join(" "));
    }

    let (mut machine, variants) = (Machine::new(&suite)?, options.variants_or(&VARIANTS));
    for &variant in &variants {
        machine.load(variant)?;
    }
    machine.plugins.set(&options.settings)?;
    println!("running each program alone");
    let cases = interleave(options.repeats(), &mixes, &variants);
    let mut runs = Runs {
        profiles: suite.source.file(),
        alone_s: machine.alone(mixes.iter().flat_map(|mix| &suite.mixes[mix.0]))?,
        trials: Trials::new(cases.len()),
    };
    let measured = runs.trials.run(&cases, |(repeat, mix, variant)| {
        let names = mix.start_order(&suite.mixes[mix.0], ORDER_SEED, repeat);
        machine.run(variant, &names, |name| runs.alone_s[name])
    });
    results.save_runs("contention", &runs).and(measured)?;

    figures::print(&runs.trials)?;
    println!("\nThe profiles are {}.", suite.source.description());
    results.save_figures(NAME, &figures::all(&runs.trials, suite.source), &[])
}
