// SPDX-License-Identifier: GPL-2.0

//! Compares each variant with stock Linux, in the same mix and repeat.

use super::Variant;
use crate::figures::{print_table, row, Figures};
use crate::options::Choice;
use crate::trials::{Outcome, Trials};
use anyhow::Result;
use corral_stats::{metrics::Metrics, Ratio, Verdict};
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;

/// What trials are compared by.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Score {
    pub unfairness: f64,
    pub stp: f64,
}

impl Outcome for Score {}

impl Score {
    pub fn of(slowdowns: &[f64]) -> Self {
        let Metrics {
            unfairness, stp, ..
        } = Metrics::of(slowdowns);
        Self { unfairness, stp }
    }
}

/// A variant's scores over those of stock Linux.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub variant: Variant,
    pub unfairness: Ratio,
    pub stp: Ratio,
}

impl Comparison {
    /// There is none unless the variant and stock Linux have both run.
    pub fn of<W: Choice, T: Outcome + Borrow<Score>>(
        trials: &Trials<W, Variant, T>,
        mixes: &[W],
        variant: Variant,
    ) -> Option<Self> {
        let ratio = |value: fn(&Score) -> f64| {
            trials.mean_over_mixes(mixes, variant, |trial| {
                let stock = trials.counterpart(trial, Variant::Stock)?;
                Some(value(trial.outcome.borrow()) / value(stock.borrow()))
            })
        };
        Some(Self {
            variant,
            unfairness: ratio(|score| score.unfairness)?,
            stp: ratio(|score| score.stp)?,
        })
    }

    /// That of each variant with a plugin.
    pub fn all<W: Choice, T: Outcome + Borrow<Score>>(
        trials: &Trials<W, Variant, T>,
        mixes: &[W],
    ) -> Vec<Self> {
        let variants = Variant::with_plugins();
        Vec::from_iter(variants.filter_map(|variant| Self::of(trials, mixes, variant)))
    }

    /// The name and the value of each figure, and whether it is better than stock Linux's.
    fn figures(self, prefix: &str) -> [(String, Ratio, &'static str); 2] {
        let name = |figure| format!("{prefix}{}_{figure}", self.variant.name());
        let judge = |ratio: Ratio, better| match ratio.verdict() {
            Verdict::Undecided => "undecided",
            verdict if verdict == better => "better",
            _ => "worse",
        };
        let fairness = judge(self.unfairness, Verdict::Below);
        let throughput = judge(self.stp, Verdict::Above);
        [
            (name("unfairness_cut"), self.unfairness.cut(), fairness),
            (name("stp_vs_stock"), self.stp, throughput),
        ]
    }

    pub fn add_to(self, figures: &mut Figures, prefix: &str) {
        for (name, value, _) in self.figures(prefix) {
            figures.add(name, value);
        }
    }
}

/// The figures' names begin with `prefix`.
pub fn print(comparisons: &[Comparison], prefix: &str) -> Result<()> {
    let figures = comparisons.iter().flat_map(|each| each.figures(prefix));
    let rows = figures.map(|(name, value, verdict)| row![name, value, verdict]);
    print_table("Against stock Linux, with 95% intervals (modelled)", rows)
}
