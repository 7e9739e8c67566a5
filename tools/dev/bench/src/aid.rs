// SPDX-License-Identifier: GPL-2.0

//! The AID benchmark: on big and small cores, does one setting serve every kind of loop?

mod figures;
mod variant;
mod workload;

use crate::job::{warm_up_launcher, CORRALCTL_RUN};
use crate::mix::{MixRuns, Runner};
use crate::plugin::{OnDemand, Plugin};
use crate::trials::{interleave, Case};
use crate::{inputs, system};
use anyhow::Result;
use clap::ValueEnum;
use variant::{Variant, BIG_CPUS, CPUS};
use workload::{Cgroups, Workload};

pub type Options = crate::options::Options<Workload, Variant>;
type Trials = crate::trials::Trials<Workload, Variant, MixRuns>;

pub fn run(options: &Options) -> Result<()> {
    system::ensure_stock_with_cpus(CPUS)?;
    inputs::enter_scratch_folder()?;
    let workloads = options.workloads_or(Workload::value_variants(), &Workload::QUICK);
    let max_repeats = repeats(options, Workload::Mix, Variant::Stock);
    let mut cases = interleave(max_repeats, &workloads, &options.variants());
    cases.retain(|&(repeat, workload, variant)| {
        workload.variants().contains(&variant) && repeat < repeats(options, workload, variant)
    });

    let mut trials = Trials::new(cases.len());
    let measured = measure(options, &cases, &mut trials);
    options.results.save_runs("aid", &trials).and(measured)?;
    trials.print_times("", |_, _, _| String::new())?;
    let figures = figures::all(&trials);
    figures.print("Figures, with 95% intervals (measured)")?;
    options.results.save_figures("aid", &figures, &[])
}

/// Stock Linux leaves a program on the kind of core where it happens to start, also when it starts
/// again. So a whole mix is one draw of a placement, and `hsp_antt_cut` needs more than the usual.
fn repeats(options: &Options, workload: Workload, variant: Variant) -> usize {
    const PLACEMENT_FACTOR: usize = 4;
    let is_pinned = Variant::Pinned.wait_policies().contains(&variant);
    if workload == Workload::Mix && !is_pinned && !options.quick {
        PLACEMENT_FACTOR * options.repeats()
    } else {
        options.repeats()
    }
}

fn measure(
    options: &Options,
    cases: &[Case<Workload, Variant>],
    trials: &mut Trials,
) -> Result<()> {
    let cgroups = Cgroups::new()?;
    let mut plugin = OnDemand::new(|| load_plugin(options, &cgroups));
    for same_inputs in cases.chunk_by(|one, next| (one.0, one.1) == (next.0, next.1)) {
        let (repeat, workload, _) = same_inputs[0];
        let programs = workload.prepare(repeat, options.speed)?;
        let mut runner = Runner::default();
        // This fills the page cache, and takes the reference outputs with no module loaded.
        if repeat == 0 {
            plugin.unload()?;
            runner.in_turn(&cgroups.jobs(&programs, Variant::Stock))?;
        }
        let mut run = |variant| {
            let mut jobs = cgroups.jobs(&programs, variant);
            if jobs.len() == 1 || variant == Variant::Alone {
                return runner.in_turn(&jobs);
            }
            // Where Linux puts a program depends on those that started before it, so another one
            // starts first in each repeat.
            let first = repeat % jobs.len();
            jobs.rotate_left(first);
            let mut runs = runner.together(&jobs, options.runs())?;
            runs.programs.rotate_right(first);
            Ok(runs)
        };
        trials.run(same_inputs, |(_, _, variant)| {
            plugin.run(variant.has_plugin(), |_| run(variant))
        })?;
    }
    plugin.unload()
}

fn load_plugin(options: &Options, cgroups: &Cgroups) -> Result<Plugin> {
    let plugin = Plugin::load("hsp")?;
    let big_cpus = format!("{}-{}", BIG_CPUS.start, BIG_CPUS.end - 1);
    system::write("big_cpus", &big_cpus)?;
    let plugin = plugin.with_settings(&options.settings)?;
    for cgroup in &cgroups.sequential {
        system::write("attach", &cgroup.path())?;
    }
    warm_up_launcher(CORRALCTL_RUN, &cgroups.openmp)?;
    Ok(plugin)
}
