// SPDX-License-Identifier: GPL-2.0

//! What beacons add to a job. Under `--icount`, time is instructions.

use super::kernels::{path, Input};
use super::timing::{EMULATED_BUILD, KERNELS};
use super::{load_beacon, time_batch};
use crate::{figures::Figures, results::ResultsFolder, stats::ratio_of, system};
use anyhow::{ensure, Result};
use corral_stats::Ratio;
use std::{env, fs, thread, time::Duration};

pub const NAME: &str = "beacon-overhead";
const PROGRAMS: &str = "/tmp/beacon";
const AFTER_BOOT: Duration = Duration::from_secs(20);
/// Those whose inputs are small enough for a guest.
const CHOSEN: [&str; 4] = ["gemm", "lu", "cholesky", "jacobi"];
/// The same, as jobs of about 30 million instructions. Those are too brief for a beacon on the host,
/// so they have the model of a lockstep CPU.
const SMALL: [Input; 4] = [
    ("gemm", 190),
    ("lu", 220),
    ("cholesky", 280),
    ("jacobi", 225),
];
/// A batch has this many of them, so that its own start counts little.
const SMALL_JOBS: usize = 8;

/// Puts all that a job reads into the guest's memory. Otherwise the instructions of the guest's 9p
/// client would be counted, and more of them for the build that loads one more library.
fn prepare() -> Result<()> {
    fs::create_dir(PROGRAMS)?;
    for name in ["plain", "trained", EMULATED_BUILD] {
        fs::copy(path(name), format!("{PROGRAMS}/{name}"))?;
    }
    fs::copy("build/bin/libcorral.so", format!("{PROGRAMS}/libcorral.so"))?;
    // This goes before the run path of the build, which is in the checkout.
    let libraries = format!("{PROGRAMS}:/lib/x86_64-linux-gnu");
    env::set_var("LD_LIBRARY_PATH", libraries);
    run_jobs("trained", ("gemm", 32), 1)?;
    thread::sleep(AFTER_BOOT);
    Ok(())
}

/// The milliseconds for each job of a batch that has `count` equal ones.
fn run_jobs(build: &str, (kernel, size): Input, count: usize) -> Result<f64> {
    let job = format!("exec {PROGRAMS}/{build} {kernel} {size}\n");
    Ok(time_batch(&job.repeat(count))? * 1e3 / count as f64)
}

/// A count repeats exactly, so each input runs once and the interval is over the inputs.
fn overhead(
    build: &str,
    inputs: &[Input],
    count: usize,
    has_plugin: bool,
) -> Result<Option<Ratio>> {
    let mut samples = Vec::new();
    for &input @ (kernel, _) in inputs {
        system::ensure_stock()?;
        let bare = run_jobs("plain", input, count)?;
        system::modprobe("corral")?;
        let plugin = has_plugin.then(load_beacon).transpose()?;
        let announced = run_jobs(build, input, count)?;
        println!("  {kernel:10}{bare:8.2} ms{announced:8.2} ms");
        if let Some(plugin) = plugin {
            let admitted: usize = plugin.statistic("admitted")?;
            ensure!(admitted >= count, "no beacon has reached the plugin");
            system::rmmod(&["corral_beacon"])?;
        }
        system::rmmod(&["corral"])?;
        samples.push(announced / bare);
    }
    Ok(ratio_of(samples))
}

pub fn run(results: &ResultsFolder) -> Result<()> {
    prepare()?;
    let large = Vec::from_iter(
        KERNELS
            .into_iter()
            .filter(|(name, _)| CHOSEN.contains(name)),
    );
    let mut figures = Figures::default();
    figures.add("beacon_overhead", overhead("trained", &large, 1, true)?);
    let small = |has_plugin| overhead(EMULATED_BUILD, &SMALL, SMALL_JOBS, has_plugin);
    figures.add("small_job_beacon_overhead", small(true)?);
    figures.add("small_job_program_overhead", small(false)?);
    figures.print("Instructions with beacons, over those without (measured)")?;
    results.save_figures(NAME, &figures, &[])
}
