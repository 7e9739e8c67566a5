// SPDX-License-Identifier: GPL-2.0

//! The elastic benchmark: does lending idle cores beat what an operator can do today?
//!
//! `Documentation/benchmarks.rst` gives the method.

pub mod pairs;
mod profile;
mod report;
pub mod results;
pub mod variant;

use crate::inputs::{self, Sizes};
use crate::job::{Job, Program};
use crate::mix;
use crate::options::name;
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{save, schedule};
use crate::trials::{Trial, Trials};
use anyhow::{ensure, Context, Result};
use pairs::{Programs, Workload};
use results::Results;
use std::{path, thread};
use variant::{Cgroups, Variant};

/// The workloads are sized for this many.
const CPUS: usize = 8;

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
        save(folder, "elastic.json", &report::figures(&results))?;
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
    let (workloads, variants) = (options.workloads(), options.variants());
    let programs = Programs::new(Sizes::new(repeat, options.speed()))?;
    let mut outputs = Outputs::new()?;
    if variants == [Variant::Elastic] {
        // No baseline will show what the programs print without Corral.
        for &workload in &workloads {
            let pair = programs.pair(workload);
            mix::run(&Variant::Static.jobs(&pair, cgroups, CPUS), 1, &mut outputs)?;
        }
    }

    let schedule = schedule(options.repeats(), workloads.len(), &variants);
    let mut plugin: Option<Plugin> = None;
    for &(_, workload, variant) in schedule.iter().filter(|mix| mix.0 == repeat) {
        if variant != Variant::Elastic {
            plugin.take().map(Plugin::unload).transpose()?;
        } else if plugin.is_none() {
            plugin = Some(load_plugin(&options.settings, cgroups)?);
        }

        let workload = workloads[workload];
        let pair = programs.pair(workload);
        let jobs = variant.jobs(&pair, cgroups, CPUS);
        let runs = mix::run(&jobs, options.runs(), &mut outputs)
            .with_context(|| format!("{} {}", name(workload), name(variant)))?;
        plugin.as_ref().map(Plugin::ensure_running).transpose()?;
        let trial = Trial {
            workload,
            variant,
            repeat,
            runs,
        };
        results.trials.record(trial, schedule.len());
    }
    results.outputs.push(outputs);
    plugin.map_or(Ok(()), Plugin::unload)
}

fn load_plugin(settings: &[(String, String)], cgroups: &Cgroups) -> Result<Plugin> {
    let plugin = Plugin::load("elastic", Echo::Off)?;
    for (parameter, value) in settings {
        plugin.set(parameter, value)?;
    }
    attach(&plugin, cgroups)?;
    Ok(plugin)
}

/// Adds the rule for the rigid program, and gets the one-time costs of the first
/// attach and of reading the launcher out of the way.
pub fn attach(plugin: &Plugin, cgroups: &Cgroups) -> Result<()> {
    plugin.echo.write("attach", &cgroups.rigid.path())?;
    let nothing = Program::new("corralctl", "corralctl run -- true");
    Job::new(&nothing, &cgroups.openmp).warm_up()
}
