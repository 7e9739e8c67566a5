// SPDX-License-Identifier: GPL-2.0

//! What to do about the results, in plain words that are fit to print.
//!
//! A test that finds no difference does not show that there is none. So a program is called
//! unaffected only if its interval is narrow, and a large change is named even if it may be noise.

#[cfg(test)]
mod tests;

use super::{evidence::subject, number};
use crate::analysis::{Metric, Verdict};
use crate::results::{Outcome, Results, Step, STOCK};
use corral_io::escape::printable;
use serde::Serialize;
use std::fmt;

/// A smaller factor is no reason to act, even if it is significant.
const MIN_CHANGE: f64 = 1.02;
/// The whole interval of what is called unaffected is within this factor.
const MAX_UNAFFECTED: f64 = 1.05;
/// A larger factor is named even if it is not significant.
const MAX_UNNAMED: f64 = 1.1;
/// Of the changes of one kind, the largest are named and the rest are counted.
const MAX_LISTED: usize = 3;

#[derive(Serialize)]
pub(super) struct Recommendation {
    advice: Advice,
    headline: String,
    reason: String,
    /// A sentence for each variant that the reason is not about, best first.
    pub(super) others: Vec<String>,
}

/// From the best case to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Advice {
    Adopt,
    AdoptWithCare,
    TradeOff,
    Inconclusive,
    NoGain,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Gain,
    Loss,
    /// Large, but not significant.
    PossibleGain,
    PossibleLoss,
    Unaffected,
    /// Small, but with a wide interval.
    Unclear,
}

/// What a variant does to one metric.
struct Change {
    metric: Metric,
    effect: Effect,
    /// By how much the metric is better or worse than under stock Linux; 1 at least.
    factor: f64,
}

/// What a variant does to the workload.
struct Assessment<'a> {
    results: &'a Results,
    variant: usize,
    /// Those of the programs and the service, largest first, and then the totals.
    changes: Vec<Change>,
}

impl Recommendation {
    pub(super) fn of(results: &Results) -> Self {
        let variants = STOCK + 1..results.workload.variants.len();
        let mut ranking = Vec::from_iter(variants.filter_map(|index| assess(results, index)));
        ranking.sort_by(|one, other| {
            let by_gain = other.total_gain().total_cmp(&one.total_gain());
            one.advice().cmp(&other.advice()).then(by_gain)
        });
        let (advice, headline, reason) = match obstacle(results) {
            Some(reason) => (Advice::Inconclusive, "No recommendation".into(), reason),
            None => advise(&mut ranking),
        };
        let sentence = |other: &Assessment| format!("With {}: {}.", other.name(), other.summary());
        Self {
            advice,
            headline,
            reason,
            others: ranking.iter().map(sentence).collect(),
        }
    }
}

impl fmt::Display for Recommendation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}.", self.headline, self.reason)
    }
}

/// Why nothing can be recommended, whatever the numbers are.
fn obstacle(results: &Results) -> Option<String> {
    let (repeats, variants) = (results.workload.repeats, results.workload.variants.len());
    let how = match results.outcome {
        Outcome::Complete if repeats > 1 => return None,
        Outcome::Complete => return Some("one repeat cannot tell a difference from noise".into()),
        Outcome::Interrupted => "interrupted",
        Outcome::Failed(_) => "stopped by a failure",
    };
    let mixes = (0..variants).flat_map(|variant| results.trials_of(Step::Mix(variant)));
    let (finished, planned) = (mixes.count(), repeats * variants);
    Some(format!(
        "the comparison was {how} after {finished} of {planned} mixes"
    ))
}

/// The advice, its headline and its reason. If they are about a variant, that leaves `ranking`.
fn advise(ranking: &mut Vec<Assessment>) -> (Advice, String, String) {
    let advice = ranking.first().map_or(Advice::NoGain, Assessment::advice);
    let keep = |headline: &str, reason: &str| (advice, headline.into(), reason.into());
    let headline = match advice {
        Advice::Adopt => format!("Use {}", ranking[0].name()),
        Advice::AdoptWithCare => format!("{} helps, but may have a cost", ranking[0].name()),
        Advice::TradeOff => format!("{} is a trade-off", ranking[0].name()),
        Advice::Inconclusive => {
            let reason = "no gain is significant, though more repeats may show one";
            return keep("Keep stock Linux for now", reason);
        }
        Advice::NoGain => return keep("Keep stock Linux", "nothing that was tried does better"),
    };
    (advice, headline, ranking.remove(0).summary())
}

/// There is none until `variant` has finished two mixes.
fn assess(results: &Results, variant: usize) -> Option<Assessment<'_>> {
    let change = |metric| change(results, variant, metric);
    let metrics = [results.program_metrics(), results.latency_metrics()].concat();
    let mut assessment = Assessment {
        results,
        variant,
        changes: metrics.into_iter().map(change).collect::<Option<_>>()?,
    };
    let largest_first = |one: &Change, other: &Change| other.factor.total_cmp(&one.factor);
    assessment.changes.sort_by(largest_first);
    // The totals add nothing if some gain and none loses, and evenness is worthless if it only
    // comes from slowing a program down. But the mean of a program's copies can hide either.
    let has_copies = results.workload.members().len() > results.workload.programs.len();
    let totals: &[_] = match (assessment.has(Effect::Gain), assessment.has(Effect::Loss)) {
        _ if results.mix_metrics().is_empty() => &[],
        (true, false) if !has_copies => &[],
        (false, true) if !has_copies => &[Metric::Stp],
        _ => &[Metric::Stp, Metric::Unfairness],
    };
    let is_clear = |change: &Change| matches!(change.effect, Effect::Gain | Effect::Loss);
    let totals = totals.iter().copied().filter_map(change);
    assessment.changes.extend(totals.filter(is_clear));
    Some(assessment)
}

