// SPDX-License-Identifier: GPL-2.0

//! The elastic benchmark: does lending idle cores beat what an operator can do today?

mod figures;
mod pairs;
pub mod service;
pub mod teams;
mod variant;
pub mod window;

use crate::figures::{print_table, row};
use crate::inputs::{self, Sizes};
use crate::job::{warm_up_launcher, Job, CORRALCTL_RUN};
use crate::mix::{MixRuns, Runner};
use crate::plugin::{OnDemand, Plugin};
use crate::{options::Choice, system};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;
use pairs::Pair;
use serde::Serialize;
use variant::{Cgroups, Variant};

/// The workloads are sized for this many.
const CPUS: usize = 8;
const QUICK_SIZE_PERCENT: usize = 60;

type Options = crate::options::Options<Pair, Variant>;
type Trials = crate::trials::Trials<Pair, Variant, MixRuns>;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Run each program alone instead, to show its parallelism.
    #[arg(long, conflicts_with = "results")]
    profile: bool,
}

#[derive(Serialize)]
struct Runs {
    #[serde(flatten)]
    trials: Trials,
    /// Has the hashes of each finished repeat's outputs.
    repeats: Vec<Runner>,
}

pub fn run(Arguments { options, profile }: &Arguments) -> Result<()> {
    system::ensure_stock_with_cpus(CPUS)?;
    let cgroups = Cgroups::new()?;
    inputs::enter_scratch_folder()?;
    if *profile {
        return print_profiles(options, &cgroups);
    }

    let mut cases = options.schedule(Variant::has_plugin);
    cases.retain(|(_, pair, variant)| pair.has_openmp() || !variant.is_passive());
    let (mut trials, mut repeats) = (Trials::new(cases.len()), Vec::new());
    let mut plugin = OnDemand::new(|| load(&options.settings, &cgroups.rigid, &cgroups.borrower));
    let mut by_repeat = cases.chunk_by(|one, next| one.0 == next.0);
    let measured = by_repeat.try_for_each(|cases| {
        let mut sizes = Sizes::new(cases[0].0, options.speed);
        if options.quick {
            sizes = sizes.scaled(QUICK_SIZE_PERCENT);
        }
        let programs = pairs::programs(sizes)?;
        let jobs = |pair, variant: Variant| variant.jobs(pair, &programs, &cgroups);
        let mut runner = Runner::default();
        // Running each program alone takes the reference outputs with no module loaded, and fills
        // the page cache, which the first variant would otherwise pay for.
        let pairs = options.workloads().into_iter();
        for job in pairs.flat_map(|pair| jobs(pair, Variant::Static)) {
            if !runner.has_run(job.program.name) {
                runner.in_turn(&[job])?;
            }
        }
        trials.run(cases, |(_, pair, variant)| {
            let mix = || runner.together(&jobs(pair, variant), options.runs());
            let mix = || borrow_if(variant == Variant::Rule, &cgroups.borrower, mix);
            plugin.run(variant.has_plugin(), |_| mix())
        })?;
        repeats.push(runner);
        plugin.unload()
    });
    let (runs, results) = (Runs { trials, repeats }, &options.results);
    results.save_runs("elastic", &runs).and(measured)?;

    let class = |pair: Pair, _, _| pair.class().name();
    runs.trials.print_times("class of the pair", class)?;
    let figures = figures::all(&runs.trials);
    figures::print(&runs.trials, &figures)?;
    let [even8, even32, smt8] = &service::MACHINES.map(service::name);
    results.save_figures("elastic", &figures, &[even8, even32, smt8, teams::NAME])
}

/// Runs each program alone, to show that it is what its label says.
fn print_profiles(options: &Options, cgroups: &Cgroups) -> Result<()> {
    let programs = pairs::programs(Sizes::new(0, options.speed))?;
    let (mut runner, mut borrowers) = (Runner::default(), Vec::new());
    let mut rows = vec![row!["program", "class", "CPUs", "seconds", "CPU share"]];
    let mut alone = |job: Job<'_>, class: &str| {
        job.warm_up()?;
        let name = job.program.name;
        let cpus = job.cpus.as_ref().map_or(CPUS, ExactSizeIterator::len);
        let summary = runner.in_turn(&[job])?.summary(0);
        let (seconds, share) = (summary.wall, summary.cpu_share);
        let (seconds, share) = (format!("{seconds:.3}"), format!("{share:.2}"));
        rows.push(row![name, class, cpus, seconds, share]);
        anyhow::Ok(())
    };
    for pair in options.workloads() {
        let [rigid, _] = Variant::Static.jobs(pair, &programs, cgroups);
        alone(rigid, &pair.class().name())?;
    }
    for pair in options.workloads() {
        for variant in [Variant::Static, Variant::Oversubscribed] {
            let [_, borrower] = variant.jobs(pair, &programs, cgroups);
            if !borrowers.contains(&(borrower.program.name, variant)) {
                borrowers.push((borrower.program.name, variant));
                alone(borrower, "borrows")?;
            }
        }
    }
    print_table("Each program alone (measured)", rows)
}

/// Does `work`, for the time of which `cgroup` has a `borrow` rule if `has_rule`.
fn borrow_if<T>(has_rule: bool, cgroup: &Cgroup, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if !has_rule {
        return work();
    }
    system::write("borrow", &cgroup.path())?;
    let outcome = work()?;
    system::write("detach", &cgroup.path())?;
    Ok(outcome)
}

fn set_idle(cgroup: &Cgroup, is_idle: bool) -> Result<()> {
    cgroup.write("cpu.idle", if is_idle { "1" } else { "0" })
}

fn load(settings: &[(String, String)], lender: &Cgroup, borrower: &Cgroup) -> Result<Plugin> {
    let plugin = Plugin::load("elastic")?.with_settings(settings)?;
    system::write("attach", &lender.path())?;
    warm_up_launcher(CORRALCTL_RUN, borrower)?;
    Ok(plugin)
}
