// SPDX-License-Identifier: GPL-2.0

//! The figures that follow from the runs of the pairs, and their tables.

use super::pairs::{Class, Pair};
use super::variant::{Variant, BASELINES, OVERSUBSCRIBED, SCHED_IDLE, STATIC};
use super::Trials;
use crate::figures::{print_table, row, Figures};
use crate::options::Choice;
use crate::stats::{geometric_means, highest, lowest, ratio_of};
use anyhow::Result;
use clap::ValueEnum;
use corral_stats::{mean_of, Ratio, Verdict};

/// Where each program of a pair is among a mix's jobs.
const RIGID: usize = 0;
const BORROWER: usize = 1;

/// The two ways to make a borrower, and what the names of their figures begin with.
const WAYS: [(Variant, &str); 2] = [(Variant::Elastic, ""), (Variant::Rule, "rule_")];

/// A stock setting counts as an operator's choice if it slows the rigid program by no more than this.
const MAX_STOCK_SLOWDOWN: f64 = 1.05;

/// For each repeat, the system throughput (STP) of `own` over the best of `baselines` for each
/// pair. That is the mean of the two programs' speedups.
fn stp(trials: &Trials, pairs: &[Pair], own: Variant, baselines: &[Variant]) -> Vec<f64> {
    trials.gains(pairs, own, baselines, |base, own| {
        mean_of([RIGID, BORROWER].map(|job| base.outcome.seconds(job) / own.outcome.seconds(job)))
    })
}

/// The rigid program's time under `own` over its time in the static split.
fn rigid_slowdown(trials: &Trials, pair: Pair, own: Variant) -> Option<Ratio> {
    trials.cost_ratio(&[pair], own, &STATIC.variants, |trial| {
        trial.outcome.seconds(RIGID)
    })
}

/// For each repeat, the throughput of `own` over the best stock setting that spares the rigid
/// program.
fn stp_vs_best_stock(trials: &Trials, pair: Pair, own: Variant) -> Vec<f64> {
    let spares = |&variant: &Variant| {
        let slowdown = rigid_slowdown(trials, pair, variant);
        slowdown.is_some_and(|slowdown| slowdown.value <= MAX_STOCK_SLOWDOWN)
    };
    let stock = BASELINES.iter().flat_map(|baseline| baseline.variants);
    stp(trials, &[pair], own, &Vec::from_iter(stock.filter(spares)))
}

/// Adds the figures that sum up the benchmark for `own`.
fn add_headlines(figures: &mut Figures, trials: &Trials, own: Variant, prefix: &str) {
    let mut add = |name: &str, figure| figures.add(format!("{prefix}{name}"), figure);
    let all = Pair::value_variants();
    for (name, classes) in [
        ("stp_vs_static", &[Class::Serial, Class::Phased][..]),
        ("stp_vs_static_serial", &[Class::Serial]),
        ("stp_vs_static_phased", &[Class::Phased]),
        ("stp_vs_static_busy", &[Class::Busy]),
    ] {
        let mut pairs = all.to_vec();
        pairs.retain(|pair| pair.has_dynamic_loops() && classes.contains(&pair.class()));
        add(name, ratio_of(stp(trials, &pairs, own, &STATIC.variants)));
    }
    for baseline in [OVERSUBSCRIBED, SCHED_IDLE] {
        let gains = stp(trials, all, own, &baseline.variants);
        add(&format!("stp_vs_{}", baseline.name), ratio_of(gains));
    }
    let gains = all.iter().map(|&pair| stp_vs_best_stock(trials, pair, own));
    let gains = Vec::from_iter(gains.filter(|gains| !gains.is_empty()));
    add("stp_vs_best_stock", ratio_of(geometric_means(&gains)));
    let worst = lowest(gains.into_iter().filter_map(ratio_of));
    add("worst_vs_best_stock", worst);
    let slowdowns = all.iter().map(|&pair| rigid_slowdown(trials, pair, own));
    add("rigid_slowdown", highest(slowdowns.flatten()));
}

