// SPDX-License-Identifier: GPL-2.0

use super::*;
use crate::fixtures::{example, example_with_service, trial};

fn value(results: &Results, variant: usize, metric: Metric) -> String {
    let evaluation = results.evaluate(variant, metric).unwrap();
    evaluation.estimate.to_string()
}

fn change(results: &Results, metric: Metric) -> Ratio {
    results.evaluate(1, metric).unwrap().against_stock.unwrap()
}

fn verdict(results: &Results, metric: Metric) -> Verdict {
    results.evaluate(1, metric).unwrap().verdict.unwrap()
}

#[test]
fn the_metrics_follow_the_thesis_and_drift_cancels() {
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
    results.host.small_cpus = "1".parse().unwrap();
    assert!(value(&results, STOCK, Metric::Asp).starts_with("0.500 "));
    assert!(value(&results, STOCK, Metric::Stp).starts_with("0.667 "));
    assert_eq!(verdict(&results, Metric::Asp), Verdict::Worse);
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
    assert_eq!(verdict(&results, Metric::Unfairness), Verdict::Better);
    assert_eq!(verdict(&results, Metric::Slowdown(0)), Verdict::Worse);
    assert_eq!(verdict(&results, Metric::Stp), Verdict::Undecided);
}

#[test]
fn a_difference_that_only_a_single_test_would_find_is_undecided() {
    let mut results = example();
    let trials = results.trials.iter_mut();
    let mixes = trials.filter(|trial| trial.step == Step::Mix(1));
    for (mix, noise) in mixes.zip([1.0, 1.12, 1.0 / 1.12]) {
        mix.runs[0][0].wall *= noise;
    }
    assert!(change(&results, Metric::Slowdown(0)).interval.unwrap().0 > 1.0);
    assert_eq!(verdict(&results, Metric::Slowdown(0)), Verdict::Undecided);
}

#[test]
fn latency_is_judged_as_the_other_metrics_are() {
    let (results, p99) = (example_with_service(), Metric::Latency(1));
    assert_eq!(value(&results, STOCK, p99), "8.000 [8.000, 8.000]");
    assert_eq!(change(&results, p99).to_string(), "0.250 [0.238, 0.263]");
    assert_eq!(verdict(&results, p99), Verdict::Better);
    assert_eq!(verdict(&results, Metric::Latency(0)), Verdict::Undecided);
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
fn a_single_program_is_tested_once() {
    let mut results = example();
    results.workload.programs.truncate(1);
    assert_eq!(results.p_values().len(), 1);
    for metric in [Metric::Stp, Metric::Antt, Metric::Asp] {
        assert_eq!(verdict(&results, metric), Verdict::Worse);
    }
    assert_eq!(verdict(&results, Metric::Unfairness), Verdict::Undecided);
}

#[test]
fn an_incomplete_mix_does_not_count() {
    let mut results = example();
    results.trials.truncate(6);
    assert_eq!(verdict(&results, Metric::Antt), Verdict::Undecided);
    results.trials[5].is_complete = false;
    assert!(results.evaluate(1, Metric::Antt).is_none());
    assert!(results.times(Step::Mix(1), 0).is_none());
    assert_eq!(value(&results, STOCK, Metric::Antt), "4.000");
}
