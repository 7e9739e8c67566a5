// SPDX-License-Identifier: GPL-2.0

//! The metrics that follow from the trials, and their verdicts.
//!
//! Each is worked out within a repeat, from that repeat's runs alone and under stock Linux,
//! so that the machine's drift between repeats cancels. The repeats then give the interval.
//! All verdicts of a report are one family of tests, with Holm's correction.

#[cfg(test)]
mod tests;

use crate::launch::Run;
use crate::mix::Summary;
use crate::results::{Results, Step, Trial, STOCK};
use corral_stats::metrics::{aggregate_speedup, Metrics};
use corral_stats::{geometric_mean, holm_threshold, logarithms, mean, p_value, Ratio};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Metric {
    Unfairness,
    Stp,
    Antt,
    Asp,
    /// That of a program, over its copies.
    Slowdown(usize),
    /// The service's milliseconds at a percentile, by its index among the workload's.
    Latency(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Better,
    Worse,
    /// The difference is not significant.
    Undecided,
}

/// One metric under one variant. Stock Linux has only the estimate.
#[derive(Serialize)]
pub(crate) struct Evaluation {
    #[serde(flatten)]
    pub(crate) estimate: Ratio,
    /// The ratio to stock Linux. For the aggregate speedup, which may be zero, the difference.
    pub(crate) against_stock: Option<Ratio>,
    pub(crate) verdict: Option<Verdict>,
}

/// A program's runs in all repeats of one step.
#[derive(Serialize)]
pub(crate) struct Times {
    pub(crate) seconds: Ratio,
    pub(crate) cpu_share: f64,
    pub(crate) waiting: f64,
}

impl Metric {
    pub(crate) fn is_better_higher(self) -> bool {
        matches!(self, Self::Stp | Self::Asp)
    }
}

/// The completion time of a program.
fn seconds(runs: &[Run]) -> f64 {
    geometric_mean(&Vec::from_iter(runs.iter().map(|run| run.wall)))
}

/// The service's latency at a percentile in a trial that has runs of the load.
fn milliseconds(trial: &Trial, percentile: usize) -> f64 {
    let runs = trial.load.iter().map(|run| run.latencies[percentile]);
    geometric_mean(&Vec::from_iter(runs))
}

impl Results {
    pub(crate) fn latency_metrics(&self) -> Vec<Metric> {
        Vec::from_iter((0..self.workload.percentiles().len()).map(Metric::Latency))
    }

    pub(crate) fn program_metrics(&self) -> Vec<Metric> {
        Vec::from_iter((0..self.workload.programs.len()).map(Metric::Slowdown))
    }

    /// The metrics of a whole mix that say something new. A single program's slowdown says it all,
    /// and with one kind of core the aggregate speedup only repeats STP.
    pub(crate) fn mix_metrics(&self) -> Vec<Metric> {
        if self.workload.members().len() == 1 {
            return Vec::new();
        }
        let mut metrics = vec![Metric::Stp, Metric::Antt, Metric::Unfairness];
        metrics.extend(self.is_hybrid().then_some(Metric::Asp));
        metrics
    }

    /// There is none until a mix of `variant` has finished.
    pub(crate) fn evaluate(&self, variant: usize, metric: Metric) -> Option<Evaluation> {
        let summarise = match metric {
            Metric::Asp => Ratio::arithmetic,
            _ => Ratio::of,
        };
        let own = self.samples(variant, metric);
        let is_compared = variant != STOCK;
        (!own.is_empty()).then(|| Evaluation {
            estimate: summarise(&own),
            against_stock: is_compared.then(|| summarise(&self.changes(variant, metric))),
            verdict: is_compared.then(|| self.judge(variant, metric)),
        })
    }

    /// `metric` as a user would measure it in `step`: for a program, its seconds.
    pub(crate) fn measurement(&self, step: Step, metric: Metric) -> Option<Ratio> {
        match (metric, step) {
            (Metric::Slowdown(program), _) => Some(self.times(step, program)?.seconds),
            (Metric::Latency(percentile), _) => {
                let trials = self.trials_of(step);
                let samples = Vec::from_iter(trials.map(|trial| milliseconds(trial, percentile)));
                (!samples.is_empty()).then(|| Ratio::of(&samples))
            }
            (_, Step::Mix(variant)) => Some(self.evaluate(variant, metric)?.estimate),
            _ => None,
        }
    }

    /// The ratio to stock Linux in each repeat, or for the aggregate speedup the difference.
    fn changes(&self, variant: usize, metric: Metric) -> Vec<f64> {
        // A comparison stops at its first incomplete trial, so both begin with the same repeats.
        let own = self.samples(variant, metric);
        let pairs = own.iter().zip(self.samples(STOCK, metric));
        Vec::from_iter(pairs.map(|(own, stock)| match metric {
            Metric::Asp => own - stock,
            _ => own / stock,
        }))
    }

    /// The changes on a scale where none is zero.
    fn differences(&self, variant: usize, metric: Metric) -> Vec<f64> {
        let changes = self.changes(variant, metric);
        match metric {
            Metric::Asp => changes,
            _ => logarithms(&changes),
        }
    }

    fn judge(&self, variant: usize, metric: Metric) -> Verdict {
        // A metric that only repeats another shares its test.
        let metric = match metric {
            Metric::Stp | Metric::Antt | Metric::Asp if self.mix_metrics().is_empty() => {
                Metric::Slowdown(0)
            }
            Metric::Asp if !self.is_hybrid() => Metric::Stp,
            _ => metric,
        };
        let holm = || holm_threshold(self.p_values());
        let threshold = self.significance.get_or_init(holm);
        let differences = self.differences(variant, metric);
        let test = p_value(&differences).zip(*threshold);
        if !test.is_some_and(|(p, threshold)| p <= threshold) {
            Verdict::Undecided
        } else if (mean(&differences) > 0.0) == metric.is_better_higher() {
            Verdict::Better
        } else {
            Verdict::Worse
        }
    }

    /// One for each verdict of the report.
    fn p_values(&self) -> Vec<f64> {
        let mut metrics = self.mix_metrics();
        metrics.extend([self.latency_metrics(), self.program_metrics()].concat());
        let mut p_values = Vec::new();
        for variant in STOCK + 1..self.workload.variants.len() {
            let test = |&metric: &Metric| p_value(&self.differences(variant, metric));
            p_values.extend(metrics.iter().filter_map(test));
        }
        p_values
    }

    pub(crate) fn times(&self, step: Step, program: usize) -> Option<Times> {
        let members = step.members(&self.workload);
        let (mut samples, mut all) = (Vec::new(), Vec::new());
        for trial in self.trials_of(step) {
            let each = members.iter().zip(&trial.runs);
            let own = each.filter(|(member, _)| member.program == program);
            let copies = own.map(|(_, runs)| runs);
            let times = Vec::from_iter(copies.clone().map(|runs| seconds(runs)));
            samples.push(geometric_mean(&times));
            all.extend(copies.flatten());
        }
        let summary = Summary::of(&all);
        (!all.is_empty()).then(|| Times {
            seconds: Ratio::of(&samples),
            cpu_share: summary.cpu_share,
            waiting: summary.waiting,
        })
    }

    fn samples(&self, variant: usize, metric: Metric) -> Vec<f64> {
        let trials = self.trials_of(Step::Mix(variant));
        trials.filter_map(|mix| self.sample(mix, metric)).collect()
    }

    fn sample(&self, mix: &Trial, metric: Metric) -> Option<f64> {
        let slowdowns = || self.slowdowns(mix, metric);
        Some(match metric {
            Metric::Unfairness => Metrics::of(&slowdowns()?).unfairness,
            Metric::Stp => Metrics::of(&slowdowns()?).stp,
            Metric::Antt => Metrics::of(&slowdowns()?).antt,
            Metric::Asp => aggregate_speedup(slowdowns()?.into_iter().map(f64::recip)),
            Metric::Slowdown(_) => geometric_mean(&slowdowns()?),
            Metric::Latency(percentile) => milliseconds(mix, percentile),
        })
    }

    /// Those of the members of `mix` that `metric` is about.
    fn slowdowns(&self, mix: &Trial, metric: Metric) -> Option<Vec<f64>> {
        let members = self.workload.members();
        // With one kind of core, every core is a small one.
        let baseline = match metric {
            Metric::Asp if self.is_hybrid() => Step::Small,
            _ => Step::Alone,
        };
        let mut slowdowns = Vec::new();
        for (member, runs) in members.iter().zip(&mix.runs) {
            if !matches!(metric, Metric::Slowdown(program) if program != member.program) {
                let alone = self.trials_of(baseline(member.program)).nth(mix.repeat)?;
                slowdowns.push(seconds(runs) / seconds(&alone.runs[0]));
            }
        }
        Some(slowdowns)
    }
}
