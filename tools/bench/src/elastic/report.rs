// SPDX-License-Identifier: GPL-2.0

//! The tables and the JSON files.

use super::pairs::Pair;
use super::results::{Results, OPENMP, RIGID};
use super::variant::Variant;
use crate::mix::Summary;
use crate::outputs::Outputs;
use crate::stats::{flat_object, mean, Ratio, Verdict};
use serde_json::{json, Value};

const BASELINES: [Variant; 3] = [Variant::Static, Variant::Oversubscribed, Variant::SchedIdle];

pub fn print(results: &Results, pairs: &[Pair]) {
    print_times(results, pairs);
    let headlines = results.headlines(pairs);
    if !headlines.is_empty() {
        println!("\nElastic against the baselines, with 95% intervals (measured)\n");
        for (name, ratio) in pair_figures(results, pairs) {
            print_ratio(&name, ratio);
        }
        println!();
        for (name, ratio) in headlines {
            print_ratio(name, ratio);
        }
    }
    println!("\nEach program's output was the same in every run.");
}

fn print_times(results: &Results, pairs: &[Pair]) {
    let columns = "seconds   CPUs  waiting";
    println!("\nMean time of a run, CPU share and run-queue wait (measured)\n");
    println!("{:42}{:26}OpenMP program", "", "rigid program");
    println!(
        "{:19}{:8}{:15}{columns}   {columns}",
        "pair", "class", "variant"
    );
    for pair in pairs {
        for variant in Variant::ALL {
            let repeats = results.summaries(pair, variant);
            if !repeats.is_empty() {
                let [rigid, openmp] = [RIGID, OPENMP].map(|job| times(&repeats, job));
                let (name, class, variant) = (pair.name(), pair.class.name(), variant.name());
                println!("{name:19}{class:8}{variant:15}{rigid}   {openmp}");
            }
        }
    }
}

fn times(repeats: &[[Summary; 2]], job: usize) -> String {
    let average = |field: fn(&Summary) -> f64| {
        let values: Vec<f64> = repeats.iter().map(|both| field(&both[job])).collect();
        mean(&values)
    };
    format!(
        "{:7.2} {:6.2} {:7.0}%",
        average(|summary| summary.wall),
        average(|summary| summary.cpu_share),
        average(|summary| summary.waiting) * 100.0
    )
}

fn print_ratio(name: &str, ratio: Ratio) {
    let verdict = match ratio.verdict() {
        Verdict::Above => "above 1",
        Verdict::Below => "below 1",
        Verdict::Undecided => "undecided",
    };
    println!("{name:42}{ratio:22} {verdict}");
}

fn pair_figures(results: &Results, pairs: &[Pair]) -> Vec<(String, Ratio)> {
    let mut figures = Vec::new();
    for pair in pairs {
        for baseline in BASELINES {
            let name = format!("{}_stp_vs_{}", pair.name(), baseline.name());
            let ratio = results.throughput(&[pair], baseline);
            figures.extend(ratio.map(|ratio| (name, ratio)));
        }
        let name = format!("{}_rigid_slowdown", pair.name());
        figures.extend(results.rigid_slowdown(pair).map(|ratio| (name, ratio)));
    }
    figures
}

/// A flat object of names and numbers.
pub fn figures(results: &Results, pairs: &[Pair]) -> Value {
    let headlines = results.headlines(pairs).into_iter();
    let headlines = headlines.map(|(name, ratio)| (name.to_string(), ratio));
    flat_object(headlines.chain(pair_figures(results, pairs))).into()
}

/// Every run that counted.
pub fn raw_runs(results: &Results, outputs: &Outputs) -> Value {
    let mixes = results.mixes.iter().map(|mix| {
        json!({
            "pair": mix.pair,
            "variant": mix.variant.name(),
            "repeat": mix.repeat,
            "rigid": Value::from_iter(mix.runs[RIGID].iter().map(Value::from)),
            "openmp": Value::from_iter(mix.runs[OPENMP].iter().map(Value::from)),
        })
    });
    let hashes = outputs.hashes().iter();
    let hashes = hashes.map(|(&program, hash)| (program, format!("{hash:016x}")));
    json!({ "mixes": Value::from_iter(mixes), "output_hashes": Value::from_iter(hashes) })
}