/// Those that the trials allow, the headlines last.
pub fn all(trials: &Trials) -> Figures {
    let mut figures = Figures::default();
    for &pair in Pair::value_variants() {
        let mut add = |name: &str, figure| figures.add(format!("{}_{name}", pair.name()), figure);
        for baseline in BASELINES {
            let gains = stp(trials, &[pair], Variant::Elastic, &baseline.variants);
            add(&format!("stp_vs_{}", baseline.name), ratio_of(gains));
        }
        let slowdown = rigid_slowdown(trials, pair, Variant::Elastic);
        add("rigid_slowdown", slowdown);
        for (own, prefix) in WAYS {
            let gains = stp_vs_best_stock(trials, pair, own);
            add(&format!("{prefix}stp_vs_best_stock"), ratio_of(gains));
        }
    }
    for (own, prefix) in WAYS {
        add_headlines(&mut figures, trials, own, prefix);
    }
    figures
}

pub fn print(trials: &Trials, figures: &Figures) -> Result<()> {
    let mut rows = vec![row!["pair", "baseline", "default", "passive"]];
    for &pair in Pair::value_variants() {
        for baseline in BASELINES {
            let ratio = |variant| ratio_of(stp(trials, &[pair], Variant::Elastic, &[variant]));
            let ratios = baseline.variants.map(ratio);
            if ratios.iter().any(Option::is_some) {
                let cell = |ratio: Ratio| format!("{:.3}", ratio.value);
                let [default, passive] = ratios.map(|ratio| ratio.map_or("-".into(), cell));
                rows.push(row![pair.name(), baseline.name, default, passive]);
            }
        }
    }
    let title = "Elastic's throughput over each baseline, by the baseline's wait policy (measured)";
    print_table(title, rows)?;

    let rows = figures.ratios.iter().map(|(name, ratio)| {
        let verdict = match ratio.verdict() {
            Verdict::Above => "above 1",
            Verdict::Below => "below 1",
            Verdict::Undecided => "undecided",
        };
        row![name, ratio, verdict]
    });
    let title = "Elastic against each baseline's better wait policy, with 95% intervals (measured)";
    print_table(title, rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headlines(rows: impl IntoIterator<Item = (Pair, Variant, [f64; 2])>) -> Vec<String> {
        let mut figures = Figures::default();
        add_headlines(
            &mut figures,
            &Trials::with_times(rows),
            Variant::Elastic,
            "",
        );
        figures.lines()
    }

    #[test]
    fn each_baseline_has_its_better_wait_policy() {
        let pair = Pair::PigzStencil;
        for (baseline, figure) in [
            (STATIC, "stp_vs_static_busy"),
            (OVERSUBSCRIBED, "stp_vs_oversubscribed"),
            (SCHED_IDLE, "stp_vs_sched_idle"),
        ] {
            for times in [[4.0, 3.0], [3.0, 4.0]] {
                let lines = headlines([
                    (pair, baseline.variants[0], [2.0, times[0]]),
                    (pair, baseline.variants[1], [2.0, times[1]]),
                    (pair, Variant::Elastic, [2.0, 2.0]),
                ]);
                assert_eq!(lines[0], format!("{figure} 1.250"));
            }
        }
    }

    #[test]
    fn each_headline_covers_its_own_pairs() {
        let pairs = Pair::value_variants().iter();
        let rows = pairs
            .filter(|pair| pair.has_dynamic_loops())
            .flat_map(|&pair| {
                let times = match pair.class() {
                    Class::Serial => [2.0, 1.0],
                    Class::Phased => [2.0, 2.0],
                    Class::Busy => [4.0, 2.0],
                };
                [
                    (pair, Variant::Static, [2.0, 2.0]),
                    (pair, Variant::Elastic, times),
                ]
            });
        let expected = [
            "stp_vs_static 1.225",
            "stp_vs_static_serial 1.500",
            "stp_vs_static_phased 1.000",
            "stp_vs_static_busy 0.750",
            "stp_vs_best_stock 1.040",
            "worst_vs_best_stock 0.750",
            "rigid_slowdown 2.000",
        ];
        assert_eq!(headlines(rows), expected);
    }

    #[test]
    fn a_setting_that_slows_the_rigid_program_is_not_the_best_stock_one() {
        let pair = Pair::SqliteXz;
        let lines = headlines([
            (pair, Variant::Static, [2.0, 4.0]),
            (pair, Variant::SchedIdleSpinning, [2.0, 3.0]),
            (pair, Variant::OversubscribedSpinning, [2.2, 1.0]),
            (pair, Variant::Elastic, [2.0, 2.0]),
        ]);
        assert!(
            lines.contains(&"stp_vs_best_stock 1.250".into()),
            "{lines:?}"
        );
    }
}
