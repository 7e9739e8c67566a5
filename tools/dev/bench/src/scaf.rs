// SPDX-License-Identifier: GPL-2.0

//! The SCAF benchmark: does a split by efficiency get more out of the cores than an even one?

mod figures;
mod mixes;
pub mod preload;

use crate::inputs::{self, Sizes};
use crate::job::{warm_up_launcher, Job};
use crate::mix::Runner;
use crate::plugin::{OnDemand, Plugin};
use crate::{options::Choice, programs::find, system, trials::Trials};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;
use figures::Runs;
use mixes::{Mix, Variant, CPUS, LAUNCHER};
use std::collections::BTreeMap;

pub type Options = crate::options::Options<Mix, Variant>;

pub fn run(options @ Options { results, .. }: &Options) -> Result<()> {
    system::ensure_stock_with_cpus(CPUS)?;
    inputs::enter_scratch_folder()?;
    let cgroups = (0..CPUS).map(|index| Cgroup::new(&format!("program{index}")));
    let cgroups = cgroups.collect::<Result<Vec<_>>>()?;

    let cases = options.schedule(Variant::has_plugin);
    let (mut trials, mut serial_s) = (Trials::new(cases.len()), Vec::new());
    let mut plugin = OnDemand::new(|| load_plugin(&options.settings, &cgroups[0]));
    let mut by_repeat = cases.chunk_by(|one, next| one.0 == next.0);
    let measured = by_repeat.try_for_each(|cases| {
        let programs = mixes::programs(Sizes::new(cases[0].0, options.speed))?;
        let (mut runner, mut times) = (Runner::default(), BTreeMap::new());
        // This also takes the reference outputs with no module loaded.
        println!("running each program on one thread");
        for &name in options.workloads().into_iter().flat_map(Mix::programs) {
            if !runner.has_run(name) {
                let mut job = Job::new(find(&programs, name), &cgroups[0]);
                job.omp_threads = Some(1);
                times.insert(name, runner.in_turn(&[job])?.seconds(0));
                println!("{name:12}{:7.3} s", times[name]);
            }
        }
        serial_s.push(times);

        trials.run(cases, |(_, mix, variant)| {
            let job = |(&name, cgroup)| variant.job(find(&programs, name), cgroup);
            let jobs = Vec::from_iter(mix.programs().iter().zip(&cgroups).map(job));
            plugin.run(variant.has_plugin(), |plugin| {
                if let Some(plugin) = plugin {
                    plugin.set("split", variant.name())?;
                }
                runner.together(&jobs, options.runs())
            })
        })?;
        plugin.unload()
    });
    let runs = Runs { serial_s, trials };
    results.save_runs("scaf", &runs).and(measured)?;

    runs.print_speedups()?;
    let figures = runs.figures();
    figures.print("Ratios of sums of speedups, with 95% intervals (measured)")?;
    println!("\nFor each mix, stock has its better wait policy.");
    results.save_figures("scaf", &figures, &[preload::NAME])
}

fn load_plugin(settings: &[(String, String)], cgroup: &Cgroup) -> Result<Plugin> {
    let plugin = Plugin::load("elastic")?.with_settings(settings)?;
    warm_up_launcher(LAUNCHER, cgroup)?;
    Ok(plugin)
}
