// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The settings that a launcher gives the OpenMP preload. See `Documentation/runtimes/openmp.rst`.

use crate::each_line;
use std::{
    ffi::CStr,
    fmt,
    fs::File,
    str::{self, FromStr},
};

/// The environment variable that lets teams shrink if it is 1.
pub const SHRINK: &str = "CORRAL_SHRINK";

/// The environment variable that holds an [`Estimator`].
pub const ESTIMATOR: &str = "CORRAL_ESTIMATOR";

/// The environment variable that says how many seccomp filters are known to allow the device.
pub const SECCOMP_FILTERS: &str = "CORRAL_SECCOMP_FILTERS";

/// The options that let AddressSanitizer start after a preloaded library.
pub const ASAN_OPTIONS: &CStr = c"verify_asan_link_order=0";

/// The number of seccomp filters in a `status` file of `/proc`, or 0 if that cannot be read.
///
/// It only opens, reads and closes, which any filter allows that lets a program load libraries.
pub fn seccomp_filters(status: &str) -> u32 {
    let mut filters = 0;
    if let Ok(file) = File::open(status) {
        each_line(file, |line| {
            if let Some(number) = line.strip_prefix(b"Seccomp_filters:") {
                filters = str::from_utf8(number).ok()?.trim().parse().ok()?;
            }
            Some(())
        });
    }
    filters
}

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
        [Self::Experiment, Self::Progress]
            .into_iter()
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
