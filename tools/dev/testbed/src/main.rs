// SPDX-License-Identifier: GPL-2.0

//! The user's side of `corral_testbed.ko`; see `Documentation/develop/testbed.rst`.

mod counter;
mod dump;
mod load;
mod processor;
mod sysfs;
mod traces;

use anyhow::{Context, Result};
use clap::Parser;
use corral_io::{escape::printable_path, print};
use corral_sim::profiles;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};

/// Loads profiles and traces into corral_testbed.ko, and runs programs that follow them.
#[derive(Parser)]
#[command(name = "corral-testbed", version)]
enum Command {
    /// Loads the module as the processor of a CPUID dump, and prints the module's parameters.
    Processor(processor::Options),
    /// Gives the module every profile of a file in PBBCache's format.
    Profiles { file: PathBuf },
    /// Gives the module every trace of a file of speedup factors.
    Traces(traces::Options),
    /// Retires instructions as a profile or trace says, and prints the seconds that each run takes.
    Run(load::Options),
    /// Runs a command whose threads and children all follow a profile or trace.
    Exec {
        /// A profile or trace, or several as NAME:INSTRUCTIONS, which follow each other in a cycle.
        #[arg(required = true)]
        phases: Vec<String>,
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
}

fn define_profiles(file: &Path) -> Result<()> {
    let profiles = profiles::read(file)?;
    for (name, profile) in profiles.iter() {
        sysfs::define(name, profile)
            .with_context(|| format!("{}: cannot load {name:?}", printable_path(file)))?;
    }
    let (count, ways) = (profiles.iter().len(), profiles.ways());
    print(format!("loaded {count} profiles of {ways} ways"))
}

fn exec(phases: &[String], command: &[String]) -> Result<()> {
    sysfs::bind(phases)?;
    let error = process::Command::new(&command[0])
        .args(&command[1..])
        .exec();
    Err(error).with_context(|| format!("cannot run {:?}", command[0]))
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Processor(options) => processor::load(&options),
        Command::Profiles { file } => define_profiles(&file),
        Command::Traces(options) => traces::define(&options),
        Command::Run(options) => load::run(&options),
        Command::Exec { phases, command } => exec(&phases, &command),
    };
    result.map_or_else(|error| report(&error), |()| ExitCode::SUCCESS)
}

fn report(error: &anyhow::Error) -> ExitCode {
    eprintln!("corral-testbed: {error:#}");
    ExitCode::FAILURE
}
