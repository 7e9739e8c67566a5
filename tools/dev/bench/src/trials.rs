// SPDX-License-Identifier: GPL-2.0

//! Runs a benchmark's workloads in its variants, keeps the outcomes, and compares the variants.

use crate::options::Choice;
use crate::stats::{geometric_means, ratio_of};
use anyhow::{Context, Result};
use corral_harness::schedule::schedule;
use corral_stats::{geometric_mean, mean, Ratio};
use serde::{de, Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;

/// What a trial is to run: its repeat, its workload and its variant.
pub type Case<W, V> = (usize, W, V);

/// A workload's variants run back to back, forwards and backwards in turn.
pub fn interleave<W: Copy, V: Copy>(
    repeats: usize,
    workloads: &[W],
    variants: &[V],
) -> Vec<Case<W, V>> {
    let cases = schedule(repeats, workloads.len(), variants).into_iter();
    Vec::from_iter(cases.map(|(repeat, index, variant)| (repeat, workloads[index], variant)))
}

/// What a trial has measured. Its fields go into the raw runs.
pub trait Outcome: Serialize {
    /// For the line of progress: the fields that are numbers.
    fn headline(&self) -> String {
        let json = serde_json::to_value(self).unwrap_or_default();
        let fields = json.as_object().into_iter().flatten();
        fields
            .filter_map(|(name, value)| Some(format!("  {name} {:.3}", value.as_f64()?)))
            .collect()
    }
}

/// One workload, run once in one variant.
#[derive(Deserialize, Serialize)]
pub struct Trial<W: Choice, V: Choice, T> {
    pub repeat: usize,
    #[serde(serialize_with = "by_name", deserialize_with = "from_name")]
    pub workload: W,
    #[serde(serialize_with = "by_name", deserialize_with = "from_name")]
    pub variant: V,
    #[serde(flatten)]
    pub outcome: T,
}

fn by_name<S: Serializer>(choice: &impl Choice, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&choice.name())
}

fn from_name<'de, D: Deserializer<'de>, T: Choice>(deserializer: D) -> Result<T, D::Error> {
    T::from_str(&String::deserialize(deserializer)?, false).map_err(de::Error::custom)
}

#[derive(Deserialize, Serialize)]
#[serde(bound(serialize = "T: Serialize", deserialize = "T: Deserialize<'de>"))]
pub struct Trials<W: Choice, V: Choice, T> {
    /// In the order in which they ran.
    trials: Vec<Trial<W, V, T>>,
    planned: usize,
}

impl<W: Choice, V: Choice, T: Outcome> Trials<W, V, T> {
    pub fn new(planned: usize) -> Self {
        let trials = Vec::new();
        Self { trials, planned }
    }

    /// Measures each case and prints its line. An error keeps the trials before it.
    pub fn run(
        &mut self,
        cases: &[Case<W, V>],
        mut measure: impl FnMut(Case<W, V>) -> Result<T>,
    ) -> Result<()> {
        for &case @ (_, workload, variant) in cases {
            let title = format!("{} {}", workload.name(), variant.name());
            let outcome = measure(case).with_context(|| title.clone())?;
            let (number, headline) = (self.trials.len() + 1, outcome.headline());
            println!("{number:3}/{} {title:42}{headline}", self.planned);
            self.push(case, outcome);
        }
        Ok(())
    }

    /// Adds the trials of the next repeats.
    pub fn append(&mut self, later: Self) {
        self.trials.extend(later.trials);
        self.planned += later.planned;
    }

    fn push(&mut self, (repeat, workload, variant): Case<W, V>, outcome: T) {
        self.trials.push(Trial {
            repeat,
            workload,
            variant,
            outcome,
        });
    }

    /// Those of `workloads` in `variant`. Each workload has one for each repeat.
    pub fn select(&self, workloads: &[W], variant: V) -> Vec<&Trial<W, V, T>> {
        let all = self.trials.iter();
        all.filter(|trial| trial.variant == variant && workloads.contains(&trial.workload))
            .collect()
    }

    pub fn has(&self, workload: W, variant: V) -> bool {
        !self.select(&[workload], variant).is_empty()
    }

    /// One value for each repeat.
    pub fn values(&self, workload: W, variant: V, value: impl Fn(&T) -> f64) -> Vec<f64> {
        let trials = self.select(&[workload], variant).into_iter();
        trials.map(|trial| value(&trial.outcome)).collect()
    }

