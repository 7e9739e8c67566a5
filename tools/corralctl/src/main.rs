// SPDX-License-Identifier: GPL-2.0

//! `corralctl`. `Documentation/corralctl.rst` is its manual.

#![forbid(unsafe_code)]

mod compare;
mod destination;
mod failure;
mod instrument;
mod metrics;
mod preload;
mod profile;
mod record;
mod run;
mod sim;
mod status;
mod top;
mod train;

use clap::Parser;
use corral_control::sysfs;
use corral_sim::{replay, Catalog};
use std::process::ExitCode;

/// Runs programs under Corral and shows what they were given.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Attach a command and let its OpenMP loops follow the cores it is given
    Run(run::Arguments),
    /// Show the plugin, the core groups and what each application was given
    Status(status::Arguments),
    /// Watch cores, cache ways and applications live
    Top(top::Arguments),
    /// Print Corral's state as Prometheus text
    Metrics(metrics::Arguments),
    /// Run a workload under stock Linux and under plugins, and report which is better
    Compare(compare::Arguments),
    /// Predict how a policy shares cache and memory, or big and small cores
    Sim(sim::Arguments),
    /// Measure a command with each number of cache ways, for `sim`
    Profile(profile::Arguments),
    /// Fit hsp's speedup model to programs, by running them on big and small cores
    Train(train::Arguments),
    /// Save what the active plugins see and plan, for `replay`
    Record(record::Arguments),
    /// Feed a recording to a policy, and show how its plans differ from the recorded ones
    Replay(replay::Arguments),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(arguments) => run::run(&arguments).map(|never| match never {}),
        Command::Status(arguments) => status::show(&arguments),
        Command::Top(arguments) => top::run(&arguments),
        Command::Metrics(arguments) => metrics::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Sim(arguments) => sim::run(&arguments),
        Command::Profile(arguments) => profile::profile(&arguments),
        Command::Train(arguments) => train::train(&arguments),
        Command::Record(arguments) => {
            return record::record(&arguments).unwrap_or_else(|failure| failure.report())
        }
        Command::Replay(arguments) => {
            return arguments.run(&Catalog::replayable(), |message| failure::warn(message))
        }
    };
    result.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}
