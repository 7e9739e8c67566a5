// SPDX-License-Identifier: GPL-2.0

use super::*;
use crate::fixtures::{example, example_with_service, trial, workload};

/// How far each repeat is off, as a power of a measurement's noise.
const DEVIATIONS: [i32; 5] = [0, 1, -1, 1, -1];
const QUIET: f64 = 1.001;
const NOISY: f64 = 1.5;

/// The seconds of two programs, each with its noise.
type Mix = [(f64, f64); 2];

/// `solver` and `backup` take 4 s alone. Under stock Linux they take 15 s and 10 s, and under the
/// variants `v1`, `v2` and so on what `mixes` says.
fn results(mixes: &[Mix]) -> Results {
    let mut text = "[[program]]\ncommand = 'solver'\n[[program]]\ncommand = 'backup'\n".to_owned();
    for number in 1..=mixes.len() {
        text += &format!("[[variant]]\nname = 'v{number}'\nplugins = 'elastic'\n");
    }
    let mut trials = Vec::new();
    for (repeat, deviation) in DEVIATIONS.into_iter().enumerate() {
        trials.extend([0, 1].map(|index| trial(repeat, Step::Alone(index), &[&[4.0]], 1.0)));
        for (variant, mix) in [[(15.0, 1.0), (10.0, 1.0)]].iter().chain(mixes).enumerate() {
            let [solver, backup] = mix.map(|(seconds, noise)| [seconds * noise.powi(deviation)]);
            trials.push(trial(repeat, Step::Mix(variant), &[&solver, &backup], 1.0));
        }
    }
    Results {
        workload: workload(&text),
        trials,
        ..example()
    }
}

fn words(results: &Results) -> String {
    let recommendation = Recommendation::of(results);
    let sentences = [vec![recommendation.to_string()], recommendation.others];
    sentences.concat().join(" ")
}

#[test]
fn each_kind_of_result_has_its_advice() {
    for (mix, expected) in [
        (
            [(5.0, QUIET), (10.0, QUIET)],
            "Use v1: solver finishes in 5.00 s instead of 15.0; backup is unaffected.",
        ),
        (
            [(5.0, QUIET), (10.0, NOISY)],
            "Use v1: solver finishes in 5.00 s instead of 15.0; backup shows no clear change.",
        ),
        (
            [(14.66, 1.02), (9.8, 1.0 / 1.0133)],
            "Use v1: the programs together get 2% more work done; solver and backup are \
             unaffected.",
        ),
        (
            [(5.0, QUIET), (13.0, NOISY)],
            "v1 helps, but may have a cost: solver finishes in 5.00 s instead of 15.0; \
             backup finishes in 13.0 s instead of 10.0, which may be noise.",
        ),
        (
            [(12.0, QUIET), (12.0, QUIET)],
            "v1 is a trade-off: solver finishes in 12.0 s instead of 15.0, and the programs \
             share the machine more evenly; but backup finishes in 12.0 s instead of 10.0.",
        ),
        (
            [(12.0, NOISY), (10.0, QUIET)],
            "Keep stock Linux for now: no gain is significant, though more repeats may show one. \
             With v1: solver finishes in 12.0 s instead of 15.0, which may be noise; \
             backup is unaffected.",
        ),
        (
            [(14.8, QUIET), (10.0, QUIET)],
            "Keep stock Linux: nothing that was tried does better. \
             With v1: solver and backup are unaffected.",
        ),
        (
            [(15.0, QUIET), (15.0, QUIET)],
            "Keep stock Linux: nothing that was tried does better. With v1: backup finishes in \
             15.0 s instead of 10.0, and the programs together get 20% less work done; \
             solver is unaffected.",
        ),
    ] {
        assert_eq!(words(&results(&[mix])), expected);
    }
}

#[test]
fn the_largest_gain_without_a_loss_is_recommended() {
    let mixes = [(2.0, 20.0), (12.0, 10.0), (9.0, 10.0)];
    let mixes = mixes.map(|(solver, backup)| [(solver, QUIET), (backup, QUIET)]);
    let recommendation = Recommendation::of(&results(&mixes));
    assert_eq!(recommendation.headline, "Use v3");
    let others = recommendation.others.iter().map(|other| &other[..7]);
    assert_eq!(Vec::from_iter(others), ["With v2", "With v1"]);
}

#[test]
fn a_service_is_named_once_unless_its_percentiles_differ() {
    let mut results = example_with_service();
    assert!(words(&results).contains("the service's p99 latency is 2.00 ms instead of 8.00"));
    assert!(words(&results).ends_with("; the service's p50 latency shows no clear change."));
    for load in results.trials.iter_mut().flat_map(|trial| &mut trial.load) {
        load.latencies = vec![1.0, 2.0];
    }
    assert!(words(&results).ends_with("; the service is unaffected."));
}

#[test]
fn a_short_comparison_recommends_nothing() {
    let mut results = results(&[[(5.0, QUIET), (10.0, QUIET)]]);
    results.trials.truncate(15);
    results.outcome = Outcome::Interrupted;
    let expected = "No recommendation: the comparison was interrupted after 7 of 10 mixes. With v1";
    assert!(words(&results).starts_with(expected));

    results.trials.truncate(4);
    (results.outcome, results.workload.repeats) = (Outcome::Complete, 1);
    let expected = "No recommendation: one repeat cannot tell a difference from noise.";
    assert_eq!(words(&results), expected);
}

#[test]
fn a_long_list_is_cut() {
    let names = Vec::from_iter("abcde".chars().map(String::from));
    assert_eq!(list(names, " and ", "more").unwrap(), "a, b, c and 2 more");
}
