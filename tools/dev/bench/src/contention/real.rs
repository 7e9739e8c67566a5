// SPDX-License-Identifier: GPL-2.0

//! The part in which Debian's programs run on `cache8`, whose caches the emulator models.

mod classes;
mod figures;
mod machine;
mod mixes;
mod programs;

use super::{comparison::Score, Variant};
use crate::figures::Figures;
use crate::options::{Choice, Options, LOCKSTEP_REPEATS};
use crate::results::ResultsFolder;
use crate::trials::{interleave, Trials};
use anyhow::Result;
use clap::ValueEnum;
use machine::{Machine, Outcome};
use mixes::Mix;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const QUICK_MIXES: [Mix; 2] = [Mix::M3, Mix::M6];
const VARIANTS: [Variant; 5] = [
    Variant::Stock,
    Variant::Lfoc,
    Variant::Dino,
    Variant::Dc,
    Variant::Fair,
];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options<Mix, Variant>,
    /// The repeat that this guest runs, from 0. In a whole run each has a guest of its own.
    #[arg(long, required_unless_present = "quick", conflicts_with = "quick")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::from(0..LOCKSTEP_REPEATS as u64))]
    repeat: Option<usize>,
    /// Only run each program alone with few ways and with all, and show its class.
    #[arg(long, conflicts_with = "results")]
    profile: bool,
}

#[derive(Serialize)]
struct Runs {
    /// The seconds that each program takes on the idle machine.
    alone_s: BTreeMap<&'static str, f64>,
    #[serde(flatten)]
    trials: Trials<Mix, Variant, Outcome>,
}

fn name_of_runs(repeat: usize) -> String {
    format!("contention-real-{repeat}")
}

pub fn run(arguments @ Arguments { options, .. }: &Arguments) -> Result<()> {
    let mut machine = Machine::new()?;
    if arguments.profile {
        return classes::print(&mut machine);
    }
    let variants = options.variants_or(&VARIANTS);
    for &variant in &variants {
        machine.plugins.load(variant)?;
    }
    machine.plugins.set(&options.settings)?;

    let mixes = options.workloads_or(Mix::value_variants(), &QUICK_MIXES);
    let mut names = BTreeSet::new();
    for mix in &mixes {
        let members = mix.members()?;
        println!("mix {}: {}", mix.name(), members.join(" "));
        names.extend(members);
    }
    println!("running each program alone");
    let alone = |name| Ok((name, machine.alone(name)?));
    let mut cases = interleave(options.repeats(), &mixes, &variants);
    cases.retain(|case| arguments.repeat.is_none_or(|repeat| repeat == case.0));
    let mut runs = Runs {
        alone_s: names.into_iter().map(alone).collect::<Result<_>>()?,
        trials: Trials::new(cases.len()),
    };
    let measured = runs.trials.run(&cases, |(repeat, mix, variant)| {
        machine.run(variant, &mix.start_order(repeat)?, &runs.alone_s)
    });
    match arguments.repeat.map(name_of_runs) {
        Some(name) => options.results.save_runs(&name, &runs).and(measured),
        None => measured.and_then(|()| figures::print(&runs.trials)),
    }
}

/// Prints and returns the figures of the runs that the guests have saved.
pub(super) fn conclude(results: &ResultsFolder) -> Result<Figures> {
    let mut trials = Trials::<Mix, Variant, Score>::new(0);
    for repeat in 0..LOCKSTEP_REPEATS {
        trials.append(results.read_runs(&name_of_runs(repeat))?);
    }
    figures::print(&trials)?;
    Ok(figures::all(&trials))
}
