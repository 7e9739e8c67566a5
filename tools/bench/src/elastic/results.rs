// SPDX-License-Identifier: GPL-2.0

//! The mixes that have run, and the figures that follow from them.

use super::pairs::{Class, Pair};
use super::variant::Variant;
use crate::job::Run;
use crate::mix::Summary;
use crate::stats::{geometric_mean, Ratio};

/// Where each program of a pair is among a mix's jobs.
pub const RIGID: usize = 0;
pub const OPENMP: usize = 1;

/// One pair, run once in one variant.
pub struct Mix {
    pub pair: String,
    pub variant: Variant,
    pub repeat: usize,
    pub runs: Vec<Vec<Run>>,
}

/// Mixes in the order in which they ran.
#[derive(Default)]
pub struct Results {
    pub mixes: Vec<Mix>,
}

/// The mean of two programs' speedups: the system throughput, STP.
pub fn throughput(speedups: [f64; 2]) -> f64 {
    (speedups[RIGID] + speedups[OPENMP]) / 2.0
}

/// The throughput of `other` over that of `base`.
pub fn gain(base: &[Summary; 2], other: &[Summary; 2]) -> f64 {
    throughput([RIGID, OPENMP].map(|job| base[job].wall / other[job].wall))
}

impl Results {
    /// The rigid and the OpenMP program's summaries in each repeat.
    pub fn summaries(&self, pair: &Pair, variant: Variant) -> Vec<[Summary; 2]> {
        let name = pair.name();
        self.mixes
            .iter()
            .filter(|mix| mix.pair == name && mix.variant == variant)
            .map(|mix| [RIGID, OPENMP].map(|job| Summary::of(&mix.runs[job])))
            .collect()
    }

    /// The summaries of `baseline`. The static split has the wait policy that suits `pair` better.
    fn baseline(&self, pair: &Pair, baseline: Variant) -> Vec<[Summary; 2]> {
        let own = self.summaries(pair, baseline);
        if baseline != Variant::Static {
            return own;
        }
        let passive = self.summaries(pair, Variant::StaticPassive);
        let gains = own
            .iter()
            .zip(&passive)
            .map(|(own, passive)| gain(own, passive));
        if own.is_empty() || geometric_mean(&Vec::from_iter(gains)) > 1.0 {
            passive
        } else {
            own
        }
    }

    /// Elastic's throughput over `baseline`, if there are such pairs and both have run.
    pub fn throughput(&self, pairs: &[&Pair], baseline: Variant) -> Option<Ratio> {
        self.compare(pairs, baseline, gain)
    }

    /// How much less CPU the rigid program got than in the static split. Its work
    /// is fixed, so this is its slowdown less the host's changes of speed.
    pub fn rigid_slowdown(&self, pair: &Pair) -> Option<Ratio> {
        self.compare(&[pair], Variant::Static, |base, elastic| {
            base[RIGID].cpu_share / elastic[RIGID].cpu_share
        })
    }

    /// The figures that sum up the benchmark, less those whose mixes were left out.
    pub fn headlines(&self, pairs: &[Pair]) -> Vec<(&'static str, Ratio)> {
        let over = |classes: &[Class], baseline| {
            let chosen = pairs.iter().filter(|pair| classes.contains(&pair.class));
            self.throughput(&chosen.collect::<Vec<_>>(), baseline)
        };
        let (serial, phased, busy) = (Class::Serial, Class::Phased, Class::Busy);
        let all = [serial, phased, busy];
        let slowdowns = pairs.iter().filter_map(|pair| self.rigid_slowdown(pair));
        let worst = slowdowns.max_by(|a, b| a.value.total_cmp(&b.value));
        [
            ("stp_vs_static", over(&[serial, phased], Variant::Static)),
            ("stp_vs_static_serial", over(&[serial], Variant::Static)),
            ("stp_vs_static_phased", over(&[phased], Variant::Static)),
            ("stp_vs_static_busy", over(&[busy], Variant::Static)),
            ("stp_vs_oversubscribed", over(&all, Variant::Oversubscribed)),
            ("stp_vs_sched_idle", over(&all, Variant::SchedIdle)),
            ("rigid_slowdown", worst),
        ]
        .into_iter()
        .filter_map(|(name, ratio)| Some((name, ratio?)))
        .collect()
    }

    /// Compares within each repeat, so that the host's drift between repeats cancels.
    fn compare(
        &self,
        pairs: &[&Pair],
        baseline: Variant,
        ratio: impl Fn(&[Summary; 2], &[Summary; 2]) -> f64,
    ) -> Option<Ratio> {
        let mut repeats: Vec<Vec<f64>> = Vec::new();
        for pair in pairs {
            let bases = self.baseline(pair, baseline);
            let elastics = self.summaries(pair, Variant::Elastic);
            repeats.resize(bases.len().min(elastics.len()), Vec::new());
            for (repeat, (base, elastic)) in repeats.iter_mut().zip(bases.iter().zip(&elastics)) {
                repeat.push(ratio(base, elastic));
            }
        }
        let samples: Vec<f64> = repeats.iter().map(|pairs| geometric_mean(pairs)).collect();
        (!samples.is_empty()).then(|| Ratio::of(&samples))
    }
}

#[cfg(test)]
mod tests {
    use super::super::pairs;
    use super::*;

    /// A mix in which each program ran once, for this wall time and 1 s of CPU.
    fn mix(pair: &Pair, variant: Variant, walls: [f64; 2]) -> Mix {
        let run = |wall| Run {
            wall,
            cpu: 1.0,
            waiting: 0.0,
        };
        Mix {
            pair: pair.name(),
            variant,
            repeat: 0,
            runs: walls.map(|wall| vec![run(wall)]).into(),
        }
    }

    #[test]
    fn the_static_split_has_its_better_wait_policy() {
        let pair = &pairs::all()[0];
        for (spinning, passive) in [(4.0, 2.0), (2.0, 4.0)] {
            let mixes = vec![
                mix(pair, Variant::Static, [2.0, spinning]),
                mix(pair, Variant::StaticPassive, [2.0, passive]),
                mix(pair, Variant::Elastic, [2.0, 2.0]),
            ];
            let ratio = Results { mixes }.throughput(&[pair], Variant::Static);
            assert_eq!(ratio.unwrap().value, 1.0);
        }
    }

    #[test]
    fn each_headline_covers_its_own_pairs() {
        let pairs = pairs::all();
        let mut results = Results::default();
        for pair in &pairs {
            let walls = match pair.class {
                Class::Serial => [2.0, 1.0],
                Class::Phased => [2.0, 2.0],
                Class::Busy => [4.0, 2.0],
            };
            results.mixes.push(mix(pair, Variant::Static, [2.0, 2.0]));
            results.mixes.push(mix(pair, Variant::Elastic, walls));
        }
        let headlines = results.headlines(&pairs);
        let lines: Vec<_> = headlines.iter().map(|(a, b)| format!("{a} {b}")).collect();
        let expected = [
            "stp_vs_static 1.225",
            "stp_vs_static_serial 1.500",
            "stp_vs_static_phased 1.000",
            "stp_vs_static_busy 0.750",
            "rigid_slowdown 2.000",
        ];
        assert_eq!(lines, expected);
    }
}
