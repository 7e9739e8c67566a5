// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the user has asked for in the environment.

use corral::{aid, omp, sys};
use std::{
    env,
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

/// The shortest worthwhile chunk. A request for one costs up to 2 microseconds in a large team.
const MIN_CHUNK: Duration = Duration::from_micros(20);

/// Each request reads the clock, which on some machines costs far more than the rest of it.
const MIN_CHUNK_CLOCK_READS: u32 = 30;

const VARIABLES: [&str; 3] = [aid::VARIABLE, omp::SHRINK, omp::ESTIMATOR];

/// Warns that one of [`VARIABLES`] has no effect, once for all threads and forked children.
pub(crate) fn warn_once(variable: &str, reason: &str) {
    static WARNED: [AtomicBool; VARIABLES.len()] = [const { AtomicBool::new(false) }; 3];
    let index = VARIABLES.iter().position(|&name| name == variable);
    if index.is_none_or(|index| !WARNED[index].swap(true, Relaxed)) {
        let text = env::var_os(variable).unwrap_or_default();
        let line = format!("libcorral_omp.so: ignoring {variable}={text:?}: {reason}\n");
        // The program may have closed its standard error.
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

fn read<T>(variable: &str, parse: impl FnOnce(&str) -> Result<T, &'static str>) -> Option<T> {
    let text = env::var_os(variable).filter(|text| !text.is_empty())?;
    let warn = |reason: &&str| warn_once(variable, reason);
    parse(&text.to_string_lossy()).inspect_err(warn).ok()
}

fn lower_case(variable: &str) -> String {
    let text = env::var(variable).unwrap_or_default();
    text.trim().to_ascii_lowercase()
}

pub(crate) fn estimator() -> Option<omp::Estimator> {
    read(omp::ESTIMATOR, str::parse)
}

pub(crate) fn may_shrink() -> bool {
    let is_asked_for = read(omp::SHRINK, |text| match text {
        "0" => Ok(false),
        "1" if lower_case("OMP_DYNAMIC") == "false" => Err("OMP_DYNAMIC is false"),
        "1" => Ok(true),
        _ => Err("it must be 0 or 1"),
    });
    is_asked_for == Some(true)
}

/// Whether the user has asked for AID, even with an invalid setting. This never warns.
pub(crate) fn has_aid() -> bool {
    env::var_os(aid::VARIABLE).is_some_and(|text| !text.is_empty())
}

/// How AID runs in this process.
pub(crate) struct Aid {
    pub(crate) setting: aid::Setting,
    /// Whether `OMP_SCHEDULE` names the static schedule, if it is set.
    pub(crate) static_is_the_default: Option<bool>,
    /// A chunk that takes less is not worth the call.
    pub(crate) min_chunk_ns: u64,
}

impl Aid {
    pub(crate) fn from_environment() -> Option<Self> {
        let setting = read(aid::VARIABLE, str::parse)?;
        let schedule = Some(lower_case("OMP_SCHEDULE")).filter(|text| !text.is_empty());
        Some(Self {
            setting,
            static_is_the_default: schedule.map(|text| text.contains("static")),
            min_chunk_ns: MIN_CHUNK
                .max(clock_cost() * MIN_CHUNK_CLOCK_READS)
                .as_nanos() as u64,
        })
    }
}

/// The time that a read of the clock takes: the least of a few tries, as any may be interrupted.
fn clock_cost() -> Duration {
    let one_try = |_| {
        let before = sys::now();
        sys::now().saturating_sub(before)
    };
    (0..8).map(one_try).min().unwrap_or_default()
}
