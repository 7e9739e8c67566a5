// SPDX-License-Identifier: GPL-2.0

//! The figures that follow from the trials.
//!
//! Each is worked out within a repeat, from that repeat's runs alone and under stock Linux,
//! so that the machine's drift between repeats cancels. The repeats then give the interval.

#[cfg(test)]
pub(crate) mod tests;

use crate::launch::Run;
use crate::mix::Summary;
use crate::results::{Results, Step, Trial, STOCK};
use crate::stats::{geometric_mean, Ratio, Verdict};
use corral_sim::metrics::{aggregate_speedup, Metrics};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Metric {
    Unfairness,
    Stp,
    Antt,
    Asp,
    /// That of a program, over its copies.
    Slowdown(usize),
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
    pub(crate) const OF_A_MIX: [Self; 4] = [Self::Unfairness, Self::Stp, Self::Antt, Self::Asp];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Unfairness => "unfairness",
            Self::Stp => "STP",
            Self::Antt => "ANTT",
            Self::Asp => "aggregate speedup",
            Self::Slowdown(_) => "slowdown",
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
pub(crate) fn seconds(runs: &[Run]) -> f64 {
    geometric_mean(&Vec::from_iter(runs.iter().map(|run| run.wall)))
}

impl Results {
    /// There is none until a mix of `variant` has finished.
    pub(crate) fn figure(&self, variant: usize, metric: Metric) -> Option<Figure> {
        let own = self.samples(variant, metric);
        // A comparison stops at its first incomplete trial, so both begin with the same repeats.
        let pairs = own.iter().zip(self.samples(STOCK, metric));
        let (estimate, change, verdict);
        if metric == Metric::Asp {
            estimate = Ratio::arithmetic(&own);
            change = Ratio::arithmetic(&Vec::from_iter(pairs.map(|(own, stock)| own - stock)));
            verdict = change.against(0.0);
        } else {
            estimate = Ratio::of(&own);
            change = Ratio::of(&Vec::from_iter(pairs.map(|(own, stock)| own / stock)));
            verdict = change.verdict();
        }
        let judgement = match (verdict, metric.is_better_higher()) {
            (Verdict::Undecided, _) => Judgement::Undecided,
            (Verdict::Above, true) | (Verdict::Below, false) => Judgement::Better,
            _ => Judgement::Worse,
        };
        (!own.is_empty()).then_some(Figure {
            estimate,
            against_stock: (variant != STOCK).then_some((change, judgement)),
        })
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

    fn samples(&self, variant: usize, metric: Metric) -> Vec<f64> {
        let trials = self.of(Step::Mix(variant));
        trials.filter_map(|it| self.sample(it, metric)).collect()
    }

    fn sample(&self, mix: &Trial, metric: Metric) -> Option<f64> {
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
        Some(match metric {
            Metric::Unfairness => Metrics::of(&slowdowns).unfairness,
            Metric::Stp => Metrics::of(&slowdowns).stp,
            Metric::Antt => Metrics::of(&slowdowns).antt,
            Metric::Asp => aggregate_speedup(slowdowns.iter().map(|it| it.recip())),
            Metric::Slowdown(_) => geometric_mean(&slowdowns),
        })
    }
}
