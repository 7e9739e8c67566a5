// SPDX-License-Identifier: GPL-2.0

//! The benchmark of the work-stealing runtime.

mod arrivals;
mod child;
mod deadlines;
mod flows;
mod handover;
mod ideal;
mod kernels;
pub mod limits;
pub mod native;
mod phases;
mod work;

pub use child::Role;
pub type Options = crate::options::Options<Part, phases::Variant>;

use crate::{figures::Figures, plugin::Plugin, system};
use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};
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
    /// The flow time in the server, under its default policy and under DREP.
    Flows,
    /// A real-time task that demands more now and then, beside a flexible one.
    Deadlines,
}

/// What the parts run on.
struct Setup<'a> {
    options: &'a Options,
    plugin: Plugin,
    speed: Speed,
}

/// What the parts have found.
#[derive(Default)]
struct Findings {
    figures: Figures,
    runs: Map<String, Value>,
}

impl Findings {
    fn keep_runs(&mut self, name: &str, runs: impl Serialize) -> Result<()> {
        self.runs.insert(name.into(), serde_json::to_value(runs)?);
        Ok(())
    }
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
    system::ensure_stock_with_cpus(CPUS)?;
    // Work is stated in milliseconds, so it needs no factor for the speed of real cores.
    let step = if options.is_lockstep() {
        Step::Nops
    } else {
        Step::Arithmetic
    };
    let setup = Setup {
        options,
        speed: Speed::measure(step, CPUS),
        plugin: Plugin::load("elastic")?.with_settings(&options.settings)?,
    };
    let mut findings = Findings::default();
    for part in [Part::Handover, Part::Phases, Part::Deadlines, Part::Flows] {
        match part {
            _ if !options.workloads().contains(&part) => {}
            Part::Handover => handover::run(&setup, &mut findings)?,
            Part::Phases => phases::run(&setup, &mut findings)?,
            Part::Deadlines => deadlines::run(&setup, &mut findings)?,
            Part::Flows => flows::run(&setup, &mut findings)?,
        }
        setup.plugin.ensure_running()?;
    }
    let (results, Findings { figures, runs }) = (&options.results, findings);
    figures.print("Figures, with 95% intervals (measured)")?;
    results.save_runs("steal", &runs)?;
    results.save_figures("steal", &figures, &[native::NAME, limits::NAME])
}
