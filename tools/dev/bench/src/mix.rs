// SPDX-License-Identifier: GPL-2.0

//! Runs a benchmark's programs side by side, and checks what they print.

use crate::job::{Job, Run};
use crate::outputs::Outputs;
use anyhow::{Context, Result};
use corral_harness::mix::{self, Tally};
use std::time::{Duration, Instant};

pub use mix::{Summary, FULL_RUNS};

/// A mix that takes this long has hung.
pub const TIMEOUT: Duration = Duration::from_secs(300);

/// Runs `jobs` until each has completed `needed` runs, checks what they printed,
/// and returns the runs of each.
pub fn run(jobs: &[Job<'_>], needed: usize, outputs: &mut Outputs) -> Result<Vec<Vec<Run>>> {
    let cgroups = Vec::from_iter(jobs.iter().map(|job| job.cgroup));
    let (mut tally, begin) = (Tally::new(jobs.len(), needed), Instant::now());
    let start = |job: usize, attempt| jobs[job].start(&outputs.file(job, attempt));
    let watch = |_: &Tally| {
        let left = TIMEOUT.checked_sub(begin.elapsed());
        left.with_context(|| format!("the mix had not ended after {TIMEOUT:?}"))
    };
    let mut run = || mix::run(&cgroups, &mut tally, start, watch);
    match jobs.iter().find(|job| job.idle) {
        Some(job) => job.cgroup.while_idle(run)?,
        None => run()?,
    }

    // Only now, since hashing would have competed with the programs.
    for (index, (job, runs)) in jobs.iter().zip(&tally.runs).enumerate() {
        for attempt in 0..runs.len() {
            outputs.check(job.program.name, &outputs.file(index, attempt))?;
        }
    }
    outputs.clear()?;
    Ok(tally.runs)
}
