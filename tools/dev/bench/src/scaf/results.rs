// SPDX-License-Identifier: GPL-2.0

//! The runs, and the figures that follow from them.

use super::mixes::{Kind, Mix, Variant};
use crate::options::name;
use crate::trials::{Trial, Trials};
use clap::ValueEnum;
use corral_stats::Ratio;
use std::collections::BTreeMap;

/// Each program's seconds on one thread.
pub type SerialTimes = BTreeMap<Kind, f64>;

pub struct Results {
    /// Those of each repeat.
    pub serial: Vec<SerialTimes>,
    pub trials: Trials<Mix, Variant>,
}

impl Results {
    /// The speedup of one of the trial's programs over its run on one thread.
    pub fn speedup(&self, trial: &Trial<Mix, Variant>, program: usize) -> f64 {
        let kind = trial.workload.programs()[program];
        self.serial[trial.repeat][&kind] / trial.summary(program).wall
    }

    /// The sum of speedups under `variant` over that under the best of `baselines` for each mix,
    /// if both sides have run.
    pub fn compare(&self, mixes: &[Mix], variant: Variant, baselines: &[Variant]) -> Option<Ratio> {
        let sum = |trial: &Trial<_, _>| -> f64 {
            (0..trial.runs.len())
                .map(|program| self.speedup(trial, program))
                .sum()
        };
        let gains = self
            .trials
            .compare(mixes, variant, baselines, |base, own| sum(own) / sum(base))?;
        Some(Ratio::of(&gains))
    }

    /// Those that the trials allow, the headlines first.
    pub fn figures(&self) -> Vec<(String, Ratio)> {
        use Variant::{Equal, Scaf};
        let (all, stock) = (Mix::value_variants(), &Variant::STOCK[..]);
        let differing = Vec::from_iter(all.iter().copied().filter(|&mix| mix != Mix::Control));
        let mean = |variant, baselines| self.compare(&differing, variant, baselines);
        let each = all
            .iter()
            .filter_map(|&mix| self.compare(&[mix], Scaf, &[Equal]));
        let worst = each.min_by(|a, b| a.value.total_cmp(&b.value));
        let mut figures = vec![
            ("scaf_vs_equal".into(), mean(Scaf, &[Equal])),
            ("scaf_worst_vs_equal".into(), worst),
            ("scaf_vs_stock".into(), mean(Scaf, stock)),
            ("equal_vs_stock".into(), mean(Equal, stock)),
        ];
        for (baseline, variants) in [("equal", &[Equal][..]), ("stock", stock)] {
            for &mix in all {
                let figure = format!("{}_vs_{baseline}", name(mix));
                figures.push((figure, self.compare(&[mix], Scaf, variants)));
            }
        }
        let known = |(name, ratio): (String, Option<Ratio>)| Some((name, ratio?));
        figures.into_iter().filter_map(known).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(rows: &[(Mix, Variant, [f64; 2])]) -> Vec<String> {
        let serial = [
            (Kind::Primecount, 12.0),
            (Kind::Stencil, 12.0),
            (Kind::Locked, 8.0),
        ];
        let results = Results {
            serial: vec![serial.into()],
            trials: Trials::with_times(rows.iter().copied()),
        };
        let line = |(name, ratio)| format!("{name} {ratio}");
        results.figures().into_iter().map(line).collect()
    }

    #[test]
    fn the_control_can_be_the_worst_but_is_not_in_the_mean() {
        let lines = figures(&[
            (Mix::PrimecountLocked, Variant::Equal, [3.0, 4.0]),
            (Mix::PrimecountLocked, Variant::Scaf, [1.5, 8.0]),
            (Mix::Control, Variant::Equal, [3.0, 3.0]),
            (Mix::Control, Variant::Scaf, [3.0, 6.0]),
        ]);
        assert_eq!(
            lines[..2],
            ["scaf_vs_equal 1.500", "scaf_worst_vs_equal 0.750"]
        );
    }

    #[test]
    fn stock_has_its_better_wait_policy() {
        for [spinning, passive] in [[3.0, 6.0], [6.0, 3.0]] {
            let lines = figures(&[
                (
                    Mix::PrimecountLocked,
                    Variant::StockSpinning,
                    [spinning, 4.0],
                ),
                (Mix::PrimecountLocked, Variant::Stock, [passive, 4.0]),
                (Mix::PrimecountLocked, Variant::Scaf, [1.5, 8.0]),
            ]);
            assert_eq!(lines[0], "scaf_vs_stock 1.500");
        }
    }
}
