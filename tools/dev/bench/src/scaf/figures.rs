// SPDX-License-Identifier: GPL-2.0

//! The runs, and the figures that follow from them.

use super::mixes::{Mix, Variant, CPUS};
use crate::stats::{lowest, ratio_of};
use crate::trials::{Trial, Trials};
use crate::{figures::Figures, mix::MixRuns, options::Choice};
use anyhow::Result;
use clap::ValueEnum;
use corral_stats::mean_of;
use serde::Serialize;
use std::collections::BTreeMap;

/// The seconds of each program.
pub type Times = BTreeMap<&'static str, f64>;

#[derive(Serialize)]
pub struct Runs {
    /// For each repeat, the times on one thread.
    pub serial_s: Vec<Times>,
    /// Those with the machine to itself, under the better wait policy.
    pub alone_s: Vec<Times>,
    #[serde(flatten)]
    pub trials: Trials<Mix, Variant, MixRuns>,
}

impl Runs {
    /// The speedup of one of the trial's programs over its run on one thread.
    fn speedup(&self, trial: &Trial<Mix, Variant, MixRuns>, program: usize) -> f64 {
        let name = trial.workload.programs()[program];
        self.serial_s[trial.repeat][name] / trial.outcome.seconds(program)
    }

    fn sum_of_speedups(&self, trial: &Trial<Mix, Variant, MixRuns>) -> f64 {
        let programs = 0..trial.outcome.programs.len();
        programs.map(|program| self.speedup(trial, program)).sum()
    }

    /// The highest sum that the trial's mix allows. No program is faster than it is alone, and where
    /// time is instructions, none has a speedup above the CPUs that it uses.
    fn bound(&self, trial: &Trial<Mix, Variant, MixRuns>) -> f64 {
        let (serial_s, alone_s) = (&self.serial_s[trial.repeat], &self.alone_s[trial.repeat]);
        let names = trial.workload.programs().iter();
        let sum: f64 = names.map(|name| serial_s[name] / alone_s[name]).sum();
        sum.min(CPUS as f64)
    }

    pub fn print_speedups(&self) -> Result<()> {
        let cell = |mix, variant, program| {
            let trials = self.trials.select(&[mix], variant);
            let own = mean_of(trials.iter().map(|trial| self.speedup(trial, program)));
            let sum = mean_of(trials.iter().map(|trial| self.sum_of_speedups(trial)));
            let bound = mean_of(trials.iter().map(|trial| self.bound(trial)));
            format!("{own:.2} (sum {sum:.2} of at most {bound:.2})")
        };
        self.trials.print_times("speedup over one thread", cell)
    }

    /// Those that the trials allow, the headlines first.
    pub fn figures(&self) -> Figures {
        use Variant::{Equal, Partition, Scaf};
        let compare = |mixes: &[Mix], variant, baselines: &[Variant]| {
            let sum = |trial: &_| self.sum_of_speedups(trial);
            self.trials.speed_ratio(mixes, variant, baselines, sum)
        };
        let (all, stock) = (Mix::value_variants(), &Variant::STOCK[..]);
        let differing = Vec::from_iter(all.iter().copied().filter(|&mix| mix != Mix::Control));
        let each = all.chunks(1).filter_map(|mix| compare(mix, Scaf, &[Equal]));
        let mut figures = Figures::default();
        figures.add("scaf_vs_equal", compare(&differing, Scaf, &[Equal]));
        figures.add("scaf_worst_vs_equal", lowest(each));
        figures.add("scaf_vs_stock", compare(&differing, Scaf, stock));
        figures.add("equal_vs_stock", compare(&differing, Equal, stock));
        figures.add("scaf_vs_partition", compare(&differing, Scaf, &[Partition]));
        let mut idling = differing.clone();
        idling.retain(|mix| !Mix::WASTING.contains(mix));
        for (baseline, variants) in [("equal", &[Equal][..]), ("stock", stock)] {
            let bound = |baseline: &_, _: &_| self.bound(baseline) / self.sum_of_speedups(baseline);
            let bounds = self.trials.gains(&differing, Scaf, variants, bound);
            figures.add(format!("bound_vs_{baseline}"), ratio_of(bounds));
            for (kind, mixes) in [("idling", &idling[..]), ("wasting", &Mix::WASTING)] {
                let name = format!("{kind}_vs_{baseline}");
                figures.add(name, compare(mixes, Scaf, variants));
            }
            for &mix in all {
                let name = format!("{}_vs_{baseline}", mix.name());
                figures.add(name, compare(&[mix], Scaf, variants));
            }
        }
        figures
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Mix::{Control, PrimecountLocked};

    fn figures(rows: &[(Mix, Variant, [f64; 2])]) -> Vec<String> {
        let serial = [("primecount", 12.0), ("stencil", 12.0), ("locked", 8.0)];
        let (serial_s, trials) = (vec![serial.into()], Trials::with_times(rows.to_vec()));
        let alone_s = vec![serial.map(|(name, _)| (name, 2.4)).into()];
        Runs {
            serial_s,
            alone_s,
            trials,
        }
        .figures()
        .lines()
    }

    #[test]
    fn the_control_can_be_the_worst_but_is_not_in_the_mean() {
        let lines = figures(&[
            (PrimecountLocked, Variant::Equal, [3.0, 4.0]),
            (PrimecountLocked, Variant::Scaf, [1.5, 8.0]),
            (Control, Variant::Equal, [3.0, 3.0]),
            (Control, Variant::Scaf, [3.0, 6.0]),
        ]);
        assert_eq!(
            lines[..2],
            ["scaf_vs_equal 1.500", "scaf_worst_vs_equal 0.750"]
        );
    }

    #[test]
    fn the_bound_is_also_the_sum_of_the_speedups_alone() {
        let times =
            |seconds: [f64; 2]| vec![["primecount", "locked"].into_iter().zip(seconds).collect()];
        let trials = Trials::with_times([(PrimecountLocked, Variant::Stock, [3.0, 8.0])]);
        let runs = Runs {
            serial_s: times([12.0, 8.0]),
            alone_s: times([3.0, 4.0]),
            trials,
        };
        let trial = runs.trials.select(&[PrimecountLocked], Variant::Stock)[0];
        assert_eq!(runs.bound(trial), 6.0);
    }

    #[test]
    fn stock_has_its_better_wait_policy() {
        for [spinning, passive] in [[3.0, 6.0], [6.0, 3.0]] {
            let lines = figures(&[
                (PrimecountLocked, Variant::StockSpinning, [spinning, 4.0]),
                (PrimecountLocked, Variant::Stock, [passive, 4.0]),
                (PrimecountLocked, Variant::Scaf, [1.5, 8.0]),
            ]);
            assert_eq!(lines[0], "scaf_vs_stock 1.500");
            assert_eq!(lines[1], "bound_vs_stock 1.333");
        }
    }
}
