// SPDX-License-Identifier: GPL-2.0

//! The figures and their tables.

use super::mixes::{Mix, Source};
use super::{Trials, Variant};
use crate::contention::comparison::{self, Comparison};
use crate::figures::{print_table, row, Figures};
use crate::options::Choice;
use anyhow::Result;
use clap::ValueEnum;
use corral_stats::mean_of;

/// Each mix by itself, and then `None` for all together.
fn scopes() -> impl Iterator<Item = (Option<&'static Mix>, &'static [Mix])> {
    let all = Mix::value_variants();
    let each = all.chunks(1).map(|mix| (mix.first(), mix));
    each.chain([(None, all)])
}

/// The means of the unfairness, the throughput, the migrations a second, the programs' CPU share
/// and their run-queue wait.
fn means(trials: &Trials, mixes: &[Mix], variant: Variant) -> Option<[f64; 5]> {
    let trials = trials.select(mixes, variant);
    let outcomes = || trials.iter().map(|trial| &trial.outcome);
    let programs = || outcomes().flat_map(|outcome| &outcome.programs);
    outcomes().next()?;
    Some([
        mean_of(outcomes().map(|outcome| outcome.score.unfairness)),
        mean_of(outcomes().map(|outcome| outcome.score.stp)),
        mean_of(outcomes().map(|outcome| outcome.migrations_per_second)),
        mean_of(programs().map(|runs| runs.cpu_share)),
        mean_of(programs().map(|runs| runs.waiting)),
    ])
}

pub fn print(trials: &Trials) -> Result<()> {
    let mut heading = row!["mix", "variant", "unfairness", "STP", "migrations/s"];
    heading.extend(row!["CPU share", "waiting"]);
    let mut rows = vec![heading];
    for (mix, mixes) in scopes() {
        for &variant in Variant::value_variants() {
            if let Some(means) = means(trials, mixes, variant) {
                let labels = row![mix.map_or("all".into(), |mix| mix.name()), variant.name()];
                rows.push([labels, means.map(|mean| format!("{mean:.3}")).into()].concat());
            }
        }
    }
    print_table("Profiles: means over the repeats (modelled)", rows)?;
    comparison::print(&Comparison::all(trials, Mix::value_variants()), "")
}

pub fn all(trials: &Trials, source: Source) -> Figures {
    let mut figures = Figures::default();
    figures.add_number("measured_profiles", (source == Source::Measured).into());
    for &variant in Variant::value_variants() {
        let means = means(trials, Mix::value_variants(), variant);
        let names = ["unfairness", "stp", "migrations_per_second"];
        for (mean, figure) in means.into_iter().flatten().zip(names) {
            figures.add_number(format!("{}_{figure}", variant.name()), mean);
        }
    }
    for (mix, mixes) in scopes() {
        let prefix = mix.map_or(String::new(), |mix| format!("mix{}_", mix.name()));
        for comparison in Comparison::all(trials, mixes) {
            comparison.add_to(&mut figures, &prefix);
        }
    }
    figures
}

#[test]
fn a_variant_is_compared_with_stock_in_its_own_mix_and_repeat() {
    let rows = [
        (0, Variant::Stock, 2.0),
        (0, Variant::Dc, 1.0),
        (1, Variant::Dc, 4.0),
        (1, Variant::Stock, 4.0),
        (0, Variant::Dc, 2.0),
        (0, Variant::Stock, 4.0),
        (1, Variant::Stock, 1.0),
        (1, Variant::Dc, 1.0),
    ];
    let rows = rows.map(|(mix, variant, worst)| (crate::testbed::NumberedMix(mix), variant, worst));
    let outcome = |worst| super::Outcome::new(vec![1.0, worst], 10.0, 5);
    let trials = Trials::with(rows, outcome);
    let figures = all(&trials, Source::Synthetic).json();
    assert_eq!(figures["dc_unfairness_cut"], 0.25);
    assert_eq!(figures["mix1_dc_unfairness_cut"], 0.5);
    assert_eq!(figures["mix2_dc_stp_vs_stock"], 1.0);
    assert_eq!(figures["dc_migrations_per_second"], 0.5);
    assert!(!figures.contains_key("fair_unfairness_cut"));
}
