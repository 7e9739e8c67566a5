// SPDX-License-Identifier: GPL-2.0

//! The benchmark of beacons.

mod kernels;
pub mod overhead;
pub mod profiles;
pub mod timing;

use crate::trials::{interleave, Outcome, Trials};
use crate::{figures::Figures, options::Choice, plugin::Plugin, system, testbed};
use anyhow::{ensure, Context, Result};
use clap::ValueEnum;
use profiles::{LARGE, PEAK_MBPS, SMALL, WAYS, WAY_KB};
use serde::Serialize;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{collections::BTreeMap, fs, thread};

pub type Options = crate::options::Options<Mix, Variant>;

const JOBS: usize = 96;
const LONG_JOBS: usize = 8 * JOBS;
/// One job in this many is large.
const LARGE_EVERY: usize = 4;
const WHOLE_MIXES: &[Mix] = &[Mix::Gemm, Mix::Jacobi, Mix::Floyd, Mix::Mixed, Mix::Light];
/// Those whose jobs do not fit into the cache together.
const OVERFLOWING_MIXES: &[Mix] = &[Mix::Gemm, Mix::Jacobi, Mix::Floyd, Mix::Mixed];
const QUICK_MIXES: &[Mix] = &[Mix::Jacobi];
/// Loading or removing a module leaves the kernel some work.
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mix {
    Gemm,
    Jacobi,
    Floyd,
    /// Large inputs of all kernels, the stream among them.
    Mixed,
    /// Small inputs only, which all fit together.
    Light,
    /// A longer batch of jacobi. It runs only if named.
    Long,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Variant {
    Batch,
    Beacon,
}

impl Mix {
    /// The same for both variants of a repeat.
    fn list(self, commands: &BTreeMap<String, String>, repeat: usize) -> Result<String> {
        let own = |index: usize| (&LARGE[index..=index], &SMALL[index..=index]);
        let (large, small) = match self {
            Self::Gemm => own(0),
            Self::Jacobi | Self::Long => own(1),
            Self::Floyd => own(2),
            Self::Mixed => (&LARGE[..], &SMALL[..]),
            Self::Light => (&SMALL[..], &SMALL[..]),
        };
        let line = |index: usize| {
            let is_large = index % LARGE_EVERY == 0;
            let from = if is_large { large } else { small };
            let name = profiles::name(from[index / LARGE_EVERY % from.len()]);
            commands.get(&name).cloned().context("a profile is missing")
        };
        let count = if self == Self::Long { LONG_JOBS } else { JOBS };
        let mut lines = (0..count).map(line).collect::<Result<Vec<_>>>()?;
        fastrand::Rng::with_seed(repeat as u64).shuffle(&mut lines);
        Ok(lines.join("\n"))
    }
}

#[derive(Serialize)]
struct BatchTime {
    seconds: f64,
}

impl Outcome for BatchTime {}

/// The seconds that `corralctl batch` takes for `list`.
fn run_batch(list: &str, variant: Variant, settings: &[(String, String)]) -> Result<f64> {
    fs::write("/tmp/list", list)?;
    let plugin = (variant == Variant::Beacon).then(|| load_plugin(settings));
    let plugin = plugin.transpose()?;
    let mut batch = Command::new("corralctl");
    batch.args(["batch", "--quiet", "/tmp/list"]);
    // Each shell looks at its working directory, which takes longer in the checkout.
    batch.current_dir("/").stdout(Stdio::null());
    thread::sleep(SETTLING);
    let start = Instant::now();
    system::output(&mut batch)?;
    let seconds = start.elapsed().as_secs_f64();
    if let Some(plugin) = plugin {
        plugin.ensure_running()?;
        let admitted: u64 = plugin.statistic("admitted")?;
        ensure!(admitted > 0, "no beacon has reached the plugin");
        for name in ["admitted_for_idle_cores", "admitted_overdue"] {
            if let count @ 1.. = plugin.statistic::<u64>(name)? {
                println!("    {name} {count}");
            }
        }
        // The testbed keeps corral.ko, which does nothing without a plugin.
        system::rmmod(&["corral_beacon"])?;
    }
    Ok(seconds)
}

fn load_plugin(settings: &[(String, String)]) -> Result<Plugin> {
    let plugin = Plugin::load("beacon")?;
    plugin.set("peak_mbps", PEAK_MBPS)?;
    let plugin = plugin.with_settings(settings)?;
    // The first attach has one-time costs.
    let mut nothing = Command::new("corralctl");
    nothing.args(["batch", "/dev/null"]).output()?;
    Ok(plugin)
}

pub fn run(options @ Options { results, .. }: &Options) -> Result<()> {
    system::ensure_stock()?;
    let parameters = format!("ways={WAYS} way_kb={WAY_KB} peak_mbps={PEAK_MBPS}");
    testbed::load(&parameters, "profiles", profiles::CURVES)?;
    let commands = serde_json::from_slice(&fs::read(profiles::COMMANDS)?)?;
    let mixes = options.workloads_or(WHOLE_MIXES, QUICK_MIXES);
    let cases = interleave(options.repeats(), &mixes, &options.variants());
    let mut trials = Trials::new(cases.len());
    let measured = trials.run(&cases, |(repeat, mix, variant)| {
        let seconds = run_batch(&mix.list(&commands, repeat)?, variant, &options.settings)?;
        Ok(BatchTime { seconds })
    });
    results.save_runs("beacon", &trials).and(measured)?;

    let gain = |mixes: &[Mix]| {
        trials.speed_ratio(mixes, Variant::Beacon, &[Variant::Batch], |trial| {
            1.0 / trial.outcome.seconds
        })
    };
    let mut figures = Figures::default();
    if OVERFLOWING_MIXES.iter().all(|mix| mixes.contains(mix)) {
        figures.add("throughput_vs_batch", gain(OVERFLOWING_MIXES));
    }
    for mix in mixes {
        figures.add(format!("{}_throughput_vs_batch", mix.name()), gain(&[mix]));
    }
    figures.print("Against one job on each core (modelled, with 95% intervals)")?;
    results.save_figures("beacon", &figures, &[timing::NAME, overhead::NAME])
}
