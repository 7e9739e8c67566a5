// SPDX-License-Identifier: GPL-2.0

//! The elastic benchmark: does lending idle cores beat what an operator can do today?
//!
//! `Documentation/benchmarks.rst` gives the method.

mod options;
pub mod pairs;
mod profile;
mod report;
pub mod results;
pub mod variant;

pub use options::Options;

use crate::cgroup::Cgroup;
use crate::job::{Job, Program};
use crate::mix::{self, Summary};
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{save, schedule};
use anyhow::{ensure, Context, Result};
use pairs::Pair;
use results::{Mix, Results, OPENMP, RIGID};
use std::path::Path;
use std::{path, thread};
use variant::{Cgroups, Variant};

/// The workloads are sized for this many.
const CPUS: usize = 8;

pub fn run(options: &Options) -> Result<()> {
    let cpus = thread::available_parallelism()?.get();
    ensure!(cpus == CPUS, "this needs {CPUS} CPUs, and has {cpus}");
    plugin::ensure_absent()?;
    let folder = options.results.as_ref().map(path::absolute).transpose()?;
    let pairs = options.pairs();
    let cgroups = Cgroups::new()?;

    println!("making the inputs and warming up");
    crate::inputs::enter_scratch_folder()?;
    pairs::make_inputs()?;
    let mut outputs = Outputs::new()?;
    warm_up(&pairs, &mut outputs)?;
    if options.profile {
        return profile::print(&pairs, &cgroups, &mut outputs);
    }

    let mut results = Results::default();
    let outcome = measure(options, &pairs, &cgroups, &mut outputs, &mut results);
    if let Some(folder) = &folder {
        // Also after a failure, which the runs before it may explain.
        let runs = report::raw_runs(&results, &outputs);
        save(folder, "elastic-runs.json", &runs)?;
    }
    outcome?;
    report::print(&results, &pairs);
    if let Some(folder) = &folder {
        save(folder, "elastic.json", &report::figures(&results, &pairs))?;
    }
    Ok(())
}

/// Runs every program once, all at the same time. That fills the page cache and the
/// emulator's code cache, and takes the reference outputs with no module loaded.
fn warm_up(pairs: &[Pair], outputs: &mut Outputs) -> Result<()> {
    let both = pairs.iter().flat_map(|pair| [&pair.rigid, &pair.openmp]);
    let mut programs: Vec<&Program> = both.collect();
    programs.sort_by_key(|program| program.name);
    programs.dedup();

    let cgroup = Cgroup::new("warm-up")?;
    let job = |program| Job {
        // A large team would spin at its barriers on so crowded a machine.
        omp_threads: Some(2),
        ..Job::new(program, &cgroup)
    };
    let jobs: Vec<Job<'_>> = programs.into_iter().map(job).collect();
    let mut started = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        started.push(job.start(&outputs.file(index, 0))?);
    }
    for (index, (job, running)) in jobs.iter().zip(started).enumerate() {
        running.finish()?;
        outputs.check(job.program.name, &outputs.file(index, 0))?;
    }
    Ok(())
}

fn measure(
    options: &Options,
    pairs: &[Pair],
    cgroups: &Cgroups,
    outputs: &mut Outputs,
    results: &mut Results,
) -> Result<()> {
    let schedule = schedule(options.repeats(), pairs.len(), &options.variants());
    let mut plugin: Option<Plugin> = None;
    for (index, &(repeat, pair, variant)) in schedule.iter().enumerate() {
        if variant != Variant::Elastic {
            plugin.take().map(Plugin::unload).transpose()?;
        } else if plugin.is_none() {
            plugin = Some(load_plugin(options, cgroups)?);
        }

        let pair = &pairs[pair];
        let title = format!("{} {}", pair.name(), variant.name());
        let jobs = variant.jobs(pair, cgroups, CPUS);
        let runs = mix::run(&jobs, options.runs(), outputs).with_context(|| title.clone())?;
        plugin.as_ref().map(Plugin::ensure_running).transpose()?;

        let [rigid, openmp] = [RIGID, OPENMP].map(|job| Summary::of(&runs[job]).wall);
        let (number, total) = (index + 1, schedule.len());
        println!("{number:3}/{total} {title:34}{rigid:6.2} s {openmp:6.2} s");
        results.mixes.push(Mix {
            pair: pair.name(),
            variant,
            repeat,
            runs,
        });
    }
    plugin.map_or(Ok(()), Plugin::unload)
}

fn load_plugin(options: &Options, cgroups: &Cgroups) -> Result<Plugin> {
    let plugin = Plugin::load("elastic", Echo::Off)?;
    for (parameter, value) in &options.settings {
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
    let job = Job::new(&nothing, &cgroups.openmp);
    job.start(Path::new("/dev/null"))?.finish()?;
    Ok(())
}
