// SPDX-License-Identifier: GPL-2.0

//! The AID benchmark: on big and small cores, does one setting serve every kind of loop?
//!
//! `Documentation/results/methods.rst` gives the method.

mod report;
mod results;
mod variant;
mod workload;

pub type Options = crate::options::Options<Workload, Variant>;

use crate::job::{Job, Program, Run};
use crate::mix;
use crate::options::name;
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{save, schedule};
use crate::trials::{Trial, Trials};
use anyhow::{ensure, Context, Result};
use corral_stats::flat_object;
use results::Results;
use std::{path, slice, thread};
use variant::{Variant, BIG_CPUS, CPUS};
use workload::{Cgroups, Workload};

pub fn run(options: &Options) -> Result<()> {
    let cpus = thread::available_parallelism()?.get();
    ensure!(cpus == CPUS, "this needs {CPUS} CPUs, and has {cpus}");
    plugin::ensure_absent()?;
    let folder = options.results.as_ref().map(path::absolute).transpose()?;

    crate::inputs::enter_scratch_folder()?;
    let mut results = Trials(Vec::new());
    let outcome = measure(options, &mut results);
    if let Some(folder) = &folder {
        // Also after a failure, which the runs before it may explain.
        save(folder, "aid-runs.json", &report::raw_runs(&results))?;
    }
    outcome?;
    report::print(&results);
    if let Some(folder) = &folder {
        save(
            folder,
            "aid.json",
            &flat_object(results::figures(&results)).into(),
        )?;
    }
    Ok(())
}

/// Stock Linux leaves a program on the kind of core where it happens to start, also when it starts
/// again. So a whole mix is one draw of a placement, and `hsp_antt_cut` needs more than the usual.
fn repeats(options: &Options, workload: Workload, variant: Variant) -> usize {
    const PLACEMENT_FACTOR: usize = 4;
    let is_pinned = Variant::Pinned.wait_policies().contains(&variant);
    if workload == Workload::Mix && !is_pinned && !options.is_quick() {
        PLACEMENT_FACTOR * options.repeats()
    } else {
        options.repeats()
    }
}

fn measure(options: &Options, results: &mut Results) -> Result<()> {
    let mut workloads = options.workloads();
    // `long` costs as much as all the others, so a quick run has it only on request.
    if options.is_quick() && !options.names(Workload::Long) {
        workloads.retain(|&workload| workload != Workload::Long);
    }
    let most_repeats = repeats(options, Workload::Mix, Variant::Stock);
    let mut trials = schedule(most_repeats, workloads.len(), &options.variants());
    trials.retain(|&(repeat, workload, variant)| {
        let workload = workloads[workload];
        workload.variants().contains(&variant) && repeat < repeats(options, workload, variant)
    });

    let cgroups = Cgroups::new()?;
    let mut plugin: Option<Plugin> = None;
    for same_inputs in trials.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (repeat, workload) = (same_inputs[0].0, workloads[same_inputs[0].1]);
        let programs = workload.prepare(options, repeat)?;
        let mut outputs = Outputs::new()?;
        // This fills the page cache, and takes the reference outputs with no module loaded.
        if repeat == 0 {
            plugin.take().map(Plugin::unload).transpose()?;
            run_in_turn(&cgroups.jobs(&programs, Variant::Stock), &mut outputs)?;
        }
        for &(_, _, variant) in same_inputs {
            let load = || load_plugin(options, &cgroups);
            plugin::keep_loaded_if(variant.has_plugin(), &mut plugin, load)?;
            let jobs = cgroups.jobs(&programs, variant);
            let runs = if jobs.len() == 1 || variant == Variant::Alone {
                run_in_turn(&jobs, &mut outputs)
            } else {
                run_together(jobs, repeat, options.runs(), &mut outputs)
            };
            let runs = runs.with_context(|| format!("{} {}", name(workload), name(variant)))?;
            plugin.as_ref().map(Plugin::ensure_running).transpose()?;
            let trial = Trial {
                workload,
                variant,
                repeat,
                runs,
            };
            results.record(trial, trials.len());
        }
    }
    plugin.map_or(Ok(()), Plugin::unload)
}

/// Runs each job once, by itself.
fn run_in_turn(jobs: &[Job<'_>], outputs: &mut Outputs) -> Result<Vec<Vec<Run>>> {
    let run = |job| Ok(mix::run(slice::from_ref(job), 1, outputs)?.remove(0));
    jobs.iter().map(run).collect()
}

/// Runs the jobs as a mix. Where Linux puts a program depends on those that started before it,
/// so another one starts first in each repeat.
fn run_together(
    mut jobs: Vec<Job<'_>>,
    repeat: usize,
    needed: usize,
    outputs: &mut Outputs,
) -> Result<Vec<Vec<Run>>> {
    let first = repeat % jobs.len();
    jobs.rotate_left(first);
    let mut runs = mix::run(&jobs, needed, outputs)?;
    runs.rotate_right(first);
    Ok(runs)
}

fn load_plugin(options: &Options, cgroups: &Cgroups) -> Result<Plugin> {
    let plugin = Plugin::load("hsp", Echo::Off)?;
    let big_cpus = format!("{}-{}", BIG_CPUS.start, BIG_CPUS.end - 1);
    plugin.echo.write("big_cpus", &big_cpus)?;
    for (parameter, value) in &options.settings {
        plugin.set(parameter, value)?;
    }
    for cgroup in &cgroups.sequential {
        plugin.echo.write("attach", &cgroup.path())?;
    }
    // The first attach has one-time costs.
    let nothing = Program::new("corralctl", "corralctl run -- true");
    Job::new(&nothing, &cgroups.openmp).warm_up()?;
    Ok(plugin)
}
