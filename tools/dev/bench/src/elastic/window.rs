// SPDX-License-Identifier: GPL-2.0

//! Runs the programs that measure themselves over a window of time, which they are given.

use anyhow::{Context, Result};
use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The programs have started by then.
pub const LEAD: Duration = Duration::from_millis(500);

/// The last arguments of such a program, for a window of `length` that begins soon.
pub fn arguments(length: Duration, is_lockstep: bool) -> Result<String> {
    let start = SystemTime::now().duration_since(UNIX_EPOCH)? + LEAD;
    let (end, pause) = (start + length, if is_lockstep { " --pause" } else { "" });
    Ok(format!("{} {}{pause}", start.as_nanos(), end.as_nanos()))
}

/// The numbers that one has printed into `file`.
pub fn numbers<const N: usize>(file: &str) -> Result<[f64; N]> {
    let text = fs::read_to_string(file)?;
    let numbers: Result<Vec<f64>, _> = text.split_whitespace().map(str::parse).collect();
    let numbers = numbers.ok().and_then(|numbers| numbers.try_into().ok());
    numbers.with_context(|| format!("the {file} is {text:?}, and not {N} numbers"))
}
