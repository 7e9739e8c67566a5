// SPDX-License-Identifier: GPL-2.0

//! The table, the figures and the raw runs.

use crate::{estimate::Estimate, suite::Suite, variant::Runs};
use corral_sim::{
    metrics::{mean, Metrics},
    Outcome,
};
use serde_json::{json, Map, Value};
use std::iter::zip;

#[derive(Default)]
pub struct Results {
    figures: Map<String, Value>,
    runs: Vec<Value>,
}

impl Results {
    /// Records the runs of each variant of `suite`, and returns its table.
    pub fn add(&mut self, suite: &Suite, all_runs: &[Runs]) -> String {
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
                self.figure(format!("{name}{infix}_unfairness"), &unfairness(runs)),
                self.figure(format!("{name}{infix}_stp"), &stp),
            ];
            for (yardstick, theirs) in yardsticks() {
                let ratios = zip(unfairness(runs), unfairness(theirs)).map(|(a, b)| a / b);
                let figure = format!("{name}_vs_{}", yardstick.name());
                cells.push(self.figure(figure, &Vec::from_iter(ratios)));
            }
            table += &row(&name, &cells);
            self.keep(suite, &name, runs);
        }
        table
    }

    /// The name and content of each file.
    pub fn files(self) -> [(&'static str, String); 2] {
        let runs = json!({"version": 1, "evidence": "simulated", "runs": self.runs});
        [
            ("cache-runs.json", format!("{runs}\n")),
            ("cache.json", format!("{:#}\n", Value::from(self.figures))),
        ]
    }

    fn figure(&mut self, name: String, values: &[f64]) -> String {
        let estimate = Estimate::of(values);
        self.figures.extend([
            (format!("{name}_low"), estimate.low.into()),
            (format!("{name}_high"), estimate.high.into()),
            (name, estimate.mean.into()),
        ]);
        estimate.to_string()
    }

    fn keep(&mut self, suite: &Suite, variant: &str, runs: &Runs) {
        for (mix, outcomes) in zip(&suite.mixes, runs) {
            for (draw, outcome) in outcomes.iter().enumerate() {
                let programs = || outcome.programs.iter();
                self.runs.push(json!({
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
}

/// A figure for each mix, as the mean over the draws of the noise.
fn per_mix(runs: &Runs, figure: fn(&Metrics) -> f64) -> Vec<f64> {
    let over_draws = |draws: &Vec<Outcome>| mean(draws.iter().map(|it| figure(&it.metrics)));
    runs.iter().map(over_draws).collect()
}

fn row(name: &str, cells: &[String]) -> String {
    let cells = Vec::from_iter(cells.iter().map(|cell| format!("{cell:24}")));
    format!("  {name:13} {}", cells.concat())
        .trim_end()
        .to_owned()
        + "\n"
}
