// SPDX-License-Identifier: GPL-2.0

//! Corral's benchmarks and demo. They load modules and make cgroups, so they
//! belong in a guest: `tools/dev/bench/run` and `tools/dev/demo/run` start them there.

mod aid;
mod asymmetry;
mod beacon;
mod contention;
mod demo;
mod elastic;
mod inputs;
mod job;
mod loads;
mod mix;
mod options;
mod outputs;
mod overhead;
mod plugin;
mod scaf;
mod steal;
mod trials;

use clap::Parser;
use corral_harness::{cgroup, schedule};
use std::process::ExitCode;

/// Corral's benchmarks and demo; run them through `make bench` and `make demo`.
#[derive(Parser)]
enum Command {
    /// Compares corral_elastic with what an operator can do without it.
    Elastic(elastic::Options),
    /// Measures the latency of a service beside a batch job, without and with corral_elastic.
    ElasticService(elastic::service::Options),
    /// Measures static loops beside a busy CPU, without and with corral_elastic.
    ElasticTeams(elastic::teams::Options),
    /// Compares AID and corral_hsp with the standard schedules and stock Linux.
    Aid(aid::Options),
    /// Compares corral_hsp's estimators with corral_aarr, on the testbed.
    Asymmetry(asymmetry::Options),
    /// Runs a service beside a compressor, without and with corral_elastic.
    Demo,
    /// Compares the plugins for caches and memory with stock Linux, on the testbed.
    Contention(contention::Options),
    /// Counts the instructions of their decisions, in a guest that was started with --icount.
    Decisions(contention::decisions::Options),
    /// Runs one mix on the testbed without and with corral_fair.
    DemoFairness,
    /// Compares the splits of corral_elastic with each other and with stock Linux.
    Scaf(scaf::Options),
    /// Counts the instructions that the preload adds, in a guest that was started with --icount.
    Preload(scaf::preload::Options),
    /// Compares ways to move cores between work-stealing jobs.
    Steal(steal::Options),
    /// Compares the work-stealing runtime with rayon. It needs no guest.
    StealNative(steal::native::Options),
    #[command(hide = true)]
    StealRole(steal::Role),
    /// Compares corral_beacon with one job on each core, on the testbed.
    Beacon(beacon::Options),
    /// Makes the profiles of its jobs. It needs no guest.
    BeaconProfiles,
    /// Trains the kernels' beacons and tests their times. It needs no guest.
    BeaconTiming(beacon::Part),
    /// Counts the instructions that beacons add, in a guest that was started with --icount.
    BeaconOverhead(beacon::Part),
    /// Runs one part of the benchmark of Corral's own cost.
    Overhead(overhead::Options),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Elastic(options) => elastic::run(&options),
        Command::ElasticService(options) => elastic::service::run(&options),
        Command::ElasticTeams(options) => elastic::teams::run(&options),
        Command::Aid(options) => aid::run(&options),
        Command::Asymmetry(options) => asymmetry::run(&options),
        Command::Demo => demo::lending::run(),
        Command::Contention(options) => contention::run(&options),
        Command::Decisions(options) => contention::decisions::run(&options),
        Command::DemoFairness => demo::fairness::run(),
        Command::Scaf(options) => scaf::run(&options),
        Command::Preload(options) => scaf::preload::run(&options),
        Command::Steal(options) => steal::run(&options),
        Command::StealNative(options) => steal::native::run(&options),
        Command::StealRole(role) => role.play(),
        Command::Beacon(options) => beacon::run(&options),
        Command::BeaconProfiles => beacon::profiles::make(),
        Command::BeaconTiming(part) => beacon::timing::run(&part),
        Command::BeaconOverhead(part) => beacon::overhead::run(&part),
        Command::Overhead(options) => overhead::run(&options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("corral-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}
