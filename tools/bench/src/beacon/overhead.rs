// SPDX-License-Identifier: GPL-2.0

//! What beacons add to a job. Under `--icount`, time is instructions.

use super::{kernels::path, run_batch, timing::KERNELS, Part, Variant};
use crate::plugin::{self, Echo};
use crate::stats::{geometric_mean, Ratio};
use anyhow::Result;
use std::{env, fs, thread, time::Duration};

pub const FILE: &str = "beacon-overhead.json";
const REPEATS: usize = 5;
const AFTER_BOOT: Duration = Duration::from_secs(20);
/// Those whose inputs are small enough for a guest.
const CHOSEN: [&str; 4] = ["gemm", "lu", "cholesky", "jacobi"];

pub fn run(part: &Part) -> Result<()> {
    for name in ["plain", "trained"] {
        fs::copy(path(name), format!("/usr/bin/{name}"))?;
    }
    // Or the loader would follow the build's run path, and round trips to the host would be timed.
    env::set_var("LD_LIBRARY_PATH", "/usr/lib:/lib/x86_64-linux-gnu");
    thread::sleep(AFTER_BOOT);
    let ratio = |(kernel, size)| {
        plugin::ensure_absent()?;
        let bare = run_batch(&format!("exec plain {kernel} {size}"), Variant::Batch, &[])?;
        let announced = run_batch(
            &format!("exec trained {kernel} {size}"),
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
    let inputs = || KERNELS.into_iter().filter(|it| CHOSEN.contains(&it.0));
    let repeat = |_| {
        Ok(geometric_mean(
            &inputs().map(ratio).collect::<Result<Vec<_>>>()?,
        ))
    };
    let samples = (0..REPEATS).map(repeat).collect::<Result<Vec<_>>>()?;
    println!("Instructions with beacons and the plugin, over those without (measured)\n");
    part.report(FILE, vec![("beacon_overhead".into(), Ratio::of(&samples))])
}
