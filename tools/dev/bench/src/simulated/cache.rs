// SPDX-License-Identifier: GPL-2.0

//! The cache benchmark: the policies for caches and memory on measured profiles.

mod suite;
mod variant;

use super::{add_mean, save_runs, Options};
use crate::figures::{print_table, row, Figures};
use crate::stats::quotients;
use anyhow::Result;
use corral_sim::{profiles, Outcome};
use corral_stats::{mean_of, metrics::Metrics};
use std::iter::zip;
use suite::Suite;
use variant::{Outcomes, NOISE_PERCENT};

/// Its lists have an entry for each program.
#[derive(serde::Serialize)]
struct Run {
    suite: String,
    variant: String,
    mix: usize,
    draw: usize,
    settled: Option<bool>,
    programs: Vec<String>,
    groups: Vec<u32>,
    masks: Vec<String>,
    caps_mbps: Vec<Option<u32>>,
    slowdowns: Vec<f64>,
}

pub fn run(options: &Options) -> Result<()> {
    let (random_mixes, draws) = if options.quick { (24, 1) } else { (120, 5) };
    let profiles = profiles::read(options.data.join("metrics.csv"))?;
    let mut suites = suite::of_pbbcache(&options.data, &profiles, random_mixes)?;
    let second_set = options.data.with_file_name("cache-zaragoza");
    let second_profiles;
    if second_set.is_dir() {
        second_profiles = profiles::read(second_set.join("metrics.csv"))?;
        suites.extend(suite::of_zaragoza(&second_profiles, random_mixes)?);
    } else {
        let folder = second_set.display();
        corral_io::print(format!(
            "skipped: the second set of profiles, which belongs in {folder}"
        ))?;
    }

    let (mut figures, mut runs) = (Figures::default(), Vec::new());
    for suite in suites {
        let mut all = Vec::new();
        for variant in suite.variants {
            let outcomes = variant.run(&suite, draws)?;
            add_runs(&mut runs, &suite, &variant.name(), &outcomes);
            all.push(outcomes);
        }
        report(&mut figures, &suite, &all)?;
    }
    corral_io::print(format!(
        "\nSimulated. Means over the mixes, with 95% intervals. fair is scored by the model that it\n\
         searches; a noisy row sees each point of its curves off by up to {NOISE_PERCENT}%, and an \
         online row\nsees no curves and learns from modelled counters."
    ))?;
    save_runs(&options.results, "cache", &runs)?;
    options.results.save_figures("cache", &figures, &[])
}

/// Adds the figures of `suite` and prints its table, from the outcomes of `all` its variants.
fn report(figures: &mut Figures, suite: &Suite, all: &[Outcomes]) -> Result<()> {
    let variants = || zip(suite.variants, all);
    let unfairness = |outcomes| per_mix(outcomes, |metrics| metrics.unfairness);
    let references = || variants().filter(|(variant, _)| suite.references.contains(variant));

    let mut rows = vec![row!["", "unfairness", "STP"]];
    rows[0].extend(references().map(|(variant, _)| format!("vs {}", variant.name())));
    for (variant, outcomes) in variants() {
        let (name, infix) = (variant.name(), &suite.infix);
        let (own, stp) = (
            unfairness(outcomes),
            per_mix(outcomes, |metrics| metrics.stp),
        );
        let mut row = row![name];
        row.push(add_mean(figures, format!("{name}{infix}_unfairness"), &own));
        row.push(add_mean(figures, format!("{name}{infix}_stp"), &stp));
        for (reference, theirs) in references() {
            let ratios = quotients(&own, &unfairness(theirs));
            let figure = format!("{name}{}_vs_{}", suite.ratio_infix, reference.name());
            row.push(add_mean(figures, figure, &ratios));
        }
        rows.push(row);
    }
    let title = format!("{} ({} mixes)", suite.title, suite.mixes.len());
    print_table(&title, rows)
}

fn add_runs(runs: &mut Vec<Run>, suite: &Suite, variant: &str, outcomes: &Outcomes) {
    for (mix, draws) in zip(&suite.mixes, outcomes) {
        for (draw, outcome) in draws.iter().enumerate() {
            let programs = || outcome.programs.iter();
            let allotments = || programs().map(|program| program.allotment);
            runs.push(Run {
                suite: suite.title.clone(),
                variant: variant.into(),
                mix: mix.line,
                draw,
                settled: outcome.settled,
                programs: mix.names.clone(),
                groups: programs().map(|program| program.group).collect(),
                masks: allotments().map(|given| given.ways.to_string()).collect(),
                caps_mbps: allotments().map(|given| given.cap_mbps).collect(),
                slowdowns: programs().map(|program| program.slowdown).collect(),
            });
        }
    }
}

/// A value for each mix, as the mean over the draws of the noise.
fn per_mix(outcomes: &Outcomes, value: fn(&Metrics) -> f64) -> Vec<f64> {
    let over_draws = |draws: &Vec<Outcome>| mean_of(draws.iter().map(|draw| value(&draw.metrics)));
    outcomes.iter().map(over_draws).collect()
}
