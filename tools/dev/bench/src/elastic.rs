// SPDX-License-Identifier: GPL-2.0

//! The elastic benchmark: does lending idle cores beat what an operator can do today?
//!
//! `Documentation/results/methods.rst` gives the method.

pub mod pairs;
mod profile;
mod report;
mod results;
pub mod service;
pub mod teams;
mod variant;
pub mod window;

use crate::cgroup::Cgroup;
use crate::inputs::{self, Sizes};
use crate::job::{Job, Program};
use crate::mix;
use crate::options::name;
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{load_figures, save};
use crate::trials::{Trial, Trials};
use anyhow::{ensure, Context, Result};
use pairs::{Programs, Workload};
use results::Results;
use std::{path, thread};
use variant::{Cgroups, Variant};

/// The workloads are sized for this many.
const CPUS: usize = 8;
const QUICK_SIZE_PERCENT: usize = 60;

type CommonOptions = crate::options::Options<Workload, Variant>;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    common: CommonOptions,
    /// Run each program alone instead, to show its parallelism.
    #[arg(long, conflicts_with = "results")]
    profile: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { common, profile } = options;
    let cpus = thread::available_parallelism()?.get();
    ensure!(cpus == CPUS, "this needs {CPUS} CPUs, and has {cpus}");
    plugin::ensure_absent()?;
    let folder = common.results.as_ref().map(path::absolute).transpose()?;
    let cgroups = Cgroups::new()?;
    inputs::enter_scratch_folder()?;
    if *profile {
        let programs = Programs::new(Sizes::new(0, common.speed()))?;
        return profile::print(&common.workloads(), &programs, &cgroups);
    }

    let mut results = Results {
        trials: Trials(Vec::new()),
        outputs: Vec::new(),
    };
    let outcome = (0..common.repeats())
        .try_for_each(|repeat| measure(common, repeat, &cgroups, &mut results));
    if let Some(folder) = &folder {
        // Also after a failure, which the runs before it may explain.
        save(folder, "elastic-runs.json", &report::raw_runs(&results))?;
    }
    outcome?;
    report::print(&results);
    if let Some(folder) = &folder {
        let mut figures = report::figures(&results);
        for machine in service::MACHINES {
            figures.extend(load_figures(folder, &service::file(machine))?);
        }
        figures.extend(load_figures(folder, teams::FILE)?);
        save(folder, "elastic.json", &figures.into())?;
    }
    Ok(())
}

/// Runs the mixes of one repeat, which has inputs of its own.
fn measure(
    options: &CommonOptions,
    repeat: usize,
    cgroups: &Cgroups,
    results: &mut Results,
) -> Result<()> {
    let percent = if options.is_quick() {
        QUICK_SIZE_PERCENT
    } else {
        100
    };
    let programs = Programs::new(Sizes::new(repeat, options.speed()).scaled(percent))?;
    let mut outputs = Outputs::new()?;
    warm_up(&options.workloads(), &programs, cgroups, &mut outputs)?;

    let mut schedule = options.schedule(repeat, |variant| variant.has_plugin());
    schedule.retain(|(workload, variant)| workload.has_openmp() || !variant.is_passive());
    let mut plugin: Option<Plugin> = None;
    for &(workload, variant) in &schedule {
        let load = || load_plugin(&options.settings, &cgroups.rigid, &cgroups.borrower);
        plugin::keep_loaded_if(variant.has_plugin(), &mut plugin, load)?;

        let pair = programs.pair(workload);
        let jobs = variant.jobs(&pair, cgroups, CPUS);
        let mix = || mix::run(&jobs, options.runs(), &mut outputs);
        let runs = borrow_if(variant == Variant::Rule, &cgroups.borrower, mix)
            .with_context(|| format!("{} {}", name(workload), name(variant)))?;
        plugin.as_ref().map(Plugin::ensure_running).transpose()?;
        let trial = Trial {
            workload,
            variant,
            repeat,
            runs,
        };
        results
            .trials
            .record(trial, schedule.len() * options.repeats());
    }
    results.outputs.push(outputs);
    plugin.map_or(Ok(()), Plugin::unload)
}

/// Does `work`, for the time of which `cgroup` has a `borrow` rule if `has_rule`.
fn borrow_if<T>(has_rule: bool, cgroup: &Cgroup, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if !has_rule {
        return work();
    }
    Echo::Off.write("borrow", &cgroup.path())?;
    let outcome = work()?;
    Echo::Off.write("detach", &cgroup.path())?;
    Ok(outcome)
}

/// Runs each program alone. That takes the reference outputs with no module loaded, and fills
/// the page cache, which the first variant would otherwise pay for.
fn warm_up(
    workloads: &[Workload],
    programs: &Programs,
    cgroups: &Cgroups,
    outputs: &mut Outputs,
) -> Result<()> {
    for &workload in workloads {
        let pair = programs.pair(workload);
        for job in Variant::Static.jobs(&pair, cgroups, CPUS) {
            if !outputs.hashes().contains_key(job.program.name) {
                mix::run(&[job], 1, outputs)?;
            }
        }
    }
    Ok(())
}

fn load_plugin(
    settings: &[(String, String)],
    lender: &Cgroup,
    borrower: &Cgroup,
) -> Result<Plugin> {
    let plugin = Plugin::load("elastic", Echo::Off)?;
    for (parameter, value) in settings {
        plugin.set(parameter, value)?;
    }
    Echo::Off.write("attach", &lender.path())?;
    // No timed run pays for the first attach, or for reading the launcher.
    let nothing = Program::new("corralctl", "corralctl run -- true");
    Job::new(&nothing, borrower).warm_up()?;
    Ok(plugin)
}
