// SPDX-License-Identifier: GPL-2.0

use super::*;
use crate::results::{Facts, LoadRun, Outcome};
use corral_control::toml;

pub(crate) const HOSTILE: &str = "<script>\u{1b}[2J\n&";

fn trial(repeat: usize, step: Step, walls: &[&[f64]], scale: f64) -> Trial {
    let run = |wall: &f64| Run {
        wall: wall * scale,
        cpu: wall * scale / 2.0,
        waiting: f64::NAN,
    };
    let runs = walls.iter().map(|it| it.iter().map(run).collect());
    Trial {
        repeat,
        step,
        is_complete: true,
        runs: runs.collect(),
        load: Vec::new(),
    }
}

/// Stock Linux slows two programs by 2 and 6. The plugin slows the first by about 3, and
/// the second by 3. The machine becomes slower with each repeat.
pub(crate) fn example() -> Results {
    let name = serde_json::to_string(HOSTILE).unwrap();
    let text = format!(
        "version = 1\nrepeats = 3\n[[program]]\ncommand = 'a'\n\
         [[program]]\nname = {name}\ncommand = {name}\n\
         [[variant]]\nname = {name}\nplugins = 'hsp'\nenv.A = {name}"
    );
    let mut trials = Vec::new();
    for (repeat, noise) in [1.0, 1.02, 1.0 / 1.02].into_iter().enumerate() {
        let trial = |step, walls: &[&[f64]]| trial(repeat, step, walls, 1.0 + repeat as f64);
        trials.extend([
            trial(Step::Alone(0), &[&[1.0]]),
            trial(Step::Alone(1), &[&[2.0]]),
            trial(Step::Small(0), &[&[4.0]]),
            trial(Step::Small(1), &[&[6.0]]),
            trial(Step::Mix(0), &[&[1.0, 4.0], &[12.0]]),
            trial(Step::Mix(1), &[&[3.0 * noise], &[6.0]]),
        ]);
    }
    Results {
        workload: Workload::from_toml("w".into(), &toml::parse("w", &text).unwrap()).unwrap(),
        facts: Facts::default(),
        parameters: vec![Vec::new(), vec![("hsp.model".into(), HOSTILE.into())]],
        notes: Vec::new(),
        trials,
        ending: Outcome::Complete,
        significance: Default::default(),
    }
}

/// The same beside a service. Alone its p50 and p99 are 0.1 and 0.2 ms, and under stock Linux 0.2
/// and 8 ms. The plugin leaves p50 as it is, and cuts p99 to about a quarter.
pub(crate) fn example_with_service() -> Results {
    let name = serde_json::to_string(HOSTILE).unwrap();
    let text = format!(
        "version = 1\n[[program]]\ncommand = 'a'\n[service]\ncommand = {name}\nname = {name}\n\
         ready = 'ready'\n[load]\ncommand = 'load'\nlatency = '{{p50:ms}} {{p99:ms}}'"
    );
    let workload = Workload::from_toml("w".into(), &toml::parse("w", &text).unwrap());
    let mut results = example();
    results.workload.service = workload.unwrap().service;
    for repeat in 0..3 {
        let alone = trial(repeat, Step::ServiceAlone, &[], 1.0);
        results.trials.insert(7 * repeat, alone);
    }
    let run = Run {
        wall: 1.0,
        cpu: 0.5,
        waiting: 0.0,
    };
    for trial in &mut results.trials {
        let noise = [1.0, 1.02, 1.0 / 1.02][trial.repeat];
        let latencies = match trial.step {
            Step::ServiceAlone => vec![vec![0.1, 0.2]],
            Step::Mix(STOCK) => vec![vec![0.2, 4.0], vec![0.2, 16.0]],
            Step::Mix(_) => vec![vec![0.2 * noise, 2.0 * noise]],
            _ => Vec::new(),
        };
        let runs = latencies.into_iter();
        trial.load = Vec::from_iter(runs.map(|latencies| LoadRun { run, latencies }));
    }
    results
}

fn value(results: &Results, variant: usize, metric: Metric) -> String {
    results
        .figure(variant, metric)
        .unwrap()
        .estimate
        .to_string()
}

