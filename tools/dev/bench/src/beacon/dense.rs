// SPDX-License-Identifier: GPL-2.0

//! The program that the batches run: its builds, the training of its forecasts, and its times
//! without Corral.

use super::{batches::Batch, kernels::path, CPUS};
use crate::system;
use anyhow::{Context, Result};
use corral_stats::mean;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, env, fs, process::Command, thread, time::Instant};

/// The shared cache of `cache16`, and that of each core.
const CACHE_BYTES: u32 = 2816 << 10;
const PRIVATE_BYTES: u32 = 32 << 10;
pub const LARGE_BYTES: u32 = CACHE_BYTES / 4;
pub const SMALL_BYTES: u32 = PRIVATE_BYTES / 2;
/// The inputs of training, in percent of a large one.
const TRAINED: [u32; 3] = [25, 50, 75];
/// How many large jobs are timed side by side.
const CROWDS: [usize; 6] = [4, 6, 8, 10, 12, CPUS];
/// How often a small job repeats its kernel while it is timed.
const SMALL_TIMES: u32 = 50;

const SOURCE: &str = "tools/dev/bench/kernels/dense.c";
const MODEL: &str = "dense.model";
/// In the guest's memory, since a wait for the checkout would be the host's.
const PROGRAMS: &str = "/tmp/dense";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Step {
    /// Builds the program without beacons, and for training.
    Build,
    /// Makes the model, on `cache16`.
    Train,
    /// Builds the program with that.
    Rebuild,
}

fn build(name: &str, compiler: &[&str]) -> Result<()> {
    super::kernels::build_from(SOURCE, &format!("dense-{name}"), compiler)
}

fn program(build: &str) -> String {
    format!("{PROGRAMS}/{build}")
}

fn install(builds: &[&str]) -> Result<()> {
    fs::create_dir(PROGRAMS)?;
    for build in builds {
        fs::copy(path(&format!("dense-{build}")), program(build))?;
    }
    fs::copy("build/bin/libcorral.so", program("libcorral.so"))?;
    // This goes before the run path of the builds, which is in the checkout.
    env::set_var(
        "LD_LIBRARY_PATH",
        format!("{PROGRAMS}:/lib/x86_64-linux-gnu"),
    );
    Ok(())
}

/// A line of a batch.
pub fn command(build: &str, kernel: &str, bytes: u32, times: u32) -> String {
    format!("exec {} {kernel} {bytes} {times}", program(build))
}

/// Returns its seconds, with those of the shell that a batch starts.
fn run_job(build: &str, kernel: &str, bytes: u32, times: u32) -> Result<f64> {
    let mut job = Command::new("/bin/sh");
    job.args(["-c", &command(build, kernel, bytes, times)]);
    job.current_dir("/");
    let start = Instant::now();
    system::output(&mut job)?;
    Ok(start.elapsed().as_secs_f64())
}

impl Step {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Build => {
                build("plain", &["clang-19"])?;
                build("training", &["corral-cc", "--corral-train"])
            }
            Self::Train => train(),
            Self::Rebuild => {
                let model = format!("--corral-model={}", path(MODEL));
                build("trained", &["corral-cc", &model])
            }
        }
    }
}

fn train() -> Result<()> {
    install(&["training"])?;
    let log = program("log");
    env::set_var("CORRAL_BEACON_LOG", &log);
    for kernel in Batch::Mixed.kernels() {
        for percent in TRAINED {
            run_job("training", &kernel, LARGE_BYTES * percent / 100, 1)?;
        }
    }
    system::output(Command::new("corralctl").args(["fit", &log, "--output", &path(MODEL)]))
        .map(drop)
}

/// The times of one kernel's plain build.
#[derive(Deserialize, Serialize)]
pub struct Timing {
    pub large_s: f64,
    /// Of a small job: what it takes in any case, and for each run of its kernel.
    start_s: f64,
    small_s: f64,
    /// For numbers of large jobs that run side by side, their time over that of one alone.
    pub slowdowns: BTreeMap<usize, f64>,
}

impl Timing {
    fn measure(kernel: &str, crowds: &[usize]) -> Result<Self> {
        let large = || run_job("plain", kernel, LARGE_BYTES, 1);
        let small = |times| run_job("plain", kernel, SMALL_BYTES, times);
        // The first job also fills the caches with the program.
        let (_, start_s, large_s) = (small(0)?, small(0)?, large()?);
        let slowdown = |&count: &usize| {
            let times = thread::scope(|scope| {
                let jobs = Vec::from_iter((0..count).map(|_| scope.spawn(large)));
                let times = jobs
                    .into_iter()
                    .map(|job| job.join().ok().context("a thread has panicked")?);
                times.collect::<Result<Vec<_>>>()
            });
            Ok((count, mean(&times?) / large_s))
        };
        Ok(Self {
            large_s,
            start_s,
            small_s: (small(SMALL_TIMES)? - start_s) / f64::from(SMALL_TIMES),
            slowdowns: crowds.iter().map(slowdown).collect::<Result<_>>()?,
        })
    }

    /// How often a small job repeats its kernel to last for `seconds`.
    pub fn small_times(&self, seconds: f64) -> u32 {
        ((seconds - self.start_s) / self.small_s).round().max(1.0) as u32
    }
}

#[derive(Deserialize, Serialize)]
pub struct Timings(BTreeMap<String, Timing>);

impl Timings {
    /// Installs the programs in the guest first. Slowdowns are measured only `with_crowds`.
    pub fn measure(kernels: impl Iterator<Item = String>, with_crowds: bool) -> Result<Self> {
        install(&["plain", "trained"])?;
        let (crowds, mut timings) = (if with_crowds { &CROWDS[..] } else { &[] }, BTreeMap::new());
        for kernel in kernels {
            if !timings.contains_key(&kernel) {
                timings.insert(kernel.clone(), Timing::measure(&kernel, crowds)?);
            }
        }
        Ok(Self(timings))
    }

    pub fn of(&self, kernel: &str) -> &Timing {
        &self.0[kernel]
    }

    /// Takes over those of `other` that have slowdowns.
    pub fn add_crowded(&mut self, mut other: Self) {
        other.0.retain(|_, timing| !timing.slowdowns.is_empty());
        self.0.extend(other.0);
    }
}
