// SPDX-License-Identifier: GPL-2.0

//! Corral's benchmarks and demo. Most load modules and make cgroups, so they belong in a guest:
//! `tools/dev/bench/run` and `tools/dev/demo/run` start them there.
//!
//! A benchmark names its workloads and variants, which become its [`options`]. It runs each
//! combination as one of its [`trials`], derives [`figures`] from those, and saves both as its
//! [`results`]. `Documentation/results/methods.rst` gives the method of each.

// The benchmarks.
mod aid;
mod asymmetry;
mod beacon;
mod contention;
mod demo;
mod elastic;
mod overhead;
mod scaf;
mod simulated;
mod steal;

// What they share.
mod figures;
mod inputs;
mod job;
mod mix;
mod options;
mod plugin;
mod programs;
mod results;
mod stats;
mod system;
mod testbed;
mod trials;

use clap::Parser;
use results::ResultsFolder;
use std::process::ExitCode;

/// Corral's benchmarks and demo; run them through `make bench` and `make demo`.
#[derive(Parser)]
enum Command {
    /// Compares corral_elastic with what an operator can do without it.
    Elastic(elastic::Arguments),
    /// Measures the latency of a service beside a batch job, without and with corral_elastic.
    ElasticService(elastic::service::Arguments),
    /// Measures static loops beside a busy CPU, without and with corral_elastic.
    ElasticTeams(elastic::teams::Options),
    /// Compares AID and corral_hsp with the standard schedules and stock Linux.
    Aid(aid::Options),
    /// Compares corral_hsp's estimators with corral_aarr, on the testbed.
    Asymmetry(asymmetry::Options),
    /// Compares hsp with aarr on traces of speedup factors, by simulation. It needs no guest.
    AsymmetrySimulated(simulated::Options),
    /// Compares the policies for caches and memory on profiles, by simulation. It needs no guest.
    Cache(simulated::Options),
    /// Runs a service beside a compressor, without and with corral_elastic.
    Demo,
    /// Compares the plugins for caches and memory with stock Linux, on real programs on cache8.
    ContentionReal(contention::real::Arguments),
    /// Compares them on programs that follow profiles, on the testbed.
    Contention(contention::profiles::Options),
    /// Gathers the figures of those two and of the next. It needs no guest.
    ContentionFigures(ResultsFolder),
    /// Counts the instructions of their decisions, in a guest that was started with --icount.
    Decisions(ResultsFolder),
    /// Runs one mix on the testbed without and with corral_fair.
    DemoFairness,
    /// Compares the splits of corral_elastic with each other and with stock Linux.
    Scaf(scaf::Options),
    /// Counts the instructions that the preload adds, in a guest that was started with --icount.
    Preload(ResultsFolder),
    /// Compares ways to move cores between work-stealing jobs.
    Steal(steal::Options),
    /// Compares the work-stealing runtime with rayon. It needs no guest.
    StealNative(ResultsFolder),
    /// Tries the job server's limits on cache and bandwidth, on cache8.
    StealLimits(ResultsFolder),
    #[command(hide = true)]
    StealRole(steal::Role),
    /// Compares corral_beacon with one job on each core, on cache16.
    Beacon(beacon::Arguments),
    /// Takes one step of building and training the program of its jobs.
    BeaconProgram { step: beacon::dense::Step },
    /// Gathers the figures of all parts of that benchmark. It needs no guest.
    BeaconFigures(ResultsFolder),
    /// Trains the kernels' beacons and tests their times. It needs no guest.
    BeaconTiming(ResultsFolder),
    /// Runs one step of the same on emulated caches.
    BeaconEmulatedTiming(beacon::timing::Emulated),
    /// Counts the instructions that beacons add, in a guest that was started with --icount.
    BeaconOverhead(ResultsFolder),
    /// Runs one part of the benchmark of Corral's own cost.
    Overhead(overhead::Options),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Elastic(arguments) => elastic::run(&arguments),
        Command::ElasticService(arguments) => elastic::service::run(&arguments),
        Command::ElasticTeams(options) => elastic::teams::run(&options),
        Command::Aid(options) => aid::run(&options),
        Command::Asymmetry(options) => asymmetry::run(&options),
        Command::AsymmetrySimulated(options) => simulated::asymmetry::run(&options),
        Command::Cache(options) => simulated::cache::run(&options),
        Command::Demo => demo::lending::run(),
        Command::ContentionReal(arguments) => contention::real::run(&arguments),
        Command::Contention(options) => contention::profiles::run(&options),
        Command::ContentionFigures(results) => contention::conclude(&results),
        Command::Decisions(results) => contention::profiles::decisions::run(&results),
        Command::DemoFairness => demo::fairness::run(),
        Command::Scaf(options) => scaf::run(&options),
        Command::Preload(results) => scaf::preload::run(&results),
        Command::Steal(options) => steal::run(&options),
        Command::StealNative(results) => steal::native::run(&results),
        Command::StealLimits(results) => steal::limits::run(&results),
        Command::StealRole(role) => role.run(),
        Command::Beacon(arguments) => beacon::run(&arguments),
        Command::BeaconProgram { step } => step.run(),
        Command::BeaconFigures(results) => beacon::conclude(&results),
        Command::BeaconTiming(results) => beacon::timing::run(&results),
        Command::BeaconEmulatedTiming(arguments) => beacon::timing::run_emulated(&arguments),
        Command::BeaconOverhead(results) => beacon::overhead::run(&results),
        Command::Overhead(options) => overhead::run(&options),
    };
    if let Err(error) = result {
        eprintln!("corral-bench: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

#[test]
fn the_flags_of_each_subcommand_are_consistent() {
    <Command as clap::CommandFactory>::command().debug_assert();
}
