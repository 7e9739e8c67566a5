// SPDX-License-Identifier: GPL-2.0

//! The contention benchmark: do the plugins even out slowdowns, knowing only what counters say?

pub mod decisions;
mod figures;
pub mod machine;
pub mod mixes;

use crate::options::Choice;
use crate::testbed::NumberedMix;
use crate::trials::interleave;
use anyhow::{Context, Result};
use clap::ValueEnum;
use machine::{Machine, Outcome};
use mixes::{Mix, Source, Suite};
use serde::Serialize;
use std::collections::BTreeMap;

pub type Options = crate::options::Options<Mix, Variant>;
type Trials = crate::trials::Trials<Mix, Variant, Outcome>;

const ORDER_SEED: u64 = 4;
const QUICK_MIXES: [Mix; 3] = [NumberedMix(1), NumberedMix(3), NumberedMix(5)];

/// The thesis's machine has 76,000 MB/s for the 20 cores of a socket. This is the share of four.
const PEAK_MBPS: u32 = 15_200;
/// The plugins that are told the peak, as an operator would tell them.
const TOLD_THE_PEAK: [&str; 2] = ["dc", "fair"];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    Stock,
    Dino,
    DinoLfoc,
    Dc,
    Fair,
}

impl Variant {
    const WITH_PLUGINS: [Self; 4] = [Self::Dino, Self::DinoLfoc, Self::Dc, Self::Fair];

    fn plugins(self) -> &'static [&'static str] {
        match self {
            Self::Stock => &[],
            Self::Dino => &["dino"],
            Self::DinoLfoc => &["dino", "lfoc"],
            Self::Dc => &["dc"],
            Self::Fair => &["fair"],
        }
    }
}

#[derive(Serialize)]
struct Runs {
    profiles: &'static str,
    /// The seconds that each program takes with a cache to itself.
    alone_s: BTreeMap<String, f64>,
    #[serde(flatten)]
    trials: Trials,
}

pub fn run(options @ Options { results, .. }: &Options) -> Result<()> {
    let suite = Suite::new(Source::best())?;
    let mixes = options.workloads_or(Mix::value_variants(), &QUICK_MIXES);
    println!("the profiles are {}", suite.source.description());
    for mix in &mixes {
        println!("mix {}: {}", mix.name(), suite.mixes[mix.0].join(" "));
    }

    let mut machine = Machine::new(&suite)?;
    for variant in options.variants() {
        machine.load(variant)?;
    }
    for (name, value) in &options.settings {
        let (plugin, parameter) = name
            .split_once('.')
            .context("name the plugin of each setting, as in dc.period_ms=200")?;
        machine.plugin(plugin)?.set(parameter, value)?;
    }
    println!("running each program alone");
    let cases = interleave(options.repeats(), &mixes, &options.variants());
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
    let figures = figures::all(&runs.trials, suite.source);
    results.save_figures("contention", &figures, &[decisions::NAME])
}
