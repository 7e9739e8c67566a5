// SPDX-License-Identifier: GPL-2.0

//! The AID benchmark: on big and small cores, does one setting serve every kind of loop?
//!
//! `Documentation/benchmark-aid.rst` gives the method.

mod report;
mod results;
mod workload;

pub type Options = crate::options::Options<Workload, Variant>;

use crate::job::{Job, Program};
use crate::mix::{self, Summary};
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{save, schedule};
use anyhow::{ensure, Context, Result};
use results::{Results, Trial};
use std::path::{self, Path};
use std::{slice, thread};
use workload::{Cast, Variant, Workload, BIG_CPUS, CPUS};

pub fn run(options: &Options) -> Result<()> {
    let cpus = thread::available_parallelism()?.get();
    ensure!(cpus == CPUS, "this needs {CPUS} CPUs, and has {cpus}");
    plugin::ensure_absent()?;
    let folder = options.results.as_ref().map(path::absolute).transpose()?;

    println!("making the inputs and warming up");
    crate::inputs::enter_scratch_folder()?;
    let cast = Cast::new()?;
    let mut outputs = Outputs::new()?;
    // This fills the emulator's code cache, and takes the reference outputs with no module.
    for workload in options.workloads() {
        mix::run(
            &cast.jobs(workload, workload.variants()[0]),
            1,
            &mut outputs,
        )?;
    }

    let mut results = Results::default();
    let outcome = measure(options, &cast, &mut outputs, &mut results);
    if let Some(folder) = &folder {
        // Also after a failure, which the runs before it may explain.
        save(folder, "aid-runs.json", &report::raw_runs(&results))?;
    }
    outcome?;
    report::print(&results);
    if let Some(folder) = &folder {
        save(folder, "aid.json", &report::figures(&results))?;
    }
    Ok(())
}

fn measure(
    options: &Options,
    cast: &Cast,
    outputs: &mut Outputs,
    results: &mut Results,
) -> Result<()> {
    let workloads = options.workloads();
    let mut trials = schedule(options.repeats(), workloads.len(), &options.variants());
    trials.retain(|(_, workload, variant)| workloads[*workload].variants().contains(variant));

    let mut plugin: Option<Plugin> = None;
    for (index, &(repeat, workload, variant)) in trials.iter().enumerate() {
        if !variant.has_plugin() {
            plugin.take().map(Plugin::unload).transpose()?;
        } else if plugin.is_none() {
            plugin = Some(load_plugin(options, cast)?);
        }

        let workload = workloads[workload];
        let title = format!("{} {}", workload.name(), variant.name());
        let jobs = cast.jobs(workload, variant);
        let runs = match (workload, variant) {
            (Workload::Mix | Workload::Long, Variant::Stock | Variant::Aid) => {
                mix::run(&jobs, options.runs(), outputs)
            }
            _ => (jobs.iter())
                .map(|job| Ok(mix::run(slice::from_ref(job), 1, outputs)?.remove(0)))
                .collect(),
        };
        let runs = runs.with_context(|| title.clone())?;
        plugin.as_ref().map(Plugin::ensure_running).transpose()?;

        print!("{:3}/{} {title:18}", index + 1, trials.len());
        for runs in &runs {
            print!("{:7.2} s", Summary::of(runs).wall);
        }
        println!();
        results.trials.push(Trial {
            workload,
            variant,
            repeat,
            programs: jobs.iter().map(|job| job.program.name).collect(),
            runs,
        });
    }
    plugin.map_or(Ok(()), Plugin::unload)
}

fn load_plugin(options: &Options, cast: &Cast) -> Result<Plugin> {
    let plugin = Plugin::load("hsp", Echo::Off)?;
    let big_cpus = format!("{}-{}", BIG_CPUS.start, BIG_CPUS.end - 1);
    plugin.echo.write("big_cpus", &big_cpus)?;
    for (parameter, value) in &options.settings {
        plugin.set(parameter, value)?;
    }
    for cgroup in &cast.sequential {
        plugin.echo.write("attach", &cgroup.path())?;
    }
    // The first attach has one-time costs.
    let nothing = Program::new("corralctl", "corralctl run -- true");
    let job = Job::new(&nothing, &cast.openmp);
    job.start(Path::new("/dev/null"))?.finish()?;
    Ok(plugin)
}
