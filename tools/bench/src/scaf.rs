// SPDX-License-Identifier: GPL-2.0

//! The SCAF benchmark: does a split by efficiency get more out of the cores than an even one?
//!
//! `Documentation/benchmark-scaf.rst` gives the method.

mod mixes;
pub mod preload;
mod report;
mod results;

pub type Options = crate::options::Options<Mix, Variant>;

use crate::cgroup::Cgroup;
use crate::job::{Job, Program};
use crate::mix::{self, Summary};
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{load_figures, save, schedule};
use anyhow::{ensure, Context, Result};
use mixes::{Mix, Variant, CPUS, LAUNCHER};
use results::{Results, Trial};
use std::collections::BTreeMap;
use std::path::{self, Path};
use std::thread;

pub fn run(options: &Options) -> Result<()> {
    let cpus = thread::available_parallelism()?.get();
    ensure!(cpus == CPUS, "this needs {CPUS} CPUs, and has {cpus}");
    plugin::ensure_absent()?;
    let folder = options.results.as_ref().map(path::absolute).transpose()?;

    println!("making the inputs, and running each program on one thread");
    crate::inputs::enter_scratch_folder()?;
    mixes::make_inputs()?;
    let cgroups = (0..CPUS).map(|index| Cgroup::new(&format!("program{index}")));
    let cgroups = cgroups.collect::<Result<Vec<_>>>()?;
    let mut outputs = Outputs::new()?;
    let mut results = Results {
        serial: serial_times(&options.workloads(), &cgroups, &mut outputs)?,
        trials: Vec::new(),
    };

    let outcome = measure(options, &cgroups, &mut outputs, &mut results);
    if let Some(folder) = &folder {
        // Also after a failure, which the runs before it may explain.
        save(folder, "scaf-runs.json", &report::raw_runs(&results))?;
    }
    outcome?;
    report::print(&results);
    if let Some(folder) = &folder {
        let mut figures = crate::stats::flat_object(results.figures());
        figures.extend(load_figures(folder, preload::FILE)?);
        save(folder, "scaf.json", &figures.into())?;
    }
    Ok(())
}

/// Each program has a CPU to itself. This also takes the reference outputs with no module.
fn serial_times(
    mixes: &[Mix],
    cgroups: &[Cgroup],
    outputs: &mut Outputs,
) -> Result<BTreeMap<&'static str, f64>> {
    let mut programs = Vec::from_iter(mixes.iter().flat_map(|mix| mix.programs()));
    programs.sort_by_key(|program| program.name);
    programs.dedup();
    let mut times = BTreeMap::new();
    for programs in programs.chunks(CPUS) {
        let job = |(cpu, (program, cgroup))| Job {
            omp_threads: Some(1),
            cpus: Some(cpu..cpu + 1),
            ..Job::new(program, cgroup)
        };
        let jobs = Vec::from_iter(programs.iter().zip(cgroups).enumerate().map(job));
        for (program, runs) in programs.iter().zip(mix::run(&jobs, 2, outputs)?) {
            // The first run has filled the emulator's code cache.
            let seconds = Summary::of(&runs[1..]).wall;
            println!("{:12}{seconds:7.2} s", program.name);
            times.insert(program.name, seconds);
        }
    }
    Ok(times)
}

fn measure(
    options: &Options,
    cgroups: &[Cgroup],
    outputs: &mut Outputs,
    results: &mut Results,
) -> Result<()> {
    let mixes = options.workloads();
    let trials = schedule(options.repeats(), mixes.len(), &options.variants());
    let mut plugin: Option<Plugin> = None;
    for (index, &(repeat, mix, variant)) in trials.iter().enumerate() {
        if variant == Variant::Stock {
            plugin.take().map(Plugin::unload).transpose()?;
        } else if plugin.is_none() {
            plugin = Some(load_plugin(&options.settings, &cgroups[0])?);
        }
        if let Some(plugin) = &plugin {
            plugin.set("split", variant.name())?;
        }

        let (mix, programs) = (mixes[mix], mixes[mix].programs());
        let title = format!("{} {}", mix.name(), variant.name());
        let job = |(program, cgroup)| variant.job(program, cgroup);
        let jobs = Vec::from_iter(programs.iter().zip(cgroups).map(job));
        let runs = mix::run(&jobs, options.runs(), outputs).with_context(|| title.clone())?;
        plugin.as_ref().map(Plugin::ensure_running).transpose()?;

        print!("{:3}/{} {title:34}", index + 1, trials.len());
        for runs in &runs {
            print!("{:7.2} s", Summary::of(runs).wall);
        }
        println!();
        results.trials.push(Trial {
            mix,
            variant,
            repeat,
            runs,
        });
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
    job.start(Path::new("/dev/null"))?.finish()?;
    Ok(plugin)
}
