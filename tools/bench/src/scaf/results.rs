// SPDX-License-Identifier: GPL-2.0

//! The runs, and the figures that follow from them.

use super::mixes::{Mix, Variant};
use crate::job::Run;
use crate::mix::Summary;
use crate::stats::{geometric_mean, Ratio};
use clap::ValueEnum;
use std::collections::BTreeMap;

/// One mix, run once in one variant.
pub struct Trial {
    pub mix: Mix,
    pub variant: Variant,
    pub repeat: usize,
    /// Those of each program.
    pub runs: Vec<Vec<Run>>,
}

pub struct Results {
    /// Each program's seconds on one thread.
    pub serial: BTreeMap<&'static str, f64>,
    pub trials: Vec<Trial>,
}

impl Results {
    /// One trial for each repeat.
    pub fn repeats(&self, mix: Mix, variant: Variant) -> impl Iterator<Item = &Trial> {
        (self.trials.iter()).filter(move |it| it.mix == mix && it.variant == variant)
    }

    fn sum_of_speedups(&self, trial: &Trial) -> f64 {
        let programs = trial.mix.programs().into_iter().zip(&trial.runs);
        let speedups = programs.map(|(it, runs)| self.serial[it.name] / Summary::of(runs).wall);
        speedups.sum()
    }

    /// The sum of speedups under `variant` over that under `baseline`, if any of `mixes` has both.
    fn compare(&self, mixes: &[Mix], variant: Variant, baseline: Variant) -> Option<Ratio> {
        let mut repeats: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
        for &mix in mixes {
            for (own, base) in self.repeats(mix, variant).zip(self.repeats(mix, baseline)) {
                let ratio = self.sum_of_speedups(own) / self.sum_of_speedups(base);
                repeats.entry(own.repeat).or_default().push(ratio);
            }
        }
        let samples = Vec::from_iter(repeats.values().map(|it| geometric_mean(it)));
        (!samples.is_empty()).then(|| Ratio::of(&samples))
    }

    /// Those that the trials allow, the headlines first.
    pub fn figures(&self) -> Vec<(String, Ratio)> {
        use Variant::{Equal, Scaf, Stock};
        let all = Mix::value_variants();
        let differing = Vec::from_iter(all.iter().copied().filter(|&it| it != Mix::Control));
        let each = all
            .iter()
            .filter_map(|&it| self.compare(&[it], Scaf, Equal));
        let worst = each.min_by(|a, b| a.value.total_cmp(&b.value));
        let mut figures = vec![
            (
                "scaf_vs_equal".into(),
                self.compare(&differing, Scaf, Equal),
            ),
            ("scaf_worst_vs_equal".into(), worst),
            (
                "scaf_vs_stock".into(),
                self.compare(&differing, Scaf, Stock),
            ),
            (
                "equal_vs_stock".into(),
                self.compare(&differing, Equal, Stock),
            ),
        ];
        for baseline in [Equal, Stock] {
            for &mix in all {
                let name = format!("{}_vs_{}", mix.name(), baseline.name());
                figures.push((name, self.compare(&[mix], Scaf, baseline)));
            }
        }
        let known = |(name, ratio): (String, Option<Ratio>)| Some((name, ratio?));
        figures.into_iter().filter_map(known).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_control_can_be_the_worst_but_is_not_in_the_mean() {
        let run = |wall| Run {
            wall,
            cpu: 0.0,
            waiting: 0.0,
        };
        let trial = |(mix, variant, walls): (_, _, [f64; 2])| Trial {
            mix,
            variant,
            repeat: 0,
            runs: walls.map(|wall| vec![run(wall)]).into(),
        };
        let rows = [
            (Mix::PrimecountLocked, Variant::Equal, [3.0, 4.0]),
            (Mix::PrimecountLocked, Variant::Scaf, [1.5, 8.0]),
            (Mix::Control, Variant::Equal, [3.0, 3.0]),
            (Mix::Control, Variant::Scaf, [3.0, 6.0]),
        ];
        let results = Results {
            serial: [("primecount", 12.0), ("stencil", 12.0), ("locked", 8.0)].into(),
            trials: rows.map(trial).into(),
        };
        let figures = results.figures();
        let lines = Vec::from_iter(figures[..2].iter().map(|(a, b)| format!("{a} {b}")));
        assert_eq!(lines, ["scaf_vs_equal 1.500", "scaf_worst_vs_equal 0.750"]);
    }
}
