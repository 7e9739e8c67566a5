// SPDX-License-Identifier: GPL-2.0

//! The teams part of the elastic benchmark: how much of the idle CPUs do static loops use?

use super::variant::Cgroups;
use super::{window, CPUS};
use crate::inputs;
use crate::job::{Job, Program, PASSIVE};
use crate::options::name;
use crate::plugin::{self, Plugin};
use crate::schedule::save;
use anyhow::Result;
use corral_stats::{flat_object, geometric_mean, Ratio};
use serde_json::{json, Value};
use std::{path, time::Duration};

pub const FILE: &str = "elastic-teams.json";

/// Each team that is tried gets equal shares of these.
const ITERATIONS: u64 = 168;
/// With so many in each iteration, a region takes 1 ms on all CPUs of a lockstep guest.
const STEPS_PER_MS: f64 = 108.0;
const LARGE_TEAM: usize = 3 * CPUS;
const WINDOW: Duration = Duration::from_secs(1);
const LIBOMP: (&str, &str) = ("LD_PRELOAD", "libomp.so.5");

/// The length of a region on all CPUs.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Regions {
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
enum Variant {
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

type CommonOptions = crate::options::Options<Regions, Variant>;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    common: CommonOptions,
}

struct Trial {
    regions: Regions,
    variant: Variant,
    repeat: usize,
    regions_per_second: f64,
}

pub fn run(Options { common }: &Options) -> Result<()> {
    plugin::ensure_absent()?;
    let folder = common.results.as_ref().map(path::absolute).transpose()?;
    let cgroups = Cgroups::new()?;
    (cgroups.borrower).write("../cgroup.subtree_control", "+cpu")?;
    inputs::enter_scratch_folder()?;

    println!("\nStatic loops (measured)\n\nregions  variant        regions/s");
    let (mut trials, mut plugin) = (Vec::new(), None);
    for repeat in 0..common.repeats() {
        for (regions, variant) in common.schedule(repeat, |variant| OWN.contains(variant)) {
            if regions == Regions::Alone && ![Variant::Fitted, Variant::Elastic].contains(&variant)
            {
                continue;
            }
            let load = || super::load_plugin(&common.settings, &cgroups.rigid, &cgroups.borrower);
            plugin::keep_loaded_if(OWN.contains(&variant), &mut plugin, load)?;
            let measure = || measure(common, regions, variant, repeat, &cgroups);
            let has_rule = variant == Variant::Spinning;
            let regions_per_second = super::borrow_if(has_rule, &cgroups.borrower, measure)?;
            plugin.as_ref().map(Plugin::ensure_running).transpose()?;
            println!(
                "{:9}{:15}{regions_per_second:9.1}",
                name(regions),
                name(variant)
            );
            trials.push(Trial {
                regions,
                variant,
                repeat,
                regions_per_second,
            });
        }
    }
    plugin.map_or(Ok(()), Plugin::unload)?;

    println!();
    let figures = figures(&trials);
    for (name, ratio) in &figures {
        println!("{name:50}{ratio}");
    }
    if let Some(folder) = &folder {
        let runs = trials.iter().map(raw_run).collect();
        save(folder, "elastic-teams-runs.json", &runs)?;
        save(folder, FILE, &flat_object(figures).into())?;
    }
    Ok(())
}

/// The regions that the team runs in a second.
fn measure(
    options: &CommonOptions,
    regions: Regions,
    variant: Variant,
    repeat: usize,
    cgroups: &Cgroups,
) -> Result<f64> {
    let (region_ms, busy_cpus) = match regions {
        Regions::Alone => (0.1, 0),
        Regions::Short => (1.0, 1),
        Regions::Long => (10.0, 1),
    };
    // Each repeat meets the tick in other phases.
    let region_ms = region_ms * [1.0, 0.93, 1.07][repeat % 3];
    let steps = (region_ms * STEPS_PER_MS).round() as u64 * options.speed();
    let window = window::arguments(WINDOW, options.is_lockstep())?;
    let loops = format!("bench-regions static {ITERATIONS} {steps} {window}");
    let loops = Program::new("team", &loops);

    let mut team = Job::new(&loops, &cgroups.borrower);
    let mut lender = Job::new(&loops, &cgroups.rigid);
    lender.omp_threads = Some(1);
    let is_idle = variant == Variant::CpuIdle;
    (cgroups.borrower).write("cpu.idle", &u8::from(is_idle).to_string())?;
    match variant {
        Variant::Fitted => (lender.cpus, team.cpus) = (Some(0..1), Some(busy_cpus..CPUS)),
        Variant::Stock | Variant::Spinning => {}
        Variant::StockPassive | Variant::CpuIdle => team.environment = &[PASSIVE],
        Variant::Elastic | Variant::Large | Variant::LargeLibomp => {
            team.launcher = &["corralctl", "run", "--"];
            team.omp_threads = (variant != Variant::Elastic).then_some(LARGE_TEAM);
            if variant == Variant::LargeLibomp {
                team.environment = &[LIBOMP];
            }
        }
    }

    let lending = (busy_cpus > 0).then(|| lender.start("/dev/null".as_ref()));
    let lending = lending.transpose()?;
    team.start("throughput".as_ref())?.finish()?;
    lending.map(|lender| lender.finish()).transpose()?;
    let [regions_per_second] = window::numbers("throughput")?;
    Ok(regions_per_second)
}

/// Each variant with the plugin over the fitted team, and over the best stock setting.
fn figures(trials: &[Trial]) -> Vec<(String, Ratio)> {
    let mut figures = Vec::new();
    for regions in [Regions::Alone, Regions::Short, Regions::Long] {
        let speeds = |variant| {
            let own = (trials.iter())
                .filter(|trial| (trial.regions, trial.variant) == (regions, variant));
            Vec::from_iter(own.map(|trial| trial.regions_per_second))
        };
        let stock = STOCK
            .map(speeds)
            .into_iter()
            .filter(|runs| !runs.is_empty());
        let best = stock.max_by(|one, other| geometric_mean(one).total_cmp(&geometric_mean(other)));
        let baselines = [
            ("fitted", speeds(Variant::Fitted)),
            ("best_stock", best.unwrap_or_default()),
            ("stock", speeds(Variant::Stock)),
        ];
        for variant in OWN {
            for (baseline, base) in &baselines {
                let ratios = speeds(variant).into_iter().zip(base);
                let ratios = Vec::from_iter(ratios.map(|(own, base)| own / base));
                let figure = format!("teams_{}_{}_vs_{baseline}", name(regions), name(variant));
                figures.extend((!ratios.is_empty()).then(|| (figure, Ratio::of(&ratios))));
            }
        }
    }
    figures
}

fn raw_run(trial: &Trial) -> Value {
    json!({
        "regions": name(trial.regions),
        "variant": name(trial.variant),
        "repeat": trial.repeat,
        "regions_per_second": trial.regions_per_second,
    })
}
