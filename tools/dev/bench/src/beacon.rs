// SPDX-License-Identifier: GPL-2.0

//! The benchmark of beacons. `Documentation/results/methods.rst` gives the method.

mod kernels;
pub mod overhead;
pub mod profiles;
pub mod timing;

pub type Options = crate::options::Options<Mix, Variant>;

use crate::plugin::{self, Echo, Plugin};
use crate::schedule::{load_figures, save, schedule};
use anyhow::{ensure, Context, Result};
use clap::ValueEnum;
use corral_stats::{flat_object, geometric_mean, Ratio};
use profiles::{Job, LARGE, PEAK_MBPS, SMALL, WAYS, WAY_KB};
use serde_json::json;
use std::{
    collections::BTreeMap,
    fs,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

const JOBS: usize = 96;
const LONG_JOBS: usize = 8 * JOBS;
/// One job in this many is large.
const LARGE_EVERY: usize = 4;
const WHOLE_MIXES: &[Mix] = &[Mix::Gemm, Mix::Jacobi, Mix::Floyd, Mix::Mixed, Mix::Light];
const QUICK_MIXES: &[Mix] = &[Mix::Jacobi];
/// Loading or removing a module leaves the kernel some work.
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Variant {
    Batch,
    Beacon,
}

impl Mix {
    /// The same for both variants of a repeat.
    fn list(self, jobs: &BTreeMap<String, Job>, repeat: usize) -> Result<String> {
        let own = |index: usize| (&LARGE[index..=index], &SMALL[index..=index]);
        let (large, small) = match self {
            Self::Gemm => own(0),
            Self::Jacobi | Self::Long => own(1),
            Self::Floyd => own(2),
            Self::Mixed => (&LARGE[..], &SMALL[..]),
            Self::Light => (&SMALL[..], &SMALL[..]),
        };
        let line = |index: usize| {
            let from = if index % LARGE_EVERY == 0 {
                large
            } else {
                small
            };
            let name = profiles::name(from[index / LARGE_EVERY % from.len()]);
            Ok(jobs
                .get(&name)
                .context("a profile is missing")?
                .command(&name))
        };
        let count = if self == Self::Long { LONG_JOBS } else { JOBS };
        let mut lines = (0..count).map(line).collect::<Result<Vec<_>>>()?;
        fastrand::Rng::with_seed(repeat as u64).shuffle(&mut lines);
        Ok(lines.join("\n"))
    }
}

/// The seconds that `corralctl batch` takes for `list`.
fn run_batch(list: &str, variant: Variant, settings: &[(String, String)]) -> Result<f64> {
    fs::write("/tmp/list", list)?;
    let plugin = (variant == Variant::Beacon)
        .then(|| Plugin::load("beacon", Echo::Off))
        .transpose()?;
    if let Some(plugin) = &plugin {
        plugin.set("peak_mbps", &PEAK_MBPS.to_string())?;
        for (parameter, value) in settings {
            plugin.set(parameter, value)?;
        }
        // The first attach has one-time costs.
        Command::new("corralctl")
            .args(["batch", "/dev/null"])
            .output()?;
    }
    thread::sleep(SETTLING);
    let start = Instant::now();
    let output = Command::new("corralctl")
        .args(["batch", "--quiet", "/tmp/list"])
        // Each shell looks at its working directory, which takes longer in the checkout.
        .current_dir("/")
        .stdout(Stdio::null())
        .output()?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    if let Some(plugin) = plugin {
        plugin.ensure_running()?;
        ensure!(
            plugin.statistic("admitted")? != "0",
            "no beacon has reached the plugin"
        );
        for name in ["admitted_for_idle_cores", "admitted_overdue"] {
            match plugin.statistic(name)? {
                count if count == "0" => {}
                count => println!("    {name} {count}"),
            }
        }
        // The testbed keeps corral.ko, which does nothing without a plugin.
        Echo::Off.run(&["rmmod", "corral_beacon"])?;
    }
    Ok(seconds)
}

pub fn run(options: &Options) -> Result<()> {
    plugin::ensure_absent()?;
    let machine = [
        format!("ways={WAYS}"),
        format!("way_kb={WAY_KB}"),
        format!("peak_mbps={PEAK_MBPS}"),
    ];
    Echo::Off.run(&[
        "modprobe",
        "corral_testbed",
        &machine[0],
        &machine[1],
        &machine[2],
    ])?;
    Echo::Off.run(&["corral-testbed", "profiles", profiles::CURVES])?;
    let (jobs, mut mixes) = (profiles::load()?, options.workloads());
    let by_default = if options.is_quick() {
        QUICK_MIXES
    } else {
        WHOLE_MIXES
    };
    mixes.retain(|mix| options.names(*mix) || by_default.contains(mix));
    let (mut seconds, mut runs) = (BTreeMap::new(), Vec::new());
    for (repeat, mix, variant) in schedule(options.repeats(), mixes.len(), &options.variants()) {
        let mix = mixes[mix];
        let took = run_batch(&mix.list(&jobs, repeat)?, variant, &options.settings)?;
        let name = format!("{mix:?} {variant:?}").to_lowercase();
        println!("  {name:16}{took:7.2} s");
        runs.push(json!({"run": name, "repeat": repeat, "seconds": took}));
        seconds.insert((mix, variant, repeat), took);
    }

    let gain = |mixes: &[Mix]| {
        let of = |mix, repeat| {
            Some(
                seconds.get(&(mix, Variant::Batch, repeat))?
                    / seconds.get(&(mix, Variant::Beacon, repeat))?,
            )
        };
        let mean = |repeat| {
            Some(geometric_mean(
                &mixes
                    .iter()
                    .map(|&it| of(it, repeat))
                    .collect::<Option<Vec<_>>>()?,
            ))
        };
        Some(Ratio::of(
            &(0..options.repeats())
                .map(mean)
                .collect::<Option<Vec<_>>>()?,
        ))
    };
    let all = Mix::value_variants();
    let overflowing = [Mix::Gemm, Mix::Jacobi, Mix::Floyd, Mix::Mixed];
    let mut figures =
        Vec::from_iter(gain(&overflowing).map(|it| ("throughput_vs_batch".to_string(), it)));
    figures.extend(all.iter().filter_map(|&mix| {
        Some((
            format!("{mix:?}_throughput_vs_batch").to_lowercase(),
            gain(&[mix])?,
        ))
    }));
    println!("\nAgainst one job on each core (modelled, with 95% intervals)\n");
    figures
        .iter()
        .for_each(|(name, ratio)| println!("{name:32}{ratio}"));
    if let Some(folder) = &options.results {
        save(folder, "beacon-runs.json", &runs.into())?;
        let mut figures = flat_object(figures);
        figures.extend(load_figures(folder, timing::FILE)?);
        figures.extend(load_figures(folder, overhead::FILE)?);
        save(folder, "beacon.json", &figures.into())?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Part {
    /// Write the figures into this folder.
    #[arg(long, value_name = "FOLDER")]
    results: Option<std::path::PathBuf>,
}

impl Part {
    fn report(&self, file: &str, figures: Vec<(String, Ratio)>) -> Result<()> {
        figures
            .iter()
            .for_each(|(name, ratio)| println!("{name:32}{ratio}"));
        (self.results.as_ref()).map_or(Ok(()), |it| save(it, file, &flat_object(figures).into()))
    }
}
