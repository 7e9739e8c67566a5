// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How a launcher sets up the OpenMP preload for SCAF. `Documentation/scaf.rst` is the manual.

use std::{fmt, str::FromStr};

/// The environment variable that lets teams shrink if it is 1.
pub const SHRINK: &str = "CORRAL_SHRINK";

/// The one that holds an [`Estimator`].
pub const ESTIMATOR: &str = "CORRAL_ESTIMATOR";

/// A way to measure the efficiency of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimator {
    /// A copy of the process runs each region once on one thread. It needs counters.
    Experiment,
    /// The program itself is held to one thread for a moment.
    Progress,
}

impl FromStr for Estimator {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ([Self::Experiment, Self::Progress].into_iter())
            .find(|estimator| estimator.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or("the estimator must be experiment or progress")
    }
}

impl fmt::Display for Estimator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Experiment => "experiment",
            Self::Progress => "progress",
        })
    }
}
