// SPDX-License-Identifier: GPL-2.0

//! The figures and their tables.

use super::mixes::Mix;
use crate::contention::comparison::{self, Comparison, Score};
use crate::contention::Variant;
use crate::figures::{print_table, row, Figures};
use crate::options::Choice;
use crate::stats::lowest;
use crate::trials::{Outcome, Trials};
use anyhow::Result;
use clap::ValueEnum;
use corral_stats::{mean_of, Ratio};
use std::borrow::Borrow;

const PREFIX: &str = "real_";

/// The mean unfairness and throughput.
fn means<T: Outcome + Borrow<Score>>(
    trials: &Trials<Mix, Variant, T>,
    mixes: &[Mix],
    variant: Variant,
) -> Option<Score> {
    let trials = trials.select(mixes, variant);
    let scores = || trials.iter().map(|trial| trial.outcome.borrow());
    (!trials.is_empty()).then(|| Score {
        unfairness: mean_of(scores().map(|score: &Score| score.unfairness)),
        stp: mean_of(scores().map(|score: &Score| score.stp)),
    })
}

/// Each plugin's throughput over stock Linux's, in the workload where that is lowest.
fn worst_throughputs<T: Outcome + Borrow<Score>>(trials: &Trials<Mix, Variant, T>) -> Figures {
    let mut figures = Figures::default();
    for variant in Variant::with_plugins() {
        let each = Mix::value_variants().chunks(1);
        let each = each.filter_map(|mix| Comparison::of(trials, mix, variant));
        let name = format!("{PREFIX}{}_worst_stp_vs_stock", variant.name());
        figures.add(name, lowest(each.map(|comparison| comparison.stp)));
    }
    figures
}

pub fn print<T: Outcome + Borrow<Score>>(trials: &Trials<Mix, Variant, T>) -> Result<()> {
    let mut rows = vec![row![
        "mix",
        "variant",
        "unfairness",
        "STP",
        "cut",
        "STP over stock"
    ]];
    for &mix in Mix::value_variants() {
        for &variant in Variant::value_variants() {
            let Some(Score { unfairness, stp }) = means(trials, &[mix], variant) else {
                continue;
            };
            let mut row = row![mix.name(), variant.name()];
            row.extend([unfairness, stp].map(|mean| format!("{mean:.3}")));
            if let Some(own) = Comparison::of(trials, &[mix], variant) {
                let ratios = [own.unfairness.cut(), own.stp];
                let shown = ratios.iter().filter(|_| variant != Variant::Stock);
                row.extend(shown.map(Ratio::to_string));
            }
            rows.push(row);
        }
    }
    print_table("Real programs: means over the repeats (modelled)", rows)?;
    comparison::print(&Comparison::all(trials, Mix::drawn()), PREFIX)?;
    worst_throughputs(trials).print("In the worst workload (modelled)")
}

pub fn all(trials: &Trials<Mix, Variant, Score>) -> Figures {
    let mut figures = worst_throughputs(trials);
    for &variant in Variant::value_variants() {
        if let Some(Score { unfairness, stp }) = means(trials, Mix::drawn(), variant) {
            figures.add_number(format!("{PREFIX}{}_unfairness", variant.name()), unfairness);
            figures.add_number(format!("{PREFIX}{}_stp", variant.name()), stp);
        }
    }
    for comparison in Comparison::all(trials, Mix::drawn()) {
        comparison.add_to(&mut figures, PREFIX);
    }
    for &mix in Mix::value_variants() {
        for own in Comparison::all(trials, &[mix]) {
            if Mix::drawn().contains(&mix) {
                own.add_to(&mut figures, &format!("{PREFIX}mix{}_", mix.name()));
            } else {
                let (program, variant) = (mix.name(), own.variant.name());
                figures.add(format!("{PREFIX}{program}_{variant}_stp_vs_stock"), own.stp);
            }
        }
    }
    figures
}

#[test]
fn a_lone_program_counts_only_for_the_worst_throughput() {
    let rows = [
        (Mix::M1, Variant::Stock, &[1.0, 4.0][..]),
        (Mix::M1, Variant::Fair, &[1.0, 1.0]),
        (Mix::Pigz8, Variant::Stock, &[1.0]),
        (Mix::Pigz8, Variant::Fair, &[2.0]),
    ];
    // By way of JSON, as the guests hand their trials over.
    let saved = serde_json::to_string(&Trials::with(rows, Score::of)).unwrap();
    let figures = all(&serde_json::from_str(&saved).unwrap()).json();
    assert_eq!(figures["real_fair_unfairness_cut"], 0.75);
    assert_eq!(figures["real_fair_stp_vs_stock"], 1.6);
    assert_eq!(figures["real_mix1_fair_stp_vs_stock"], 1.6);
    assert_eq!(figures["real_pigz8_fair_stp_vs_stock"], 0.5);
    assert_eq!(figures["real_fair_worst_stp_vs_stock"], 0.5);
    assert!(!figures.contains_key("real_dc_worst_stp_vs_stock"));
}
