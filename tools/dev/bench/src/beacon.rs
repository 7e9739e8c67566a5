// SPDX-License-Identifier: GPL-2.0

//! The benchmark of beacons. This part runs batches on `cache16`, whose caches the emulator models.

mod batches;
pub mod dense;
mod figures;
mod kernels;
mod offline;
pub mod overhead;
pub mod timing;

use crate::options::LOCKSTEP_REPEATS;
use crate::trials::{interleave, Outcome, Trials};
use crate::{plugin::Plugin, results::ResultsFolder, system};
use anyhow::{ensure, Result};
use batches::{Batch, Job};
use clap::ValueEnum;
use dense::Timings;
use serde::{Deserialize, Serialize};
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{collections::BTreeMap, fs, thread};

const CPUS: usize = 16;
/// Loading or removing a module leaves the kernel some work.
const SETTLING: Duration = Duration::from_secs(1);
const STATISTICS: [&str; 5] = [
    "admitted_for_idle_cores",
    "suspended",
    "corrections",
    "mode_changes",
    "slowdown_percent",
];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: crate::options::Options<Batch, Variant>,
    /// The repeat that this guest runs, from 0. In a whole run each has a guest of its own.
    #[arg(long, required_unless_present = "quick", conflicts_with = "quick")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::from(0..LOCKSTEP_REPEATS as u64))]
    repeat: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Variant {
    /// One job on each core, without Corral.
    Batch,
    Beacon,
    /// The same without counters and cache allocation.
    Bare,
    /// The paper's scheduler with counters in place of beacons.
    Reactive,
}

#[derive(Deserialize, Serialize)]
struct BatchTime {
    seconds: f64,
    /// What it would take if every job ran as fast as alone, and no core idled.
    ideal_s: f64,
    #[serde(flatten)]
    statistics: BTreeMap<String, f64>,
}

impl Outcome for BatchTime {}

#[derive(Deserialize, Serialize)]
struct Runs {
    timings: Timings,
    trials: Trials<Batch, Variant, BatchTime>,
}

/// The seconds that `corralctl batch` takes for `list`.
fn time_batch(list: &str) -> Result<f64> {
    fs::write("/tmp/list", list)?;
    let mut batch = Command::new("corralctl");
    batch.args(["batch", "--quiet", "/tmp/list"]);
    // Each shell looks at its working directory, which takes longer in the checkout.
    batch.current_dir("/").stdout(Stdio::null());
    thread::sleep(SETTLING);
    let start = Instant::now();
    system::output(&mut batch)?;
    Ok(start.elapsed().as_secs_f64())
}

fn load_beacon() -> Result<Plugin> {
    let plugin = Plugin::load("beacon")?;
    // The first attach has one-time costs.
    let mut nothing = Command::new("corralctl");
    nothing.args(["batch", "/dev/null"]).output()?;
    Ok(plugin)
}

impl Variant {
    fn load(self) -> Result<Option<Plugin>> {
        system::ensure_stock_with_cpus(CPUS)?;
        match self {
            Self::Batch => return Ok(None),
            Self::Bare => system::modprobe("corral_testbed counters=0 cache_allocation=0")?,
            Self::Beacon | Self::Reactive => system::modprobe("corral_testbed")?,
        }
        if self != Self::Reactive {
            return load_beacon().map(Some);
        }
        let plugin = Plugin::load("test_reactive")?;
        system::write("attach", &process::id().to_string())?;
        Ok(Some(plugin))
    }

    fn run(self, jobs: &[Job], settings: &[(String, String)]) -> Result<BatchTime> {
        let has_beacons = matches!(self, Self::Beacon | Self::Bare);
        let plugin = self.load()?;
        let settings = if has_beacons { settings } else { &[] };
        let plugin = plugin.map(|plugin| plugin.with_settings(settings));
        let plugin = plugin.transpose()?;
        let lines = Vec::from_iter(jobs.iter().map(|job| job.command(has_beacons)));
        let seconds = time_batch(&lines.join("\n"))?;

        let mut statistics = BTreeMap::new();
        if let Some(plugin) = plugin {
            plugin.ensure_running()?;
            if has_beacons {
                let admitted: usize = plugin.statistic("admitted")?;
                let large = jobs.iter().filter(|job| job.is_large).count();
                ensure!(admitted >= large, "{admitted} beacons of {large} have come");
                for name in STATISTICS {
                    statistics.insert(name.into(), plugin.statistic(name)?);
                }
                let thread_ns = system::run_time_ns(plugin.thread()?)?;
                statistics.insert("plugin_s".into(), thread_ns as f64 / 1e9);
            }
            plugin.unload_with(&["corral_testbed"])?;
        }
        Ok(BatchTime {
            seconds,
            ideal_s: jobs.iter().map(|job| job.alone_s).sum::<f64>() / CPUS as f64,
            statistics,
        })
    }
}

fn name_of_runs(repeat: usize) -> String {
    format!("beacon-{repeat}")
}

pub fn run(
    &Arguments {
        ref options,
        repeat,
    }: &Arguments,
) -> Result<()> {
    let batches = options.workloads_or(Batch::value_variants(), &[Batch::Matmul, Batch::Jacobi]);
    // Emulating a batch takes long, so the lesser variants run only once.
    let variants = match repeat {
        Some(0) => options.variants(),
        _ => options.variants_or(&[Variant::Batch, Variant::Beacon]),
    };
    let mut cases = interleave(options.repeats(), &batches, &variants);
    cases.retain(|case| repeat.is_none_or(|repeat| repeat == case.0));

    let mut runs = Runs {
        timings: Timings::measure(
            batches.iter().flat_map(|batch| batch.kernels()),
            repeat == Some(1),
        )?,
        trials: Trials::new(cases.len()),
    };
    let measured = runs.trials.run(&cases, |(repeat, batch, variant)| {
        variant.run(&batch.jobs(&runs.timings, repeat), &options.settings)
    });
    match repeat.map(name_of_runs) {
        Some(name) => options.results.save_runs(&name, &runs).and(measured),
        None => measured.and_then(|()| figures::of(&runs).print(figures::TITLE)),
    }
}

/// Prints and saves the figures of the runs that the guests have saved.
pub fn conclude(results: &ResultsFolder) -> Result<()> {
    let mut all: Runs = results.read_runs(&name_of_runs(0))?;
    for repeat in 1..LOCKSTEP_REPEATS {
        let runs: Runs = results.read_runs(&name_of_runs(repeat))?;
        all.trials.append(runs.trials);
        all.timings.add_crowded(runs.timings);
    }
    let figures = figures::of(&all);
    figures.print(figures::TITLE)?;
    results.save_figures("beacon", &figures, &[timing::NAME, overhead::NAME])
}
