// SPDX-License-Identifier: GPL-2.0

//! What beacons add to a job. Under `--icount`, time is instructions.

use super::kernels::{path, Input};
use super::{run_batch, timing::KERNELS, Variant};
use crate::{figures::Figures, results::ResultsFolder, stats::ratio_of, system};
use anyhow::Result;
use std::{env, fs, thread, time::Duration};

pub const NAME: &str = "beacon-overhead";
const PROGRAMS: &str = "/tmp/beacon";
const AFTER_BOOT: Duration = Duration::from_secs(20);
/// Those whose inputs are small enough for a guest.
const CHOSEN: [&str; 4] = ["gemm", "lu", "cholesky", "jacobi"];

/// Puts all that a job reads into the guest's memory. Otherwise the instructions of the guest's 9p
/// client would be counted, and more of them for the build that loads one more library.
fn prepare() -> Result<()> {
    fs::create_dir(PROGRAMS)?;
    for name in ["plain", "trained"] {
        fs::copy(path(name), format!("{PROGRAMS}/{name}"))?;
    }
    fs::copy("build/bin/libcorral.so", format!("{PROGRAMS}/libcorral.so"))?;
    // This goes before the run path of the build, which is in the checkout.
    let libraries = format!("{PROGRAMS}:/lib/x86_64-linux-gnu");
    env::set_var("LD_LIBRARY_PATH", libraries);
    run_job("trained", ("gemm", 32), Variant::Batch)?;
    thread::sleep(AFTER_BOOT);
    Ok(())
}

/// The milliseconds of a batch that has one job.
fn run_job(build: &str, (kernel, size): Input, variant: Variant) -> Result<f64> {
    let job = format!("exec {PROGRAMS}/{build} {kernel} {size}");
    Ok(run_batch(&job, variant, &[])? * 1e3)
}

pub fn run(results: &ResultsFolder) -> Result<()> {
    prepare()?;
    // A count repeats exactly, so each kernel runs once and the interval is over the kernels.
    let mut samples = Vec::new();
    for &input @ (kernel, _) in KERNELS.iter().filter(|(name, _)| CHOSEN.contains(name)) {
        system::ensure_stock()?;
        let bare = run_job("plain", input, Variant::Batch)?;
        let announced = run_job("trained", input, Variant::Beacon)?;
        println!("  {kernel:10}{bare:8.2} ms{announced:8.2} ms");
        system::rmmod(&["corral"])?;
        samples.push(announced / bare);
    }
    let mut figures = Figures::default();
    figures.add("beacon_overhead", ratio_of(samples));
    figures.print("Instructions with beacons and the plugin, over those without (measured)")?;
    results.save_figures(NAME, &figures, &[])
}
