// SPDX-License-Identifier: GPL-2.0

//! The table, the figures and the raw runs of a suite.

use crate::{suite::Suite, variant::Runs};
use corral_sim::{
    bench::{row, Results},
    Outcome,
};
use corral_stats::metrics::{mean, Metrics};
use serde_json::{json, Value};
use std::iter::zip;

/// Records the runs of each variant of `suite`, and returns its table.
pub fn add(results: &mut Results, suite: &Suite, all_runs: &[Runs]) -> String {
    let variants = || zip(suite.variants, all_runs);
    let unfairness = |runs| per_mix(runs, |it| it.unfairness);
    let yardsticks = || variants().filter(|(it, _)| suite.yardsticks.contains(it));

    let mut titles = vec!["unfairness".into(), "STP".into()];
    titles.extend(yardsticks().map(|(it, _)| format!("vs {}", it.name())));
    let mut table = format!("{} ({} mixes)\n", suite.title, suite.mixes.len());
    table += &row("", &titles);

    for (variant, runs) in variants() {
        let (name, infix) = (variant.name(), suite.infix);
        let stp = per_mix(runs, |it| it.stp);
        let mut cells = vec![
            results.figure(format!("{name}{infix}_unfairness"), &unfairness(runs)),
            results.figure(format!("{name}{infix}_stp"), &stp),
        ];
        for (yardstick, theirs) in yardsticks() {
            let ratios = zip(unfairness(runs), unfairness(theirs)).map(|(a, b)| a / b);
            let figure = format!("{name}_vs_{}", yardstick.name());
            cells.push(results.figure(figure, &Vec::from_iter(ratios)));
        }
        table += &row(&name, &cells);
        keep(results, suite, &name, runs);
    }
    table
}

fn keep(results: &mut Results, suite: &Suite, variant: &str, runs: &Runs) {
    for (mix, outcomes) in zip(&suite.mixes, runs) {
        for (draw, outcome) in outcomes.iter().enumerate() {
            let programs = || outcome.programs.iter();
            results.keep(json!({
                "suite": suite.title,
                "variant": variant,
                "mix": mix.line,
                "draw": draw,
                "settled": outcome.settled,
                "programs": mix.names,
                "groups": Value::from_iter(programs().map(|it| it.group)),
                "masks": Value::from_iter(programs().map(|it| it.allotment.ways.to_string())),
                "caps_mbps": Value::from_iter(programs().map(|it| it.allotment.cap_mbps)),
                "slowdowns": Value::from_iter(programs().map(|it| it.slowdown)),
            }));
        }
    }
}

/// A figure for each mix, as the mean over the draws of the noise.
fn per_mix(runs: &Runs, figure: fn(&Metrics) -> f64) -> Vec<f64> {
    let over_draws = |draws: &Vec<Outcome>| mean(draws.iter().map(|it| figure(&it.metrics)));
    runs.iter().map(over_draws).collect()
}
