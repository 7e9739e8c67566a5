// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `hsp` tells the operator.

use super::Hsp;
use core::fmt;
use corral_algorithms::seating::{Contender, Tier};
use corral_policy::prelude::*;

/// As many as fit in a file.
const MOST_LINES: usize = 128;

/// The estimator in use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    /// The one that the operator named.
    Chosen(&'static str),
    /// `sample`, for this reason.
    Fallback(&'static str),
    /// None, for this reason.
    None(&'static str),
}

impl Default for Choice {
    fn default() -> Self {
        Self::None("nothing has been decided")
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chosen(name) => f.write_str(name),
            Self::Fallback(reason) => write!(f, "sample: {reason}"),
            Self::None(reason) => write!(f, "none: {reason}"),
        }
    }
}

/// One thread that wants a core.
pub(super) struct Line {
    pid: u32,
    tier: Tier,
    factor: Fixed,
    utility: Fixed,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.pid, self.tier.name())?;
        [self.factor, self.utility].iter().try_for_each(|number| {
            let hundredths = (*number * Fixed::whole(100)).round();
            write!(f, " {}.{:02}", hundredths / 100, hundredths % 100)
        })
    }
}

impl Hsp {
    /// Keeps a line for the highest of `contenders`, which are in order of rising rank.
    pub(super) fn describe(&mut self, contenders: &[Contender<'_>]) -> Result {
        self.lines.clear();
        for contender in contenders.iter().rev().take(MOST_LINES) {
            self.lines.push(Line {
                pid: contender.thread.pid,
                tier: contender.tier,
                factor: self.factor(contender.thread),
                utility: contender.rank.0,
            })?;
        }
        Ok(())
    }
}