    /// The outcome of `variant` for the same workload and repeat as `trial`.
    pub fn counterpart(&self, trial: &Trial<W, V, T>, variant: V) -> Option<&T> {
        let trials = self.select(&[trial.workload], variant);
        trials.get(trial.repeat).map(|&other| &other.outcome)
    }

    /// The arithmetic mean of `value` within each repeat, as the thesis has it, and the geometric
    /// mean of those. There is none if any trial lacks the value.
    pub fn mean_over_mixes(
        &self,
        workloads: &[W],
        variant: V,
        value: impl Fn(&Trial<W, V, T>) -> Option<f64>,
    ) -> Option<Ratio> {
        let mut repeats = BTreeMap::<usize, Vec<f64>>::new();
        for trial in self.select(workloads, variant) {
            repeats.entry(trial.repeat).or_default().push(value(trial)?);
        }
        ratio_of(repeats.values().map(|values| mean(values)))
    }

    /// For each repeat, the geometric mean over `workloads` of `gain(baseline, own)`.
    ///
    /// A workload takes the one of `baselines` over which `variant` gains least in the mean of
    /// all repeats. One that lacks either side is left out, and if all do the result is empty.
    pub fn gains(
        &self,
        workloads: &[W],
        variant: V,
        baselines: &[V],
        gain: impl Fn(&Trial<W, V, T>, &Trial<W, V, T>) -> f64,
    ) -> Vec<f64> {
        let gains = |workload, baseline| {
            let own = self.select(&[workload], variant);
            let both = self.select(&[workload], baseline).into_iter().zip(own);
            Vec::from_iter(both.map(|(baseline, own)| gain(baseline, own)))
        };
        let least = workloads.iter().filter_map(|&workload| {
            baselines
                .iter()
                .map(|&baseline| gains(workload, baseline))
                .filter(|gains| !gains.is_empty())
                .min_by(|one, other| geometric_mean(one).total_cmp(&geometric_mean(other)))
        });
        geometric_means(&Vec::from_iter(least))
    }

    /// The `speed` of `variant` over that of each workload's fastest baseline.
    pub fn speed_ratio(
        &self,
        workloads: &[W],
        variant: V,
        baselines: &[V],
        speed: impl Fn(&Trial<W, V, T>) -> f64,
    ) -> Option<Ratio> {
        let gain = |baseline: &_, own: &_| speed(own) / speed(baseline);
        ratio_of(self.gains(workloads, variant, baselines, gain))
    }

    /// The `cost` of `variant` over that of each workload's cheapest baseline.
    pub fn cost_ratio(
        &self,
        workloads: &[W],
        variant: V,
        baselines: &[V],
        cost: impl Fn(&Trial<W, V, T>) -> f64,
    ) -> Option<Ratio> {
        let gain = |baseline: &_, own: &_| cost(baseline) / cost(own);
        let gains = self.gains(workloads, variant, baselines, gain);
        ratio_of(gains.into_iter().map(f64::recip))
    }

    /// Rows with the same workload and variant are repeats.
    #[cfg(test)]
    pub fn with<X>(rows: impl IntoIterator<Item = (W, V, X)>, outcome: impl Fn(X) -> T) -> Self {
        let mut trials = Self::new(0);
        for (workload, variant, values) in rows {
            let repeat = trials.select(&[workload], variant).len();
            trials.push((repeat, workload, variant), outcome(values));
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

    impl Outcome for f64 {}

    /// The plugin's speedup in each repeat, from one time for each trial.
    fn speedups(rows: &[(Workload, Variant, f64)]) -> String {
        let trials = Trials::with(rows.to_vec(), |seconds| seconds);
        let baselines = [Spinning, Passive];
        let speedups = trials.gains(&[First, Second], Plugin, &baselines, |baseline, own| {
            baseline.outcome / own.outcome
        });
        format!("{speedups:.1?}")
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
        assert_eq!(speedups(&rows), "[4.0]");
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
        assert_eq!(speedups(&rows), "[3.0, 4.0]");
    }

    #[test]
    fn a_comparison_needs_both_sides() {
        let rows = [(First, Passive, 1.0), (Second, Plugin, 1.0)];
        assert_eq!(speedups(&rows), "[]");
    }
}
