// SPDX-License-Identifier: GPL-2.0

//! The contention benchmark: do the plugins even out slowdowns, knowing only what counters say?
//!
//! `Documentation/results/methods.rst` gives the method.

pub mod decisions;
pub mod mixes;
mod report;
pub mod rig;
pub mod variant;

use crate::inputs::Random;
use crate::plugin::Echo;
use crate::schedule::{load_figures, save, schedule};
use anyhow::{Context, Result};
use corral_stats::metrics::Metrics;
use mixes::{Mix, Source, Suite};
use rig::{Outcome, Rig};
use std::collections::BTreeMap;
use std::path;
use variant::Variant;

pub type Options = crate::options::Options<Mix, Variant>;

const ORDER_SEED: u64 = 4;
const QUICK_MIXES: [Mix; 3] = [Mix::Second, Mix::Fourth, Mix::Sixth];

/// One mix under one variant, once.
struct Trial {
    repeat: usize,
    mix: usize,
    variant: Variant,
    /// In the order in which they were started.
    names: Vec<String>,
    slowdowns: Vec<f64>,
    outcome: Outcome,
}

impl Trial {
    fn metrics(&self) -> Metrics {
        Metrics::of(&self.slowdowns)
    }
}

struct Results {
    source: Source,
    /// The seconds that each program takes with a cache to itself.
    alone: BTreeMap<String, f64>,
    trials: Vec<Trial>,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = options.results.as_ref().map(path::absolute).transpose()?;
    let suite = Suite::new(Source::best())?;
    let (mixes, variants) = (chosen_mixes(options), options.variants());
    println!("the profiles are {}", suite.source.description());
    for &mix in &mixes {
        println!("mix {}: {}", mix + 1, suite.mixes[mix].join(" "));
    }

    let mut rig = Rig::new(&suite, Echo::Off)?;
    for variant in &variants {
        rig.load(*variant)?;
    }
    for (name, value) in &options.settings {
        let (plugin, parameter) = name
            .split_once('.')
            .context("name the plugin of each setting, as in dc.period_ms=200")?;
        rig.set(plugin, parameter, value)?;
    }
    println!("running each program alone");
    let names = mixes.iter().flat_map(|&mix| &suite.mixes[mix]);
    let mut results = Results {
        source: suite.source,
        alone: rig.alone(names)?,
        trials: Vec::new(),
    };

    let outcome = measure(options, &suite, &rig, &mut results);
    if let Some(folder) = &folder {
        // Also after a failure, which the runs before it may explain.
        save(folder, "contention-runs.json", &report::raw_runs(&results))?;
    }
    outcome?;
    report::print(&results);
    if let Some(folder) = &folder {
        let mut figures = report::figures(&results);
        figures.extend(load_figures(folder, decisions::FILE)?);
        save(folder, "contention.json", &figures.into())?;
    }
    Ok(())
}

/// The indices of the mixes to run.
fn chosen_mixes(options: &Options) -> Vec<usize> {
    let mut mixes = options.workloads();
    if options.is_quick() {
        mixes.retain(|mix| options.names(*mix) || QUICK_MIXES.contains(mix));
    }
    mixes.into_iter().map(|mix| mix as usize).collect()
}

fn measure(options: &Options, suite: &Suite, rig: &Rig, results: &mut Results) -> Result<()> {
    let mixes = chosen_mixes(options);
    let schedule = schedule(options.repeats(), mixes.len(), &options.variants());
    for (index, &(repeat, mix, variant)) in schedule.iter().enumerate() {
        let mix = mixes[mix];
        let names = start_order(&suite.mixes[mix], mix, repeat);
        let title = format!("mix {} {}", mix + 1, variant.name());
        let outcome = rig.run(variant, &names).with_context(|| title.clone())?;
        let each = names.iter().zip(&outcome.programs);
        let slowdowns = each.map(|(name, it)| it.mean_seconds() / results.alone[name]);
        let trial = Trial {
            repeat,
            mix,
            variant,
            slowdowns: slowdowns.collect(),
            names,
            outcome,
        };
        let (
            Metrics {
                unfairness, stp, ..
            },
            total,
        ) = (trial.metrics(), schedule.len());
        let (number, seconds) = (index + 1, trial.outcome.seconds);
        println!("{number:3}/{total} {title:18}{seconds:5.1} s  unfairness {unfairness:.3}  STP {stp:.3}");
        results.trials.push(trial);
    }
    Ok(())
}

/// Linux places programs as they come, so each repeat has its own order, for all variants.
fn start_order(names: &[String], mix: usize, repeat: usize) -> Vec<String> {
    let mut names = names.to_vec();
    Random((ORDER_SEED << 32) | ((mix as u64) << 16) | repeat as u64).shuffle(&mut names);
    names
}
