// SPDX-License-Identifier: GPL-2.0

//! The SCAF benchmark: does a split by efficiency get more out of the cores than an even one?

mod figures;
mod mixes;
pub mod preload;

use crate::inputs::{self, Sizes};
use crate::job::{warm_up_launcher, Job, CORRALCTL_RUN};
use crate::mix::Runner;
use crate::plugin::{OnDemand, Plugin};
use crate::{options::Choice, programs::find, system, trials::Trials};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;
use figures::{Runs, Times};
use mixes::{Mix, Variant, CPUS};

pub type Options = crate::options::Options<Mix, Variant>;

pub fn run(options @ Options { results, .. }: &Options) -> Result<()> {
    system::ensure_stock_with_cpus(CPUS)?;
    inputs::enter_scratch_folder()?;
    let cgroups = (0..CPUS).map(|index| Cgroup::new(&format!("program{index}")));
    let cgroups = cgroups.collect::<Result<Vec<_>>>()?;

    let cases = options.schedule(Variant::has_plugin);
    let mut trials = Trials::new(cases.len());
    let (mut serial_s, mut alone_s) = (Vec::new(), Vec::new());
    let mut plugin = OnDemand::new(|| load_plugin(&options.settings, &cgroups[0]));
    let mut by_repeat = cases.chunk_by(|one, next| one.0 == next.0);
    let measured = by_repeat.try_for_each(|cases| {
        let programs = mixes::programs(Sizes::new(cases[0].0, options.speed))?;
        let (mut runner, mut serial, mut alone) = (Runner::default(), Times::new(), Times::new());
        // This also takes the reference outputs with no module loaded.
        println!("running each program on one thread, and alone on all CPUs");
        for &name in options.workloads().into_iter().flat_map(Mix::programs) {
            if !runner.has_run(name) {
                let program = find(&programs, name);
                let mut job = Job::new(program, &cgroups[0]);
                job.omp_threads = Some(1);
                let mut jobs = vec![job];
                for variant in Variant::STOCK {
                    jobs.extend(variant.jobs(&[program], &cgroups));
                }
                // The first run of a program also fills the page cache.
                jobs[2].warm_up()?;
                let runs = runner.in_turn(&jobs)?;
                serial.insert(name, runs.seconds(0));
                alone.insert(name, runs.seconds(1).min(runs.seconds(2)));
                println!("{name:12}{:7.3} s{:7.3} s", serial[name], alone[name]);
            }
        }
        serial_s.push(serial);
        alone_s.push(alone);

        trials.run(cases, |(_, mix, variant)| {
            let members = mix.programs().iter().map(|name| find(&programs, name));
            let jobs = variant.jobs(&Vec::from_iter(members), &cgroups);
            plugin.run(variant.has_plugin(), |plugin| {
                if let Some(plugin) = plugin {
                    plugin.set("split", variant.name())?;
                }
                runner.together(&jobs, options.runs())
            })
        })?;
        plugin.unload()
    });
    let runs = Runs {
        serial_s,
        alone_s,
        trials,
    };
    results.save_runs("scaf", &runs).and(measured)?;

    runs.print_speedups()?;
    let figures = runs.figures();
    figures.print("Ratios of sums of speedups, with 95% intervals (measured)")?;
    println!("\nFor each mix, stock has its better wait policy.");
    results.save_figures("scaf", &figures, &[preload::NAME])
}

fn load_plugin(settings: &[(String, String)], cgroup: &Cgroup) -> Result<Plugin> {
    let plugin = Plugin::load("elastic")?.with_settings(settings)?;
    warm_up_launcher(CORRALCTL_RUN, cgroup)?;
    Ok(plugin)
}
