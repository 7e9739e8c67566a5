// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `hsp` tells the operator.

use super::Hsp;
use core::fmt;
use corral_algorithms::core_assignment::{Candidate, Tier};
use corral_policy::prelude::*;

/// As many as fit in a file.
const MAX_LINES: usize = 128;

/// The estimator in use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ActiveEstimator {
    /// The one that the operator named.
    Chosen(&'static str),
    /// `sample`, for this reason.
    Fallback(&'static str),
    /// None, for this reason.
    None(&'static str),
}

impl Default for ActiveEstimator {
    fn default() -> Self {
        Self::None("nothing has been decided")
    }
}

impl fmt::Display for ActiveEstimator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chosen(name) => f.write_str(name),
            Self::Fallback(reason) => write!(f, "sample: {reason}"),
            Self::None(reason) => write!(f, "none: {reason}"),
        }
    }
}

/// One thread that wants a core.
pub(super) struct ReportLine {
    pid: u32,
    tier: Tier,
    factor: Fixed,
    utility: Fixed,
}

impl fmt::Display for ReportLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.pid, self.tier.name())?;
        [self.factor, self.utility].iter().try_for_each(|number| {
            let hundredths = (*number * Fixed::whole(100)).round();
            write!(f, " {}.{:02}", hundredths / 100, hundredths % 100)
        })
    }
}

impl Hsp {
    /// Keeps a line for the highest of `candidates`, which are in order of rising rank.
    pub(super) fn describe(&mut self, candidates: &[Candidate<'_>]) -> Result {
        self.lines.clear();
        for candidate in candidates.iter().rev().take(MAX_LINES) {
            self.lines.push(ReportLine {
                pid: candidate.thread.pid,
                tier: candidate.tier,
                factor: self.factor(candidate.thread),
                utility: candidate.rank.0,
            })?;
        }
        Ok(())
    }
}
