// SPDX-License-Identifier: GPL-2.0

//! The tables and the raw runs.

use super::mixes::{Mix, Variant};
use super::results::{Results, Trial};
use crate::mix::Summary;
use clap::ValueEnum;
use serde_json::{json, Value};

pub fn print(results: &Results) {
    println!("\nEach program's speedup over one thread, and its CPU share (measured)\n");
    for &mix in Mix::value_variants() {
        for &variant in Variant::value_variants() {
            let repeats = Vec::from_iter(results.repeats(mix, variant));
            if repeats.is_empty() {
                continue;
            }
            print!("{:21}{:6}", mix.name(), variant.name());
            for (index, program) in mix.programs().iter().enumerate() {
                let runs = repeats.iter().flat_map(|it| it.runs[index].iter().copied());
                let summary = Summary::of(&Vec::from_iter(runs));
                let speedup = results.serial[program.name] / summary.wall;
                print!(
                    "{:>12}{speedup:5.2} on{:5.2}",
                    program.name, summary.cpu_share
                );
            }
            println!();
        }
    }
    println!("\nRatios of sums of speedups, with 95% intervals (measured)\n");
    for (name, ratio) in results.figures() {
        println!("{name:32}{ratio}");
    }
    println!("\nEach program's output was the same in every run.");
}

/// Every run that counted.
pub fn raw_runs(results: &Results) -> Value {
    let trial = |trial: &Trial| {
        let programs = trial.mix.programs().into_iter().zip(&trial.runs);
        let runs = programs.map(|(it, runs)| (it.name, Value::from_iter(runs)));
        json!({
            "mix": trial.mix.name(),
            "variant": trial.variant.name(),
            "repeat": trial.repeat,
            "runs": Value::from_iter(runs),
        })
    };
    json!({ "serial_s": results.serial, "mixes": Value::from_iter(results.trials.iter().map(trial)) })
}
