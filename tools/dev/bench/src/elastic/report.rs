// SPDX-License-Identifier: GPL-2.0

//! The tables and the JSON files.

use super::pairs::Workload;
use super::results::{Results, BORROWER, RIGID};
use super::variant::{Variant, BASELINES};
use crate::mix::Summary;
use crate::options::name;
use crate::outputs::Outputs;
use clap::ValueEnum;
use corral_stats::{flat_object, Ratio, Verdict};
use serde_json::{json, Map, Value};

/// The two ways to make a borrower, and what the names of their figures begin with.
const WAYS: [(Variant, &str); 2] = [(Variant::Elastic, ""), (Variant::Rule, "rule_")];

fn headlines(results: &Results) -> Vec<(String, Ratio)> {
    let of_way = |(own, prefix)| {
        let figures = results.headlines(own).into_iter();
        figures.map(move |(name, ratio)| (format!("{prefix}{name}"), ratio))
    };
    WAYS.into_iter().flat_map(of_way).collect()
}

pub fn print(results: &Results) {
    print_times(results);
    let headlines = headlines(results);
    if !headlines.is_empty() {
        print_wait_policies(results);
        println!(
            "\nElastic against each baseline's better wait policy, with 95% intervals (measured)\n"
        );
        for (name, ratio) in pair_figures(results) {
            print_ratio(&name, ratio);
        }
        println!();
        for (name, ratio) in headlines {
            print_ratio(&name, ratio);
        }
    }
    println!("\nEach program's output was the same in every run with the same input.");
}

fn print_times(results: &Results) {
    let columns = "seconds   CPUs  waiting";
    println!("\nMean time of a run, CPU share and run-queue wait (measured)\n");
    println!("{:50}{:26}borrower", "", "rigid program");
    println!(
        "{:18}{:8}{:24}{columns}   {columns}",
        "pair", "class", "variant"
    );
    for &pair in Workload::value_variants() {
        for &variant in Variant::value_variants() {
            let times = |job| results.trials.summary(pair, variant, job).map(times);
            if let [Some(rigid), Some(borrower)] = [RIGID, BORROWER].map(times) {
                let (pair, class, variant) = (name(pair), pair.class().name(), name(variant));
                println!("{pair:18}{class:8}{variant:24}{rigid}   {borrower}");
            }
        }
    }
}

fn times(summary: Summary) -> String {
    let waiting = summary.waiting * 100.0;
    format!(
        "{:7.3} {:6.2} {waiting:7.0}%",
        summary.wall, summary.cpu_share
    )
}

fn print_wait_policies(results: &Results) {
    println!(
        "\nElastic's throughput over each baseline, by the baseline's wait policy (measured)\n"
    );
    println!(
        "{:18}{:16}{:>8}{:>9}",
        "pair", "baseline", "default", "passive"
    );
    for &pair in Workload::value_variants() {
        for baseline in BASELINES {
            let ratios = baseline
                .variants
                .map(|variant| results.throughput(Variant::Elastic, &[pair], &[variant]));
            if ratios.iter().any(Option::is_some) {
                let cell = |ratio: Ratio| format!("{:.3}", ratio.value);
                let [default, passive] = ratios.map(|ratio| ratio.map_or("-".into(), cell));
                let (pair, baseline) = (name(pair), baseline.name);
                println!("{pair:18}{baseline:16}{default:>8}{passive:>9}");
            }
        }
    }
}

fn print_ratio(name: &str, ratio: Ratio) {
    let verdict = match ratio.verdict() {
        Verdict::Above => "above 1",
        Verdict::Below => "below 1",
        Verdict::Undecided => "undecided",
    };
    println!("{name:42}{ratio:22} {verdict}");
}

fn pair_figures(results: &Results) -> Vec<(String, Ratio)> {
    let mut figures = Vec::new();
    for &pair in Workload::value_variants() {
        for baseline in BASELINES {
            let figure = format!("{}_stp_vs_{}", name(pair), baseline.name);
            let ratio = results.throughput(Variant::Elastic, &[pair], &baseline.variants);
            figures.extend(ratio.map(|ratio| (figure, ratio)));
        }
        let figure = format!("{}_rigid_slowdown", name(pair));
        let ratio = results.rigid_slowdown(Variant::Elastic, pair);
        figures.extend(ratio.map(|ratio| (figure, ratio)));
        for (own, prefix) in WAYS {
            let figure = format!("{}_{prefix}stp_vs_best_stock", name(pair));
            let gains = results.gains_over_best_stock(own, pair);
            figures.extend(gains.map(|gains| (figure, Ratio::of(&gains))));
        }
    }
    figures
}

/// A flat object of names and numbers.
pub fn figures(results: &Results) -> Map<String, Value> {
    flat_object(headlines(results).into_iter().chain(pair_figures(results)))
}

/// Every run that counted, and the hashes of each repeat's outputs.
pub fn raw_runs(results: &Results) -> Value {
    let mixes = results.trials.0.iter().map(|trial| {
        json!({
            "pair": name(trial.workload),
            "variant": name(trial.variant),
            "repeat": trial.repeat,
            "rigid": Value::from_iter(&trial.runs[RIGID]),
            "openmp": Value::from_iter(&trial.runs[BORROWER]),
        })
    });
    let hashes = results.outputs.iter().map(hashes);
    json!({ "mixes": Value::from_iter(mixes), "output_hashes": Value::from_iter(hashes) })
}

fn hashes(outputs: &Outputs) -> Value {
    let hashes = outputs.hashes().iter();
    Value::from_iter(hashes.map(|(&program, hash)| (program, format!("{hash:016x}"))))
}
