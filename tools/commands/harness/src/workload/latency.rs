// SPDX-License-Identifier: GPL-2.0

//! Finds latency percentiles in what a load generator has printed.
//!
//! The user copies a piece of that output and marks its numbers, as in
//! `50% {p50} ... 99% {p99}`. That pattern is translated into a regular expression.

#[cfg(test)]
mod tests;

use anyhow::{bail, ensure, Context, Result};
use corral_io::escape::quoted;
use regex_lite::{escape, Captures, Regex};

/// The time of a search grows with the length of the pattern.
const MAX_PATTERN_LENGTH: usize = 1000;
const REQUIRED_RANKS: [f64; 2] = [50.0, 99.0];

/// The spellings of each unit, and its length in milliseconds.
const UNITS: [(&[&str], f64); 5] = [
    (&["ns"], 1e-6),
    (&["us", "\u{b5}s", "\u{3bc}s", "usec", "usecs"], 1e-3),
    (&["ms", "msec", "msecs"], 1.0),
    (&["s", "sec", "secs"], 1e3),
    (&["m"], 6e4),
];

const TOKEN: &str = r"\{(?<placeholder>[\w.:\xb5\u03bc]*)\}|(?<space>\s+)|.";
const NUMBER: &str = r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?";
const FIELD: &str = r"[^\s,]+";
const ANY_TEXT: &str = "(?s:.*?)";
/// Keeps `50%` from matching the end of `87.50%`.
const WORD_START: &str = r"(?:^|[^\w.])";

pub struct LatencyPattern {
    regex: Regex,
    /// In ascending order.
    percentiles: Vec<Percentile>,
}

struct Percentile {
    rank: f64,
    /// The regex's group for the number. The next group is for a unit after the number.
    group: usize,
    /// The unit of a number that is printed without one, in milliseconds.
    default_unit: Option<f64>,
}

impl LatencyPattern {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        ensure!(
            pattern.chars().count() <= MAX_PATTERN_LENGTH,
            "latency has at most {MAX_PATTERN_LENGTH} characters"
        );
        let mut percentiles = Vec::new();
        let parts = pattern.split("...").map(str::trim);
        let parts = parts
            .filter(|part| !part.is_empty())
            .map(|part| translate(part, &mut percentiles))
            .collect::<Result<Vec<_>>>()?;
        percentiles.sort_by(|left, right| left.rank.total_cmp(&right.rank));
        let has = |rank| percentiles.iter().any(|percentile| percentile.rank == rank);
        ensure!(
            REQUIRED_RANKS.into_iter().all(has),
            "latency must mark {{p50}} and {{p99}}, as in \"50% {{p50}} ... 99% {{p99}}\""
        );
        Ok(Self {
            regex: Regex::new(&parts.join(ANY_TEXT))?,
            percentiles,
        })
    }

    /// Such as `p50` and `p99.9`, in ascending order.
    pub fn names(&self) -> Vec<String> {
        self.percentiles.iter().map(Percentile::name).collect()
    }

    /// The milliseconds of each percentile, in the order of [`Self::names`].
    pub(crate) fn find(&self, output: &str) -> Result<Vec<f64>> {
        let mut matches = self.regex.captures_iter(output);
        let found = matches.next().context("the pattern matches nothing")?;
        ensure!(
            matches.next().is_none(),
            "the pattern matches more than once; run one test, or begin it with more text"
        );
        let latencies = self
            .percentiles
            .iter()
            .map(|mark| mark.milliseconds(&found));
        let latencies = latencies.collect::<Result<Vec<_>>>()?;
        ensure!(
            latencies.is_sorted(),
            "{} cannot be {latencies:?} ms, so the pattern marks the wrong numbers",
            self.names().join(", ")
        );
        Ok(latencies)
    }
}

impl Percentile {
    /// `placeholder` is what stands between the braces.
    fn new(placeholder: &str, group: usize) -> Result<Self> {
        let (name, unit) = placeholder.split_once(':').unzip();
        let rank = name.unwrap_or(placeholder).strip_prefix('p');
        let rank = rank.and_then(|digits| digits.parse().ok());
        let Some(rank) = rank.filter(|rank| (0.0..=100.0).contains(rank)) else {
            let placeholder = quoted(placeholder);
            bail!("{placeholder} is not a percentile, such as p50 or p99.9");
        };
        Ok(Self {
            rank,
            group,
            default_unit: unit.map(unit_length).transpose()?,
        })
    }

    fn name(&self) -> String {
        format!("p{}", self.rank)
    }

    fn milliseconds(&self, found: &Captures<'_>) -> Result<f64> {
        let (name, number) = (self.name(), &found[self.group]);
        let shown = quoted(number);
        let printed_unit = found.get(self.group + 1);
        let printed_unit = printed_unit.map(|unit| unit_length(unit.as_str()));
        let Some(unit) = printed_unit.transpose()?.or(self.default_unit) else {
            bail!("{name} is {shown}, with no unit; give one, as in {{{name}:ms}}");
        };
        let latency = number.parse::<f64>()? * unit;
        ensure!(
            latency.is_normal(),
            "{name} is {shown}, which gives no ratio; have the generator print more digits"
        );
        Ok(latency)
    }
}

/// The regular expression for a `part` of a pattern that has no `...`.
fn translate(part: &str, percentiles: &mut Vec<Percentile>) -> Result<String> {
    let units = UNITS.map(|(spellings, _)| spellings.join("|")).join("|");
    let mut regex = String::new();
    if part.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '{') {
        regex += WORD_START;
    }
    for token in Regex::new(TOKEN)?.captures_iter(part) {
        match token.name("placeholder").map(|inside| inside.as_str()) {
            Some("") => regex += FIELD,
            Some(placeholder) => {
                let percentile = Percentile::new(placeholder, 1 + 2 * percentiles.len())?;
                let is_new = percentiles.iter().all(|old| old.rank != percentile.rank);
                ensure!(is_new, "latency marks {} twice", percentile.name());
                percentiles.push(percentile);
                regex += &format!(r"({NUMBER})(?:[ \t]*({units})\b)?");
            }
            None if token.name("space").is_some() => regex += r"\s+",
            None => regex += &escape(&token[0]),
        }
    }
    Ok(regex)
}

/// In milliseconds.
fn unit_length(unit: &str) -> Result<f64> {
    match UNITS.iter().find(|(names, _)| names.contains(&unit)) {
        Some(&(_, length)) => Ok(length),
        None => bail!("{} is not a unit; use ns, us, ms or s", quoted(unit)),
    }
}
