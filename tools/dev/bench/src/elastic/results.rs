// SPDX-License-Identifier: GPL-2.0

//! The mixes that have run, and the figures that follow from them.

use super::pairs::{Class, Workload};
use super::variant::{Variant, BASELINES, OVERSUBSCRIBED, SCHED_IDLE, STATIC};
use crate::mix::Summary;
use crate::outputs::Outputs;
use crate::trials::{Trial, Trials};
use clap::ValueEnum;
use corral_stats::{geometric_mean, Ratio};

/// Where each program of a pair is among a mix's jobs.
pub const RIGID: usize = 0;
pub const BORROWER: usize = 1;

pub struct Results {
    pub trials: Trials<Workload, Variant>,
    /// Those of each finished repeat.
    pub outputs: Vec<Outputs>,
}

/// The mean of two programs' speedups: the system throughput, STP.
pub fn throughput(speedups: [f64; 2]) -> f64 {
    (speedups[RIGID] + speedups[BORROWER]) / 2.0
}

/// The throughput of `other` over that of `base`.
fn gain(base: &[Summary; 2], other: &[Summary; 2]) -> f64 {
    throughput([RIGID, BORROWER].map(|job| base[job].wall / other[job].wall))
}

fn summaries(trial: &Trial<Workload, Variant>) -> [Summary; 2] {
    [RIGID, BORROWER].map(|job| trial.summary(job))
}

/// A stock setting counts as an operator's choice if it slows the rigid program by no more than this.
const MAX_STOCK_SLOWDOWN: f64 = 1.05;

impl Results {
    /// The throughput of `own` over the best of `baselines` for each pair, if both sides have run.
    pub fn throughput(
        &self,
        own: Variant,
        pairs: &[Workload],
        baselines: &[Variant],
    ) -> Option<Ratio> {
        Some(Ratio::of(&self.gains(own, pairs, baselines)?))
    }

    /// The same for each repeat.
    fn gains(&self, own: Variant, pairs: &[Workload], baselines: &[Variant]) -> Option<Vec<f64>> {
        let gain = |base: &_, own: &_| gain(&summaries(base), &summaries(own));
        self.trials.compare(pairs, own, baselines, gain)
    }

    /// The rigid program's time under `own` over its time in the static split.
    pub fn rigid_slowdown(&self, own: Variant, pair: Workload) -> Option<Ratio> {
        let time = |trial: &Trial<_, _>| trial.summary(RIGID).wall;
        let speedup = |base: &_, own: &_| time(base) / time(own);
        let speedups = (self.trials).compare(&[pair], own, &STATIC.variants, speedup)?;
        Some(Ratio::of(&Vec::from_iter(
            speedups.into_iter().map(f64::recip),
        )))
    }

    /// For each repeat, the throughput of `own` over the best stock setting that spares the rigid
    /// program.
    pub fn gains_over_best_stock(&self, own: Variant, pair: Workload) -> Option<Vec<f64>> {
        let spares = |&variant: &Variant| {
            let slowdown = self.rigid_slowdown(variant, pair);
            slowdown.is_some_and(|slowdown| slowdown.value <= MAX_STOCK_SLOWDOWN)
        };
        let stock = BASELINES.iter().flat_map(|baseline| baseline.variants);
        self.gains(own, &[pair], &Vec::from_iter(stock.filter(spares)))
    }

    /// The figures that sum up the benchmark for `own`, less those whose mixes were left out.
    pub fn headlines(&self, own: Variant) -> Vec<(&'static str, Ratio)> {
        let all = Workload::value_variants();
        let over_static = |classes: &[Class]| {
            let mut pairs = all.to_vec();
            pairs.retain(|pair| pair.has_dynamic_loops() && classes.contains(&pair.class()));
            self.throughput(own, &pairs, &STATIC.variants)
        };
        let by_value = |one: &Ratio, other: &Ratio| one.value.total_cmp(&other.value);
        let slowdowns = all
            .iter()
            .filter_map(|&pair| self.rigid_slowdown(own, pair));
        let gains = all
            .iter()
            .filter_map(|&pair| self.gains_over_best_stock(own, pair));
        let gains = Vec::from_iter(gains);
        let mean_gain = gains.iter().map(Vec::len).min().map(|repeats| {
            let of_repeat = |repeat: usize| Vec::from_iter(gains.iter().map(|gains| gains[repeat]));
            Ratio::of(&Vec::from_iter(
                (0..repeats).map(|repeat| geometric_mean(&of_repeat(repeat))),
            ))
        });
        [
            (
                "stp_vs_static",
                over_static(&[Class::Serial, Class::Phased]),
            ),
            ("stp_vs_static_serial", over_static(&[Class::Serial])),
            ("stp_vs_static_phased", over_static(&[Class::Phased])),
            ("stp_vs_static_busy", over_static(&[Class::Busy])),
            (
                "stp_vs_oversubscribed",
                self.throughput(own, all, &OVERSUBSCRIBED.variants),
            ),
            (
                "stp_vs_sched_idle",
                self.throughput(own, all, &SCHED_IDLE.variants),
            ),
            ("stp_vs_best_stock", mean_gain),
            (
                "worst_vs_best_stock",
                gains.iter().map(|gains| Ratio::of(gains)).min_by(by_value),
            ),
            ("rigid_slowdown", slowdowns.max_by(by_value)),
        ]
        .into_iter()
        .filter_map(|(name, ratio)| Some((name, ratio?)))
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headlines(rows: impl IntoIterator<Item = (Workload, Variant, [f64; 2])>) -> Vec<String> {
        let results = Results {
            trials: Trials::with_times(rows),
            outputs: Vec::new(),
        };
        let line = |(name, ratio)| format!("{name} {ratio}");
        results
            .headlines(Variant::Elastic)
            .into_iter()
            .map(line)
            .collect()
    }

    #[test]
    fn each_baseline_has_its_better_wait_policy() {
        let pair = Workload::PigzStencil;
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
        let pairs = Workload::value_variants().iter();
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
        let pair = Workload::SqliteXz;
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