fn judgement(results: &Results, metric: Metric) -> Judgement {
    results.figure(1, metric).unwrap().against_stock.unwrap().1
}

#[test]
fn the_metrics_are_the_thesiss_and_drift_cancels() {
    let results = example();
    for (metric, expected) in [
        (Metric::Slowdown(0), "2.000"),
        (Metric::Slowdown(1), "6.000"),
        (Metric::Unfairness, "3.000"),
        (Metric::Stp, "0.667"),
        (Metric::Antt, "4.000"),
        (Metric::Asp, "-1.333"),
    ] {
        let exact = format!("{expected} [{expected}, {expected}]");
        assert_eq!(value(&results, STOCK, metric), exact);
    }
}

#[test]
fn the_aggregate_speedup_is_over_small_cores() {
    let mut results = example();
    results.facts.small_cpus = "1".parse().unwrap();
    assert!(value(&results, STOCK, Metric::Asp).starts_with("0.500 "));
    assert!(value(&results, STOCK, Metric::Stp).starts_with("0.667 "));
    assert_eq!(judgement(&results, Metric::Asp), Judgement::Worse);
}

#[test]
fn each_copy_is_an_application() {
    let mut results = example();
    results.workload.programs[0].copies = 2;
    results.trials.truncate(2);
    let mix = trial(0, Step::Mix(0), &[&[1.0], &[4.0], &[4.0]], 1.0);
    results.trials.push(mix);
    assert_eq!(value(&results, STOCK, Metric::Unfairness), "4.000");
    assert_eq!(value(&results, STOCK, Metric::Stp), "1.750");
    assert_eq!(value(&results, STOCK, Metric::Slowdown(0)), "2.000");
}

#[test]
fn only_a_difference_beyond_the_noise_is_judged() {
    let results = example();
    assert_eq!(judgement(&results, Metric::Unfairness), Judgement::Better);
    assert_eq!(judgement(&results, Metric::Slowdown(0)), Judgement::Worse);
    assert_eq!(judgement(&results, Metric::Stp), Judgement::Undecided);
}

#[test]
fn a_difference_that_only_a_single_test_would_find_is_undecided() {
    let mut results = example();
    let mixes = results
        .trials
        .iter_mut()
        .filter(|trial| trial.step == Step::Mix(1));
    for (mix, noise) in mixes.zip([1.0, 1.12, 1.0 / 1.12]) {
        mix.runs[0][0].wall *= noise;
    }
    let figure = results.figure(1, Metric::Slowdown(0)).unwrap();
    let (change, judgement) = figure.against_stock.unwrap();
    assert!(change.interval.unwrap().0 > 1.0);
    assert_eq!(judgement, Judgement::Undecided);
}

#[test]
fn latency_is_judged_as_the_other_figures_are() {
    let (results, p99) = (example_with_service(), Metric::Latency(1));
    assert_eq!(value(&results, STOCK, p99), "8.000 [8.000, 8.000]");
    let (change, verdict) = results.figure(1, p99).unwrap().against_stock.unwrap();
    assert_eq!(change.to_string(), "0.250 [0.238, 0.263]");
    assert_eq!(verdict, Judgement::Better);
    assert_eq!(
        judgement(&results, Metric::Latency(0)),
        Judgement::Undecided
    );
}

#[test]
fn a_service_adds_to_the_tests_but_not_to_the_batch() {
    let (with, without) = (example_with_service(), example());
    assert_eq!(with.p_values().len(), without.p_values().len() + 2);
    for metric in without.mix_metrics() {
        assert_eq!(value(&with, 1, metric), value(&without, 1, metric));
    }
}

#[test]
fn an_incomplete_mix_does_not_count() {
    let mut results = example();
    results.trials.truncate(6);
    assert_eq!(judgement(&results, Metric::Antt), Judgement::Undecided);
    results.trials[5].is_complete = false;
    assert!(results.figure(1, Metric::Antt).is_none());
    assert!(results.times(Step::Mix(1), 0).is_none());
    assert_eq!(value(&results, STOCK, Metric::Antt), "4.000");
}
