// SPDX-License-Identifier: GPL-2.0

//! The jobs of the modelled machine. How each fares with part of the cache comes from cachegrind,
//! and what it announces from its beacon.

use super::kernels::{self, path, Input};
use crate::{system, testbed::Load};
use anyhow::{ensure, Context, Result};
use std::hash::{DefaultHasher, Hasher};
use std::{collections::BTreeMap, fs, path::Path, process::Command};

pub const WAYS: u32 = 8;
pub const WAY_KB: u32 = 512;
pub const PEAK_MBPS: u32 = 40_000;
/// The testbed's clock.
const MHZ: f64 = 2000.0;
/// Two instructions a cycle, and five misses of 100 ns in flight.
const INSTRUCTION_CYCLES: f64 = 0.5;
const MISS_CYCLES: f64 = 40.0;
/// A job repeats its kernel for this long, if it has the cache to itself.
const JOB_SECONDS: f64 = 2.0;

pub const CURVES: &str = "build/bench/beacon/profiles.csv";
/// Has the command of each job, by the name of its profile.
pub const COMMANDS: &str = "build/bench/beacon/jobs.json";
pub const LARGE: [Input; 4] = [
    ("gemm", 240),
    ("jacobi", 280),
    ("floyd", 380),
    ("triad", 1500),
];
pub const SMALL: [Input; 3] = [("gemm", 80), ("jacobi", 90), ("floyd", 120)];

pub fn name((kernel, size): Input) -> String {
    format!("{kernel}{size}")
}

/// Cachegrind's report on one run of the plain build.
///
/// The report depends only on the program and the command line, so it is kept under their hash.
fn cachegrind((kernel, size): Input, ways: u32) -> Result<String> {
    let unfinished = path("cachegrind");
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=cachegrind", "--cache-sim=yes"]);
    valgrind.args(["--I1=32768,8,64", "--D1=32768,8,64"]);
    valgrind.arg(format!("--LL={},{ways},64", ways * WAY_KB * 1024));
    valgrind.arg(format!("--cachegrind-out-file={unfinished}"));
    valgrind.args([&path("plain"), kernel, &size.to_string()]);

    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(path("plain"))?);
    hasher.write(format!("{valgrind:?}").as_bytes());
    let report = format!("{unfinished}-{:016x}", hasher.finish());
    if !Path::new(&report).exists() {
        system::output(&mut valgrind)?;
        fs::rename(unfinished, &report)?;
    }
    Ok(fs::read_to_string(report)?)
}

/// The kernel's instructions and its misses in the last cache.
fn simulate(input @ (kernel, _): Input, ways: u32) -> Result<(f64, f64)> {
    let (mut is_inside, mut instructions, mut misses) = (false, 0.0, 0.0);
    for line in cachegrind(input, ways)?.lines() {
        let counts: Result<Vec<f64>, _> = line.split(' ').map(str::parse).collect();
        if let Some(function) = line.strip_prefix("fn=") {
            is_inside = function == kernel;
        } else if let (true, Ok(&[_, all, _, _, _, _, reads, _, _, writes])) =
            (is_inside, counts.as_deref())
        {
            (instructions, misses) = (instructions + all, misses + reads + writes);
        }
    }
    ensure!(instructions > 0.0, "cachegrind has not seen {kernel}");
    Ok((instructions, misses))
}

/// Writes the profiles and the jobs that the guest reads.
pub fn make() -> Result<()> {
    kernels::build_untrained()?;
    println!("simulating the jobs' caches");
    let mut curves = String::from("BENCH,NR_WAYS,ipc,llcmpki,llcmpkc,bandwidth_mbps\n");
    let mut commands = BTreeMap::new();
    for input in LARGE.into_iter().chain(SMALL) {
        let name = name(input);
        let (mut ipc, mut instructions) = (0.0, 0.0);
        for ways in 1..=WAYS {
            let misses;
            (instructions, misses) = simulate(input, ways)?;
            let cycles = instructions * INSTRUCTION_CYCLES + misses * MISS_CYCLES;
            ipc = instructions / cycles;
            let (mpki, per_cycle) = (1e3 * misses / instructions, misses / cycles);
            let (mpkc, mbps) = (1e3 * per_cycle, per_cycle * 64.0 * MHZ);
            curves += &format!("{name},{ways},{ipc:.6},{mpki:.6},{mpkc:.6},{mbps:.6}\n");
        }
        let logged = kernels::run("training", input, 1)?.pop();
        let logged = logged.context("a kernel has no beacon")?;
        let total = JOB_SECONDS * MHZ * 1e6 * ipc;
        // A stream goes on to new data, where the others come back to theirs.
        let is_stream = logged.class == "stream";
        let passes = if is_stream { total / instructions } else { 1.0 };
        let bytes = logged.footprint_bytes as f64 * passes;
        let beacon = format!("{},{bytes:.0},{:.0}", logged.class, JOB_SECONDS * 1e3);
        let command = Load(&name, total as u64).command(&format!("--beacon {beacon}"));
        commands.insert(name, format!("exec {command}"));
    }
    fs::write(CURVES, curves)?;
    Ok(fs::write(COMMANDS, serde_json::to_string(&commands)?)?)
}
