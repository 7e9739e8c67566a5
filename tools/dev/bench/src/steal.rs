// SPDX-License-Identifier: GPL-2.0

//! The benchmark of the work-stealing runtime. `Documentation/results/methods.rst` gives the method.

mod arrivals;
mod child;
mod deadlines;
mod flows;
mod handover;
mod kernels;
pub mod native;
mod phases;
mod work;

pub use child::Role;
pub type Options = crate::options::Options<Part, phases::Variant>;

use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{load_figures, save};
use anyhow::{ensure, Result};
use corral_stats::{flat_object, Ratio};
use serde_json::{Map, Value};
use std::thread;
use work::{Speed, Step};

const CPUS: usize = 8;
/// A quick run has this many times fewer jobs and samples.
const QUICK_DIVISOR: usize = 8;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// How soon a core of one process runs a task of another.
    Handover,
    /// Feedback against an equal split, for jobs whose parallelism changes.
    Phases,
    /// DREP in the server, with either kind of preemption.
    Flows,
    /// A real-time task that demands more now and then, beside a flexible one.
    Deadlines,
}

/// What the parts have found.
#[derive(Default)]
struct Findings {
    figures: Vec<(String, Ratio)>,
    runs: Map<String, Value>,
}

impl Findings {
    fn add(&mut self, name: impl Into<String>, figure: Ratio) {
        let name = name.into();
        println!("{name:36}{figure}");
        self.figures.push((name, figure));
    }
}

fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// How many of a part's `full` number of jobs or samples this run has.
fn sample_size(is_quick: bool, full: usize) -> usize {
    if is_quick {
        full / QUICK_DIVISOR
    } else {
        full
    }
}

pub fn run(options: &Options) -> Result<()> {
    let cpus = thread::available_parallelism()?.get();
    ensure!(cpus == CPUS, "this needs {CPUS} CPUs, and has {cpus}");
    plugin::ensure_absent()?;
    // Work is stated in milliseconds, so it needs no factor for the speed of real cores.
    let step = if options.is_lockstep() {
        Step::Pause
    } else {
        Step::Arithmetic
    };
    let speed = Speed::measure(step, CPUS);
    let plugin = Plugin::load("elastic", Echo::Off)?;
    for (parameter, value) in &options.settings {
        plugin.set(parameter, value)?;
    }
    let mut findings = Findings::default();
    println!("All figures are measured, with 95% intervals.");
    // The flows attach this process, which stays so. That is why they come last.
    for part in [Part::Handover, Part::Phases, Part::Deadlines, Part::Flows] {
        match part {
            _ if !options.workloads().contains(&part) => {}
            Part::Handover => handover::run(options, &plugin, speed, &mut findings)?,
            Part::Phases => phases::run(options, &plugin, speed, &mut findings)?,
            Part::Deadlines => deadlines::run(options, &plugin, speed, &mut findings)?,
            Part::Flows => flows::run(options, &plugin, speed, &mut findings)?,
        }
        plugin.ensure_running()?;
    }
    if let Some(folder) = &options.results {
        save(folder, "steal-runs.json", &findings.runs.into())?;
        let mut figures = flat_object(findings.figures);
        figures.extend(load_figures(folder, native::FILE)?);
        save(folder, "steal.json", &figures.into())?;
    }
    Ok(())
}
