// SPDX-License-Identifier: GPL-2.0

//! The overhead benchmark: what Corral costs a task, and how that grows with the machine.
//!
//! Each part prints its tables, saves its raw runs and returns its figures.

mod hooks;
mod policies;
mod scale;

use crate::results::ResultsFolder;
use anyhow::Result;

const NAME: &str = "overhead";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Context switches and forks, in a guest that was started with --icount.
    Hooks,
    /// Rules, moves and sleepers, in a guest that was started with --icount.
    Scale,
    /// The policies at 1,024 CPUs. This loads no module, and runs on the host.
    Policies,
}

#[derive(clap::Args)]
pub struct Options {
    part: Part,
    #[command(flatten)]
    results: ResultsFolder,
    /// Run everything once, and write no file.
    #[arg(long, required_unless_present = "results", conflicts_with = "results")]
    quick: bool,
}

pub fn run(Options { part, results, .. }: &Options) -> Result<()> {
    let figures = match part {
        Part::Hooks => hooks::run(results)?,
        Part::Scale => scale::run(results)?,
        Part::Policies => policies::run(results)?,
    };
    // Each part adds to the figures of those that have run before.
    let earlier = results.has_figures(NAME).then_some(NAME);
    results.save_figures(NAME, &figures, earlier.as_slice())
}

fn thread_cpu_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write, and every Linux has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
