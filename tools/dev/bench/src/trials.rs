// SPDX-License-Identifier: GPL-2.0

//! The mixes that a benchmark has run, and the comparison of its variants.

use crate::job::Run;
use crate::mix::Summary;
use crate::options::{name, Choice};
use corral_stats::geometric_mean;

/// One workload, run once in one variant.
pub struct Trial<W, V> {
    pub workload: W,
    pub variant: V,
    pub repeat: usize,
    /// Those of each program.
    pub runs: Vec<Vec<Run>>,
}

/// Trials in the order in which they ran.
pub struct Trials<W, V>(pub Vec<Trial<W, V>>);

impl<W, V> Trial<W, V> {
    pub fn summary(&self, program: usize) -> Summary {
        Summary::of(&self.runs[program])
    }
}

impl<W: Choice + Copy, V: Choice + Copy> Trials<W, V> {
    /// Adds one of `total` trials, and prints its times.
    pub fn record(&mut self, trial: Trial<W, V>, total: usize) {
        let (workload, variant) = (name(trial.workload), name(trial.variant));
        let mut line = format!("{:3}/{total} {workload:21}{variant:24}", self.0.len() + 1);
        for runs in &trial.runs {
            line += &format!("{:7.3} s", Summary::of(runs).wall);
        }
        println!("{line}");
        self.0.push(trial);
    }

    /// One trial for each repeat.
    pub fn repeats(&self, workload: W, variant: V) -> impl Iterator<Item = &Trial<W, V>> {
        let trials = self.0.iter();
        trials.filter(move |trial| trial.workload == workload && trial.variant == variant)
    }

    /// One program's runs in all repeats, if there are any.
    pub fn summary(&self, workload: W, variant: V, program: usize) -> Option<Summary> {
        let trials = self.repeats(workload, variant);
        let runs = Vec::from_iter(trials.flat_map(|trial| trial.runs[program].iter().copied()));
        (!runs.is_empty()).then(|| Summary::of(&runs))
    }

    /// For each repeat, the geometric mean over `workloads` of `gain(baseline, own)`.
    ///
    /// A workload takes the one of `baselines` over which `variant` gains least in the mean of
    /// all repeats. One that lacks either side is left out, and if all do there is no result.
    pub fn compare(
        &self,
        workloads: &[W],
        variant: V,
        baselines: &[V],
        gain: impl Fn(&Trial<W, V>, &Trial<W, V>) -> f64,
    ) -> Option<Vec<f64>> {
        let gains = |workload, baseline| {
            let own = self.repeats(workload, variant);
            let both = self.repeats(workload, baseline).zip(own);
            Vec::from_iter(both.map(|(baseline, own)| gain(baseline, own)))
        };
        let least = Vec::from_iter(workloads.iter().filter_map(|&workload| {
            baselines
                .iter()
                .map(|&baseline| gains(workload, baseline))
                .filter(|gains| !gains.is_empty())
                .min_by(|a, b| geometric_mean(a).total_cmp(&geometric_mean(b)))
        }));
        let repeats = least.iter().map(Vec::len).min()?;
        let of_repeat = |repeat| Vec::from_iter(least.iter().map(|gains| gains[repeat]));
        let means = (0..repeats).map(|repeat: usize| geometric_mean(&of_repeat(repeat)));
        Some(means.collect())
    }
}

#[cfg(test)]
impl<W: Choice + Copy, V: Choice + Copy> Trials<W, V> {
    /// Trials in which two programs ran once, for these wall times. Equal rows are repeats.
    pub fn with_times(rows: impl IntoIterator<Item = (W, V, [f64; 2])>) -> Self {
        let run = |wall| Run {
            wall,
            cpu: 0.0,
            waiting: 0.0,
        };
        let mut trials = Self(Vec::new());
        for (workload, variant, walls) in rows {
            trials.0.push(Trial {
                workload,
                variant,
                repeat: trials.repeats(workload, variant).count(),
                runs: walls.map(|wall| vec![run(wall)]).into(),
            });
        }
        trials
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Variant::{Passive, Plugin, Spinning};
    use Workload::{First, Second};

    #[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
    enum Workload {
        First,
        Second,
    }

    #[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
    enum Variant {
        Spinning,
        Passive,
        Plugin,
    }

    /// The plugin's speedup in each repeat, from one time for each trial.
    fn speedups(rows: &[(Workload, Variant, f64)]) -> Option<String> {
        let rows = rows.iter();
        let trials = Trials::with_times(
            rows.map(|&(workload, variant, wall)| (workload, variant, [wall; 2])),
        );
        let baselines = [Spinning, Passive];
        let speedups = trials.compare(&[First, Second], Plugin, &baselines, |baseline, own| {
            baseline.summary(0).wall / own.summary(0).wall
        });
        speedups.map(|speedups| format!("{speedups:.1?}"))
    }

    #[test]
    fn each_workload_has_its_own_best_baseline() {
        let rows = [
            (First, Spinning, 2.0),
            (First, Passive, 9.0),
            (First, Plugin, 1.0),
            (Second, Spinning, 9.0),
            (Second, Passive, 8.0),
            (Second, Plugin, 1.0),
        ];
        assert_eq!(speedups(&rows).unwrap(), "[4.0]");
    }

    #[test]
    fn one_baseline_serves_all_repeats() {
        let rows = [
            (First, Spinning, 2.0),
            (First, Passive, 3.0),
            (First, Plugin, 1.0),
            (First, Spinning, 9.0),
            (First, Passive, 4.0),
            (First, Plugin, 1.0),
        ];
        assert_eq!(speedups(&rows).unwrap(), "[3.0, 4.0]");
    }

    #[test]
    fn a_comparison_needs_both_sides() {
        assert_eq!(
            speedups(&[(First, Passive, 1.0), (Second, Plugin, 1.0)]),
            None
        );
    }
}
