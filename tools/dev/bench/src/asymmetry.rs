// SPDX-License-Identifier: GPL-2.0

//! The guest's half of the asymmetry benchmark: does `hsp` beat `aarr` with its own estimators?
//!
//! `Documentation/results/methods.rst` gives the method.

mod report;
mod rig;

use crate::inputs::Random;
use crate::loads::Runs;
use crate::schedule::{save, schedule};
use anyhow::{Context, Result};
use clap::ValueEnum;
use corral_sim::{traces, workloads};
use corral_stats::metrics::aggregate_speedup;
use rig::Rig;
use std::{fs, path};

const TRACES: &str = "../shared/data/sf/traces.csv";
const MIXES: &str = "../shared/data/sf/mixes.csv";
const FIGURES: &str = "asymmetry.json";
const ORDER_SEED: u64 = 5;
const QUICK_MIX: Mix = Mix::First;

pub type Options = crate::options::Options<Mix, Variant>;

/// The first lines of [`MIXES`].
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mix {
    #[value(name = "1")]
    First,
    #[value(name = "2")]
    Second,
    #[value(name = "3")]
    Third,
    #[value(name = "4")]
    Fourth,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Variant {
    Aarr,
    Sample,
    Td,
    /// The estimator `model`, trained on the testbed.
    Trained,
}

impl Variant {
    fn name(self) -> &'static str {
        match self {
            Self::Aarr => "aarr",
            Self::Sample => "hsp_sample",
            Self::Td => "hsp_td_modelled",
            Self::Trained => "hsp_trained",
        }
    }

    /// That of `hsp`.
    fn estimator(self) -> Option<&'static str> {
        match self {
            Self::Aarr => None,
            Self::Sample => Some("sample"),
            Self::Td => Some("td"),
            Self::Trained => Some("model"),
        }
    }
}

/// One mix under one variant, once.
struct Trial {
    repeat: usize,
    mix: usize,
    variant: Variant,
    programs: Vec<(String, Runs)>,
    asp: f64,
    moves_per_second: f64,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = options.results.as_ref().map(path::absolute).transpose()?;
    let traces = traces::read(TRACES, traces::Estimates::Td)?;
    let mixes = workloads::read(MIXES, &traces)?;
    let (mut chosen, variants) = (options.workloads(), options.variants());
    if options.is_quick() {
        chosen.retain(|&mix| options.names(mix) || mix == QUICK_MIX);
    }
    let rig = Rig::new(TRACES, &options.settings)?;
    let names = Vec::from_iter(traces.iter().map(|(name, _)| name));
    if variants.contains(&Variant::Trained) {
        rig.train(&names)?;
    }
    let small_seconds = rig.on_a_small_core(&names)?;
    println!("a run takes {small_seconds:.3} s on a small core");

    let mut trials = Vec::new();
    let schedule = schedule(options.repeats(), chosen.len(), &variants);
    let outcome = schedule.iter().try_for_each(|&(repeat, index, variant)| {
        let mix = chosen[index] as usize;
        let title = format!("mix {} {}", mix + 1, variant.name());
        let mut names = mixes.get(mix).context("too few mixes")?.names.clone();
        // The first to start get the big cores, so each repeat has its own order.
        Random((ORDER_SEED << 32) | ((mix as u64) << 16) | repeat as u64).shuffle(&mut names);
        let (runs, moves_per_second) = rig.run(variant, &names).context(title.clone())?;
        let asp = aggregate_speedup(runs.iter().map(|it| small_seconds / it.mean_seconds()));
        let (number, total) = (trials.len() + 1, schedule.len());
        println!("{number:3}/{total} {title:24}ASP {asp:.3}  {moves_per_second:.1} moves a second");
        trials.push(Trial {
            repeat,
            mix,
            variant,
            programs: names.into_iter().zip(runs).collect(),
            asp,
            moves_per_second,
        });
        anyhow::Ok(())
    });
    if let Some(folder) = &folder {
        // Also after a failure, which the runs before it may explain.
        let runs = report::raw_runs(&trials, small_seconds);
        save(folder, "asymmetry-modelled-runs.json", &runs)?;
    }
    outcome?;
    report::print(&trials);
    if let Some(folder) = &folder {
        let simulated = fs::read(folder.join(FIGURES)).context("the simulated half comes first")?;
        let mut figures: serde_json::Map<_, _> = serde_json::from_slice(&simulated)?;
        figures.extend(report::figures(&trials));
        save(folder, FIGURES, &figures.into())?;
    }
    Ok(())
}
