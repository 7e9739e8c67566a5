// SPDX-License-Identifier: GPL-2.0

//! The mixes that have run, and the figures that follow from them.

use super::pairs::{Class, Workload};
use super::variant::{Variant, OVERSUBSCRIBED, SCHED_IDLE, STATIC};
use crate::mix::Summary;
use crate::outputs::Outputs;
use crate::stats::Ratio;
use crate::trials::{Trial, Trials};
use clap::ValueEnum;

/// Where each program of a pair is among a mix's jobs.
pub const RIGID: usize = 0;
pub const OPENMP: usize = 1;

pub struct Results {
    pub trials: Trials<Workload, Variant>,
    /// Those of each finished repeat.
    pub outputs: Vec<Outputs>,
}

/// The mean of two programs' speedups: the system throughput, STP.
pub fn throughput(speedups: [f64; 2]) -> f64 {
    (speedups[RIGID] + speedups[OPENMP]) / 2.0
}

/// The throughput of `other` over that of `base`.
pub fn gain(base: &[Summary; 2], other: &[Summary; 2]) -> f64 {
    throughput([RIGID, OPENMP].map(|job| base[job].wall / other[job].wall))
}

fn summaries(trial: &Trial<Workload, Variant>) -> [Summary; 2] {
    [RIGID, OPENMP].map(|job| trial.summary(job))
}

impl Results {
    /// Elastic's throughput over the best of `baselines` for each pair, if both sides have run.
    pub fn throughput(&self, pairs: &[Workload], baselines: &[Variant]) -> Option<Ratio> {
        let gain = |base: &_, elastic: &_| gain(&summaries(base), &summaries(elastic));
        let gains = self
            .trials
            .compare(pairs, Variant::Elastic, baselines, gain)?;
        Some(Ratio::of(&gains))
    }

    /// The rigid program's time under elastic over its time in the static split.
    pub fn rigid_slowdown(&self, pair: Workload) -> Option<Ratio> {
        let time = |trial: &Trial<_, _>| trial.summary(RIGID).wall;
        let speedup = |base: &_, elastic: &_| time(base) / time(elastic);
        let speedups = self
            .trials
            .compare(&[pair], Variant::Elastic, &STATIC.variants, speedup)?;
        Some(Ratio::of(&Vec::from_iter(
            speedups.into_iter().map(f64::recip),
        )))
    }

    /// The figures that sum up the benchmark, less those whose mixes were left out.
    pub fn headlines(&self) -> Vec<(&'static str, Ratio)> {
        let all = Workload::value_variants();
        let over_static = |classes: &[Class]| {
            let mut pairs = all.to_vec();
            pairs.retain(|pair| classes.contains(&pair.class()));
            self.throughput(&pairs, &STATIC.variants)
        };
        let slowdowns = all.iter().filter_map(|&pair| self.rigid_slowdown(pair));
        let worst = slowdowns.max_by(|a, b| a.value.total_cmp(&b.value));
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
                self.throughput(all, &OVERSUBSCRIBED.variants),
            ),
            (
                "stp_vs_sched_idle",
                self.throughput(all, &SCHED_IDLE.variants),
            ),
            ("rigid_slowdown", worst),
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
        results.headlines().into_iter().map(line).collect()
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
        let rows = Workload::value_variants().iter().flat_map(|&pair| {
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
            "rigid_slowdown 2.000",
        ];
        assert_eq!(headlines(rows), expected);
    }
}
