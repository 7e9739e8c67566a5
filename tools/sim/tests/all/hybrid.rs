// SPDX-License-Identifier: GPL-2.0

//! Big and small cores, in cases that can be worked out by hand.

use crate::{assert_fails, assert_near, choose};
use corral_sim::{
    hybrid::{simulate, Outcome, Setup},
    traces::{Trace, Window},
    Catalog,
};

/// A trace of 100 ms windows, all of one `factor` and `estimate`.
fn trace(windows: usize, factor: f64, estimate: f64) -> Trace {
    vec![Window { factor, estimate }; windows]
}

fn steady(windows: usize, factor: f64) -> Trace {
    trace(windows, factor, factor)
}

fn free(big: u32, small: u32) -> Setup {
    Setup {
        migration_us: 0,
        ..Setup::new(big, small)
    }
}

/// `words` are a policy and its settings.
fn try_run(words: &str, setup: Setup, programs: &[Trace]) -> anyhow::Result<Outcome> {
    let choice = choose(Catalog::builtin(), words);
    simulate(&choice, &setup, &Vec::from_iter(programs))
}

fn run(words: &str, setup: Setup, programs: &[Trace]) -> Outcome {
    try_run(words, setup, programs).unwrap()
}

#[track_caller]
fn assert_scores(outcome: &Outcome, asp: f64, antt: f64) {
    assert_near(outcome.asp, asp, 1e-6);
    assert_near(outcome.metrics.antt, antt, 1e-6);
}

#[test]
fn programs_start_again_until_the_slowest_has_run_three_times() {
    // Runs of 0.125 s and 1.03 s, so the workload ends between two decisions.
    let setup = Setup {
        window_ms: 10,
        ..free(1, 1)
    };
    let outcome = run("hsp", setup, &[steady(50, 4.0), steady(103, 1.25)]);
    assert_scores(&outcome, 3.0, (1.0 + 1.25) / 2.0);
    assert_near(outcome.seconds, 3.09, 1e-9);
    let runs = Vec::from_iter(outcome.programs.iter().map(|program| program.runs));
    assert_eq!((runs, outcome.migrations), (vec![24, 3], 0));
}

#[test]
fn hsp_swaps_after_one_window_and_each_side_pays_for_it() {
    let setup = Setup {
        migration_us: 30_000,
        ..Setup::new(1, 1)
    };
    let outcome = run("hsp", setup, &[steady(10, 1.0), steady(10, 2.0)]);
    // The second has one window on the small core, 0.03 s of cost, and 49 on the big one.
    let (first, second) = (3.03 / 3.0, (0.1 + 0.03 + 49.0 * 0.05) / 5.0);
    let asp = (1.0 / first - 1.0) + (1.0 / second - 1.0);
    assert_scores(&outcome, asp, (first + second / 0.5) / 2.0);
    assert_eq!(outcome.migrations, 2);
    assert_near(outcome.programs[0].big_share, 0.1 / 3.03, 1e-9);
}

#[test]
fn hsp_follows_the_estimate_and_its_hysteresis_but_is_scored_on_the_truth() {
    let programs = [trace(100, 2.0, 1.5), trace(100, 1.0, 1.8)];
    assert_near(run("hsp", free(1, 1), &programs).asp, 0.0, 0.01);
    let reluctant = run("hsp hysteresis_percent=25", free(1, 1), &programs);
    assert_scores(&reluctant, 1.0, 1.0);
}

#[test]
fn an_estimate_comes_one_window_late() {
    // The first is told of its low estimate after 0.5 s, and not when that window begins.
    let programs = [
        [trace(4, 1.0, 3.0), steady(96, 1.0)].concat(),
        trace(100, 1.0, 2.0),
    ];
    let outcome = run("hsp", free(1, 1), &programs);
    // In each later run it gets the big core a window late too, and so has it for 0.4 s.
    let share = (0.5 + 0.4 + 0.4) / 30.0;
    assert_near(outcome.programs[0].big_share, share, 1e-9);
}

#[test]
fn aarr_gives_each_an_equal_share_of_the_big_cores() {
    let programs = [4.0, 2.5, 1.0].map(|factor| steady(2000, factor));
    let outcome = run("aarr", free(1, 2), &programs);
    for program in &outcome.programs {
        assert_near(program.big_share, 1.0 / 3.0, 0.002);
    }
    assert_near(outcome.asp, (3.0 + 1.5) / 3.0, 0.01);
}

#[test]
fn spare_missing_and_crowded_cores() {
    let four = vec![steady(10, 2.0); 4];
    for policy in ["none", "aarr", "hsp"] {
        assert_scores(&run(policy, Setup::new(8, 8), &four), 4.0, 1.0);
        assert_scores(&run(policy, Setup::new(4, 0), &four), 4.0, 1.0);
        assert_scores(&run(policy, Setup::new(0, 4), &four), 0.0, 2.0);
        assert_scores(&run(policy, Setup::new(1, 0), &four), -2.0, 4.0);
        assert_scores(&run(policy, Setup::new(0, 3), &four), -1.0, 8.0 / 3.0);
    }
    // Two share each core.
    assert_scores(&run("hsp", Setup::new(1, 1), &four), -1.0, 3.0);
}

#[test]
fn what_cannot_end_soon_is_refused() {
    let (two, crowd) = (vec![steady(10, 2.0); 2], vec![steady(600, 2.0); 1024]);
    let mut costly = Setup::new(1, 1);
    costly.migration_us = 1_000_000;
    for (policy, setup, programs, message) in [
        ("hsp", free(0, 0), &two, "between 1 and 1024, not 0"),
        ("hsp", free(1024, 1), &two, "not 1025"),
        ("hsp", free(1, 1), &crowd, "the limit is 20000000"),
        ("aarr", costly, &two, "migrations take all its time"),
    ] {
        assert_fails(try_run(policy, setup, programs), message);
    }
}
