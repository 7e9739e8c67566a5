// SPDX-License-Identifier: GPL-2.0

//! The teams part of the elastic benchmark: how much of the idle CPUs do static loops use?

use super::{variant::Cgroups, window, CPUS};
use crate::job::{Job, CORRALCTL_RUN, PASSIVE};
use crate::trials::{self, Case};
use crate::{figures::Figures, inputs, options::Choice, plugin::OnDemand};
use crate::{programs::Program, system};
use anyhow::Result;
use serde::Serialize;
use std::time::Duration;

pub const NAME: &str = "elastic-teams";

/// Each team that is tried gets equal shares of these.
const ITERATIONS: u64 = 168;
/// With so many in each iteration, a region takes 1 ms on all CPUs of a lockstep guest.
const STEPS_PER_MS: f64 = 108.0;
const LARGE_TEAM: usize = 3 * CPUS;
const WINDOW: Duration = Duration::from_secs(1);
const LIBOMP: (&str, &str) = ("LD_PRELOAD", "libomp.so.5");

/// The length of a region on all CPUs.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Regions {
    /// 0.1 ms, on a machine that is otherwise idle.
    Alone,
    /// 1 ms, beside a lender that keeps one CPU busy.
    Short,
    /// 10 ms, beside the same.
    Long,
}

/// Unless it says otherwise, the team has a thread for each CPU and libgomp's default wait policy.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    /// A thread for each idle CPU, and both programs are pinned.
    Fitted,
    /// Nothing is set.
    Stock,
    /// OpenMP waits passively.
    StockPassive,
    /// That too, and the team's cgroup has cpu.idle set.
    CpuIdle,
    /// The team is started by `corralctl run`.
    Elastic,
    /// The same with three threads for each CPU.
    Large,
    /// That too, and libomp is preloaded in place of libgomp.
    LargeLibomp,
    /// Its cgroup is written to `borrow`. With no preload, its threads spin on each other.
    Spinning,
}

const STOCK: [Variant; 3] = [Variant::Stock, Variant::StockPassive, Variant::CpuIdle];
const OWN: [Variant; 4] = [
    Variant::Elastic,
    Variant::Large,
    Variant::LargeLibomp,
    Variant::Spinning,
];

pub type Options = crate::options::Options<Regions, Variant>;
type Trials = trials::Trials<Regions, Variant, Outcome>;

#[derive(Serialize)]
struct Outcome {
    regions_per_second: f64,
}

impl trials::Outcome for Outcome {}

pub fn run(options: &Options) -> Result<()> {
    system::ensure_stock()?;
    let cgroups @ Cgroups { rigid, borrower } = &Cgroups::new()?;
    borrower.write("../cgroup.subtree_control", "+cpu")?;
    inputs::enter_scratch_folder()?;

    let mut cases = options.schedule(|variant| OWN.contains(&variant));
    cases.retain(|(_, regions, variant)| {
        *regions != Regions::Alone || [Variant::Fitted, Variant::Elastic].contains(variant)
    });
    let mut trials = Trials::new(cases.len());
    let mut plugin = OnDemand::new(|| super::load(&options.settings, rigid, borrower));
    let measured = trials.run(&cases, |case @ (_, _, variant)| {
        let has_rule = variant == Variant::Spinning;
        plugin.run(OWN.contains(&variant), |_| {
            super::borrow_if(has_rule, borrower, || measure(options, case, cgroups))
        })
    });
    options.results.save_runs(NAME, &trials).and(measured)?;
    plugin.unload()?;
    let figures = figures(&trials);
    figures.print("Static loops (measured)")?;
    options.results.save_figures(NAME, &figures, &[])
}

fn measure(options: &Options, case: Case<Regions, Variant>, cgroups: &Cgroups) -> Result<Outcome> {
    let (repeat, regions, variant) = case;
    let (region_ms, busy_cpus) = match regions {
        Regions::Alone => (0.1, 0),
        Regions::Short => (1.0, 1),
        Regions::Long => (10.0, 1),
    };
    // Each repeat meets the tick in other phases.
    let region_ms = region_ms * [1.0, 0.93, 1.07][repeat % 3];
    let steps = (region_ms * STEPS_PER_MS).round() as u64 * options.speed;
    let window = window::arguments(WINDOW, options.is_lockstep())?;
    let loops = format!("bench-regions static {ITERATIONS} {steps} {window}");
    let loops = Program::new("team", loops);

    let mut team = Job::new(&loops, &cgroups.borrower);
    let mut lender = Job::new(&loops, &cgroups.rigid);
    lender.omp_threads = Some(1);
    super::set_idle(team.cgroup, variant == Variant::CpuIdle)?;
    match variant {
        Variant::Fitted => (lender.cpus, team.cpus) = (Some(0..1), Some(busy_cpus..CPUS)),
        Variant::Stock | Variant::Spinning => {}
        Variant::StockPassive | Variant::CpuIdle => team.environment = &[PASSIVE],
        Variant::Elastic | Variant::Large | Variant::LargeLibomp => {
            team.launcher = CORRALCTL_RUN;
            team.omp_threads = (variant != Variant::Elastic).then_some(LARGE_TEAM);
            if variant == Variant::LargeLibomp {
                team.environment = &[LIBOMP];
            }
        }
    }

    let lending = (busy_cpus > 0).then(|| lender.start("/dev/null"));
    let lending = lending.transpose()?;
    team.start("throughput")?.finish()?;
    lending.map(|lender| lender.finish()).transpose()?;
    let [regions_per_second] = window::numbers("throughput")?;
    Ok(Outcome { regions_per_second })
}

/// Each variant with the plugin over the fitted team, and over the best stock setting.
fn figures(trials: &Trials) -> Figures {
    let mut figures = Figures::default();
    for regions in [Regions::Alone, Regions::Short, Regions::Long] {
        for variant in OWN {
            for (baseline, rivals) in [
                ("fitted", &[Variant::Fitted][..]),
                ("best_stock", &STOCK),
                ("stock", &[Variant::Stock]),
            ] {
                let name = format!("teams_{}_{}_vs_{baseline}", regions.name(), variant.name());
                let ratio = trials.speed_ratio(&[regions], variant, rivals, |trial| {
                    trial.outcome.regions_per_second
                });
                figures.add(name, ratio);
            }
        }
    }
    figures
}
