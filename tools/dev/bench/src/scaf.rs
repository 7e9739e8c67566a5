// SPDX-License-Identifier: GPL-2.0

//! The SCAF benchmark: does a split by efficiency get more out of the cores than an even one?
//!
//! `Documentation/results/methods.rst` gives the method.

mod mixes;
pub mod preload;
mod report;
mod results;

pub type Options = crate::options::Options<Mix, Variant>;

use crate::cgroup::Cgroup;
use crate::inputs::{self, Sizes};
use crate::job::{Job, Program};
use crate::mix::{self, Summary};
use crate::options::name;
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{load_figures, save};
use crate::trials::{Trial, Trials};
use anyhow::{ensure, Context, Result};
use mixes::{Mix, Programs, Variant, CPUS, LAUNCHER};
use results::{Results, SerialTimes};
use std::collections::btree_map::Entry;
use std::{path, thread};

pub fn run(options: &Options) -> Result<()> {
    let cpus = thread::available_parallelism()?.get();
    ensure!(cpus == CPUS, "this needs {CPUS} CPUs, and has {cpus}");
    plugin::ensure_absent()?;
    let folder = options.results.as_ref().map(path::absolute).transpose()?;
    inputs::enter_scratch_folder()?;
    let cgroups = (0..CPUS).map(|index| Cgroup::new(&format!("program{index}")));
    let cgroups = cgroups.collect::<Result<Vec<_>>>()?;

    let mut results = Results {
        serial: Vec::new(),
        trials: Trials(Vec::new()),
    };
    let outcome = (0..options.repeats())
        .try_for_each(|repeat| measure(options, repeat, &cgroups, &mut results));
    if let Some(folder) = &folder {
        // Also after a failure, which the runs before it may explain.
        save(folder, "scaf-runs.json", &report::raw_runs(&results))?;
    }
    outcome?;
    report::print(&results);
    if let Some(folder) = &folder {
        let mut figures = corral_stats::flat_object(results.figures());
        figures.extend(load_figures(folder, preload::FILE)?);
        save(folder, "scaf.json", &figures.into())?;
    }
    Ok(())
}

/// Runs each program alone on one thread. This also takes the reference outputs with no module.
fn serial_times(
    mixes: &[Mix],
    programs: &Programs,
    cgroup: &Cgroup,
    outputs: &mut Outputs,
) -> Result<SerialTimes> {
    println!("running each program on one thread");
    let mut times = SerialTimes::new();
    for &kind in mixes.iter().flat_map(|mix| mix.programs()) {
        if let Entry::Vacant(entry) = times.entry(kind) {
            let job = Job {
                omp_threads: Some(1),
                ..Job::new(programs.get(kind), cgroup)
            };
            let seconds = Summary::of(&mix::run(&[job], 1, outputs)?[0]).wall;
            println!("{:12}{seconds:7.3} s", kind.name());
            entry.insert(seconds);
        }
    }
    Ok(times)
}

/// Runs the mixes of one repeat, which has inputs of its own.
fn measure(
    options: &Options,
    repeat: usize,
    cgroups: &[Cgroup],
    results: &mut Results,
) -> Result<()> {
    let mixes = options.workloads();
    let programs = Programs::new(Sizes::new(repeat, options.speed()))?;
    let mut outputs = Outputs::new()?;
    let serial = serial_times(&mixes, &programs, &cgroups[0], &mut outputs)?;
    results.serial.push(serial);

    let schedule = options.schedule(repeat, |variant| variant.has_plugin());
    let mut plugin: Option<Plugin> = None;
    for &(workload, variant) in &schedule {
        let load = || load_plugin(&options.settings, &cgroups[0]);
        plugin::keep_loaded_if(variant.has_plugin(), &mut plugin, load)?;
        if let Some(plugin) = &plugin {
            plugin.set("split", &name(variant))?;
        }

        let job = |(&kind, cgroup)| variant.job(programs.get(kind), cgroup);
        let jobs = Vec::from_iter(workload.programs().iter().zip(cgroups).map(job));
        let runs = mix::run(&jobs, options.runs(), &mut outputs)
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
    plugin.map_or(Ok(()), Plugin::unload)
}

fn load_plugin(settings: &[(String, String)], cgroup: &Cgroup) -> Result<Plugin> {
    let plugin = Plugin::load("elastic", Echo::Off)?;
    for (parameter, value) in settings {
        plugin.set(parameter, value)?;
    }
    // The first attach has one-time costs.
    let nothing = Program::new("true", "true");
    let job = Job {
        launcher: LAUNCHER,
        ..Job::new(&nothing, cgroup)
    };
    job.warm_up()?;
    Ok(plugin)
}