fn change(results: &Results, variant: usize, metric: Metric) -> Option<Change> {
    let evaluation = results.evaluate(variant, metric)?;
    let ratio = evaluation.against_stock?;
    let (low, high) = ratio.interval?;
    let factor = ratio.value.max(ratio.value.recip());
    let effect = match evaluation.verdict? {
        Verdict::Better if factor >= MIN_CHANGE => Effect::Gain,
        Verdict::Worse if factor >= MIN_CHANGE => Effect::Loss,
        _ if high.max(low.recip()) <= MAX_UNAFFECTED => Effect::Unaffected,
        _ if factor <= MAX_UNNAMED => Effect::Unclear,
        _ if (ratio.value > 1.0) == metric.is_better_higher() => Effect::PossibleGain,
        _ => Effect::PossibleLoss,
    };
    Some(Change {
        metric,
        effect,
        factor,
    })
}

impl Assessment<'_> {
    fn name(&self) -> String {
        printable(&self.results.workload.variants[self.variant].name)
    }

    fn with(&self, effect: Effect) -> impl Iterator<Item = &Change> {
        let changes = self.changes.iter();
        changes.filter(move |change| change.effect == effect)
    }

    fn has(&self, effect: Effect) -> bool {
        self.with(effect).next().is_some()
    }

    fn advice(&self) -> Advice {
        match (self.has(Effect::Gain), self.has(Effect::Loss)) {
            (true, true) => Advice::TradeOff,
            (true, false) if self.has(Effect::PossibleLoss) => Advice::AdoptWithCare,
            (true, false) => Advice::Adopt,
            (false, false) if self.with(Effect::Unaffected).count() < self.changes.len() => {
                Advice::Inconclusive
            }
            (false, _) => Advice::NoGain,
        }
    }

    /// The significant gains over the significant losses, as one factor.
    fn total_gain(&self) -> f64 {
        let total = |effect| -> f64 { self.with(effect).map(|change| change.factor).product() };
        total(Effect::Gain) / total(Effect::Loss)
    }

    /// A clause for each kind of effect.
    fn summary(&self) -> String {
        let but = match self.advice() {
            Advice::TradeOff => "but ",
            _ => "",
        };
        let mut clauses = Vec::new();
        for (effect, before, after) in [
            (Effect::Gain, "", ""),
            (Effect::Loss, but, ""),
            (Effect::PossibleLoss, "", ", which may be noise"),
            (Effect::PossibleGain, "", ", which may be noise"),
        ] {
            let changes = self.with(effect).filter_map(|change| self.describe(change));
            let changes = list(changes.collect(), ", and ", "more such changes");
            clauses.extend(changes.map(|changes| format!("{before}{changes}{after}")));
        }
        for (effect, singular, plural) in [
            (Effect::Unaffected, "is unaffected", "are unaffected"),
            (
                Effect::Unclear,
                "shows no clear change",
                "show no clear change",
            ),
        ] {
            let names = self.names(effect);
            let verb = if names.len() == 1 { singular } else { plural };
            clauses.extend(list(names, " and ", "more").map(|names| format!("{names} {verb}")));
        }
        clauses.join("; ")
    }

    fn describe(&self, change: &Change) -> Option<String> {
        let (results, metric) = (self.results, change.metric);
        let value = |variant| Some(results.measurement(Step::Mix(variant), metric)?.value);
        let (own, stock) = (value(self.variant)?, value(STOCK)?);
        let percent = (own / stock - 1.0).abs() * 100.0;
        let more = if (own > stock) == metric.is_better_higher() {
            "more"
        } else {
            "less"
        };
        let (subject, own, stock) = (subject(results, metric), number(own), number(stock));
        Some(match metric {
            Metric::Slowdown(_) => format!("{subject} finishes in {own} s instead of {stock}"),
            Metric::Latency(_) => format!("the service's {subject} is {own} ms instead of {stock}"),
            Metric::Unfairness => format!("the programs share the machine {more} evenly"),
            _ => format!("the programs together get {percent:.0}% {more} work done"),
        })
    }

    /// What has `effect`. The service is one name if all its percentiles have it.
    fn names(&self, effect: Effect) -> Vec<String> {
        let metrics = self.with(effect).map(|change| change.metric);
        let (latencies, programs): (Vec<_>, Vec<_>) =
            metrics.partition(|metric| matches!(metric, Metric::Latency(_)));
        let subject = |metric| subject(self.results, metric);
        let mut names = Vec::new();
        if !latencies.is_empty() && latencies.len() == self.results.latency_metrics().len() {
            names.push("the service".into());
        } else {
            let name = |metric| format!("the service's {}", subject(metric));
            names.extend(latencies.into_iter().map(name));
        }
        names.extend(programs.into_iter().map(subject));
        names
    }
}

/// `items` as in "a, b and c", or "a, b, c and 5 more". `None` if there are none.
fn list(mut items: Vec<String>, and: &str, more: &str) -> Option<String> {
    if items.len() > MAX_LISTED + 1 {
        let rest = items.split_off(MAX_LISTED).len();
        items.push(format!("{rest} {more}"));
    }
    let last = items.pop()?;
    if items.is_empty() {
        return Some(last);
    }
    Some(items.join(", ") + and + &last)
}
