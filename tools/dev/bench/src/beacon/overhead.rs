// SPDX-License-Identifier: GPL-2.0

//! What beacons add to a job. Under `--icount`, time is instructions.

use super::{kernels::path, run_batch, timing::KERNELS, Part, Variant};
use crate::plugin::{self, Echo};
use anyhow::Result;
use corral_stats::Ratio;
use std::{env, fs, thread, time::Duration};

pub const FILE: &str = "beacon-overhead.json";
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
    env::set_var(
        "LD_LIBRARY_PATH",
        format!("{PROGRAMS}:/lib/x86_64-linux-gnu"),
    );
    run_batch(
        &format!("exec {PROGRAMS}/trained gemm 32"),
        Variant::Batch,
        &[],
    )?;
    thread::sleep(AFTER_BOOT);
    Ok(())
}

pub fn run(part: &Part) -> Result<()> {
    prepare()?;
    let ratio = |(kernel, size)| {
        plugin::ensure_absent()?;
        let bare = run_batch(
            &format!("exec {PROGRAMS}/plain {kernel} {size}"),
            Variant::Batch,
            &[],
        )?;
        let announced = run_batch(
            &format!("exec {PROGRAMS}/trained {kernel} {size}"),
            Variant::Beacon,
            &[],
        )?;
        println!(
            "  {kernel:10}{:8.2} ms{:8.2} ms",
            bare * 1e3,
            announced * 1e3
        );
        Echo::Off
            .run(&["rmmod", "corral"])
            .map(|()| announced / bare)
    };
    // A count repeats exactly, so each kernel runs once and the interval is over the kernels.
    let inputs = KERNELS
        .into_iter()
        .filter(|(kernel, _)| CHOSEN.contains(kernel));
    let samples = inputs.map(ratio).collect::<Result<Vec<_>>>()?;
    println!("Instructions with beacons and the plugin, over those without (measured)\n");
    part.report(FILE, vec![("beacon_overhead".into(), Ratio::of(&samples))])
}
