// SPDX-License-Identifier: GPL-2.0

//! The tables and the raw runs.

use super::mixes::{Mix, Variant};
use super::results::{Results, SerialTimes};
use crate::options::name;
use crate::trials::Trial;
use clap::ValueEnum;
use corral_stats::mean;
use serde_json::{json, Value};

pub fn print(results: &Results) {
    println!("\nEach program's speedup over one thread, and its CPU share (measured)\n");
    for &mix in Mix::value_variants() {
        for &variant in Variant::value_variants() {
            print_speedups(results, mix, variant);
        }
    }
    println!("\nRatios of sums of speedups, with 95% intervals (measured).");
    println!("For each mix, stock has its better wait policy.\n");
    for (name, ratio) in results.figures() {
        println!("{name:32}{ratio}");
    }
    println!("\nEach program's output was the same in every run with the same input.");
}

fn print_speedups(results: &Results, mix: Mix, variant: Variant) {
    let (mut columns, mut sum) = (String::new(), 0.0);
    for (program, kind) in mix.programs().iter().enumerate() {
        let Some(summary) = results.trials.summary(mix, variant, program) else {
            return;
        };
        let trials = results.trials.repeats(mix, variant);
        let speedup = mean(&Vec::from_iter(
            trials.map(|trial| results.speedup(trial, program)),
        ));
        columns += &format!(
            "{:>12}{speedup:5.2} on{:5.2}",
            kind.name(),
            summary.cpu_share
        );
        sum += speedup;
    }
    println!("{:21}{:15}sum{sum:5.2}{columns}", name(mix), name(variant));
}

/// Every run that counted, and each repeat's times on one thread.
pub fn raw_runs(results: &Results) -> Value {
    let trial = |trial: &Trial<Mix, Variant>| {
        let programs = trial.workload.programs().iter().zip(&trial.runs);
        let runs = programs.map(|(kind, runs)| (kind.name(), Value::from_iter(runs)));
        json!({
            "mix": name(trial.workload),
            "variant": name(trial.variant),
            "repeat": trial.repeat,
            "runs": Value::from_iter(runs),
        })
    };
    let serial = |times: &SerialTimes| {
        Value::from_iter(times.iter().map(|(kind, &seconds)| (kind.name(), seconds)))
    };
    json!({
        "serial_s": Value::from_iter(results.serial.iter().map(serial)),
        "mixes": Value::from_iter(results.trials.0.iter().map(trial)),
    })
}
