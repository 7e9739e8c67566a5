// SPDX-License-Identifier: GPL-2.0

//! The figures that follow from the trials.
//!
//! Each is worked out within a repeat, from that repeat's runs alone and under stock Linux,
//! so that the machine's drift between repeats cancels. The repeats then give the interval.
//! All verdicts of a report are one family of tests, with Holm's correction.

#[cfg(test)]
pub(crate) mod tests;

use crate::launch::Run;
use crate::mix::Summary;
use crate::results::{Results, Step, Trial, STOCK};
use crate::workload::Workload;
use corral_stats::metrics::{aggregate_speedup, Metrics};
use corral_stats::{geometric_mean, holm_threshold, logarithms, mean, p_value, Ratio};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Metric {
    Unfairness,
    Stp,
    Antt,
    Asp,
    /// That of a program, over its copies.
    Slowdown(usize),
    /// The service's milliseconds at a percentile, by its place among the workload's.
    Latency(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Judgement {
    Better,
    Worse,
    Undecided,
}

pub(crate) struct Figure {
    pub(crate) estimate: Ratio,
    /// The ratio to stock Linux. For the aggregate speedup, which may be zero, the difference.
    pub(crate) against_stock: Option<(Ratio, Judgement)>,
}

/// A program's runs in all repeats of one step.
pub(crate) struct Times {
    pub(crate) seconds: Ratio,
    pub(crate) summary: Summary,
}

impl Metric {
    pub(crate) fn name(self, workload: &Workload) -> String {
        match self {
            Self::Unfairness => "unfairness".into(),
            Self::Stp => "STP".into(),
            Self::Antt => "ANTT".into(),
            Self::Asp => "aggregate speedup".into(),
            Self::Slowdown(_) => "slowdown".into(),
            Self::Latency(percentile) => format!("{} latency", workload.percentiles()[percentile]),
        }
    }

    /// The name, with the unit if there is one.
    pub(crate) fn label(self, workload: &Workload) -> String {
        match self {
            Self::Latency(_) => format!("{} in ms", self.name(workload)),
            _ => self.name(workload),
        }
    }

    pub(crate) fn is_better_higher(self) -> bool {
        matches!(self, Self::Stp | Self::Asp)
    }
}

impl Judgement {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Undecided => "undecided",
        }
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
    /// The metrics of a whole mix. With one kind of core, the aggregate speedup only repeats STP.
    pub(crate) fn mix_metrics(&self) -> Vec<Metric> {
        let percentiles = 0..self.workload.percentiles().len();
        let mut metrics = Vec::from_iter(percentiles.map(Metric::Latency));
        metrics.extend([Metric::Unfairness, Metric::Stp, Metric::Antt]);
        metrics.extend((!self.facts.small_cpus.is_empty()).then_some(Metric::Asp));
        metrics
    }

    /// There is none until a mix of `variant` has finished.
    pub(crate) fn figure(&self, variant: usize, metric: Metric) -> Option<Figure> {
        let summarise = match metric {
            Metric::Asp => Ratio::arithmetic,
            _ => Ratio::of,
        };
        let own = self.samples(variant, metric);
        let against_stock = || {
            let change = summarise(&self.changes(variant, metric));
            (change, self.judge(variant, metric))
        };
        (!own.is_empty()).then(|| Figure {
            estimate: summarise(&own),
            against_stock: (variant != STOCK).then(against_stock),
        })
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

    fn judge(&self, variant: usize, metric: Metric) -> Judgement {
        if metric == Metric::Asp && self.facts.small_cpus.is_empty() {
            return self.judge(variant, Metric::Stp);
        }
        let threshold = self
            .significance
            .get_or_init(|| holm_threshold(self.p_values()));
        let differences = self.differences(variant, metric);
        let test = p_value(&differences).zip(*threshold);
        if !test.is_some_and(|(p, threshold)| p <= threshold) {
            Judgement::Undecided
        } else if (mean(&differences) > 0.0) == metric.is_better_higher() {
            Judgement::Better
        } else {
            Judgement::Worse
        }
    }

    /// One for each verdict of the report.
    fn p_values(&self) -> Vec<f64> {
        let mut metrics = self.mix_metrics();
        metrics.extend((0..self.workload.programs.len()).map(Metric::Slowdown));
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
        for trial in self.of(step) {
            let each = members.iter().zip(&trial.runs);
            let copies = each.filter(|it| it.0.program == program).map(|it| it.1);
            let times = Vec::from_iter(copies.clone().map(|runs| seconds(runs)));
            samples.push(geometric_mean(&times));
            all.extend(copies.flatten());
        }
        (!all.is_empty()).then(|| Times {
            seconds: Ratio::of(&samples),
            summary: Summary::of(&all),
        })
    }

    /// The service's milliseconds at a percentile, over all repeats of `step`.
    pub(crate) fn latency(&self, step: Step, percentile: usize) -> Option<Ratio> {
        let samples = Vec::from_iter(self.of(step).map(|trial| milliseconds(trial, percentile)));
        (!samples.is_empty()).then(|| Ratio::of(&samples))
    }

    fn samples(&self, variant: usize, metric: Metric) -> Vec<f64> {
        let trials = self.of(Step::Mix(variant));
        trials.filter_map(|it| self.sample(it, metric)).collect()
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
        let baseline = match metric == Metric::Asp && !self.facts.small_cpus.is_empty() {
            true => Step::Small,
            false => Step::Alone,
        };
        let in_repeat = self.trials.iter().filter(|it| it.repeat == mix.repeat);
        let in_repeat = Vec::from_iter(in_repeat.filter(|it| it.is_complete));
        let mut slowdowns = Vec::new();
        for (member, runs) in members.iter().zip(&mix.runs) {
            if !matches!(metric, Metric::Slowdown(program) if program != member.program) {
                let step = baseline(member.program);
                let alone = in_repeat.iter().find(|it| it.step == step)?;
                slowdowns.push(seconds(runs) / seconds(&alone.runs[0]));
            }
        }
        Some(slowdowns)
    }
}
