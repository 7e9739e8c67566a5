// SPDX-License-Identifier: GPL-2.0

//! `corralctl`. `Documentation/reference/corralctl.rst` is its manual.

#![forbid(unsafe_code)]

mod attach;
mod batch;
mod command_list;
mod compare;
mod config;
mod destination;
mod doctor;
mod examples;
mod failure;
mod fit;
mod format;
mod generate;
mod instrument;
mod metrics;
mod preload;
mod profile;
mod record;
mod rule_target;
mod run;
mod sim;
mod snapshot;
mod status;
mod switch;
mod top;
mod train;

use clap::{CommandFactory, Parser};
use corral_control::sysfs;
use corral_sim::{replay, Catalog};
use failure::Failure;
use std::process::ExitCode;

#[derive(Parser)]
#[command(version, about = ABOUT, after_help = examples::OVERVIEW)]
enum Invocation {
    #[command(flatten)]
    Public(Box<Command>),
    /// Write the man pages and the shells' completions
    #[command(hide = true)]
    Generate(generate::Arguments),
}

const ABOUT: &str = "Chooses how Corral shares this machine, and shows what each program is given";

// The commands that users see. `generate` is not among them, or completions would offer it.
#[derive(Parser)]
#[command(version, about = ABOUT, after_help = examples::OVERVIEW)]
enum Command {
    /// Say what this machine supports, which plugin suits it, and how to get what is missing
    ///
    /// It changes nothing, and needs neither root nor the module. The exit status is 1 if
    /// something keeps Corral from working, or a self-test fails.
    #[command(after_help = examples::DOCTOR)]
    Doctor(doctor::Arguments),
    /// Load a plugin, set its parameters and make it active
    ///
    /// It replaces the plugins that own the same resource, placement or memory, and runs beside
    /// one that does not. If anything is refused, the machine stays as it was.
    #[command(after_help = examples::USE)]
    Use(switch::Use),
    /// Stop the plugins, which gives every program back what it had
    ///
    /// The rules and settings stay, for the next plugin. Without the module this does nothing.
    #[command(after_help = examples::OFF)]
    Off(switch::Off),
    /// Have processes, cgroups or systemd units managed
    #[command(after_help = examples::ATTACH)]
    Attach(attach::Attach),
    /// Keep processes, cgroups or systemd units from being managed, whatever else covers them
    #[command(after_help = examples::EXCLUDE)]
    Exclude(attach::Arguments),
    /// Take back an attach or an exclude
    #[command(after_help = examples::DETACH)]
    Detach(attach::Arguments),
    /// Run a command as a borrower, on the cores that other programs leave
    #[command(after_help = examples::RUN)]
    Run(run::Arguments),
    /// Run a list of commands, starting another whenever a core is free
    ///
    /// Under the plugin beacon, a job that waits for its turn leaves its core to the next. The exit
    /// status is 1 if a job has failed.
    #[command(after_help = examples::BATCH)]
    Batch(batch::Arguments),
    /// Fit the times of a program's loops, for corral-cc to put into its beacons
    #[command(after_help = examples::FIT)]
    Fit(fit::Arguments),
    /// Make the plugins, rules and settings those of a file
    ///
    /// It loads the modules, and gives all that the file leaves out its default. Rules that were
    /// made by hand or for jobs stay. If anything is refused, the machine stays as it was.
    #[command(after_help = examples::APPLY)]
    Apply(config::Apply),
    /// Print the plugins, rules and settings in force, as a file for `apply`
    #[command(after_help = examples::CONFIG)]
    Config(config::Show),
    /// Show the plugin, the core groups and what each application was given
    #[command(after_help = examples::STATUS)]
    Status(status::Arguments),
    /// Watch cores, cache ways and applications live
    Top(top::Arguments),
    /// Print Corral's state as Prometheus text
    Metrics(metrics::Arguments),
    /// Run a workload under stock Linux and under plugins, and report which is better
    Compare(compare::Arguments),
    /// Predict how a policy shares cache and memory, or big and small cores
    #[command(after_help = examples::SIM)]
    Sim(sim::Arguments),
    /// Measure a command with each number of cache ways, for `sim`
    #[command(after_help = examples::PROFILE)]
    Profile(profile::Arguments),
    /// Fit hsp's speedup model to programs, by running them on big and small cores
    #[command(after_help = examples::TRAIN)]
    Train(train::Arguments),
    /// Save what the active plugins see and plan, for `replay`
    #[command(after_help = examples::RECORD)]
    Record(record::Arguments),
    /// Feed a recording to a policy, and show how its plans differ from the recorded ones
    #[command(after_help = examples::REPLAY)]
    Replay(replay::Arguments),
}

fn main() -> ExitCode {
    dispatch(Invocation::parse()).unwrap_or_else(|failure| failure.report())
}

fn dispatch(invocation: Invocation) -> Result<ExitCode, Failure> {
    let command = match invocation {
        Invocation::Public(command) => *command,
        Invocation::Generate(arguments) => {
            generate::run(&arguments, Command::command())?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    match command {
        Command::Doctor(arguments) => return Ok(doctor::run(&arguments)?),
        Command::Use(arguments) => switch::run_use(&arguments)?,
        Command::Off(arguments) => switch::run_off(&arguments)?,
        Command::Attach(arguments) => attach::attach(&arguments)?,
        Command::Exclude(arguments) => attach::add("exclude", &arguments)?,
        Command::Detach(arguments) => attach::detach(&arguments)?,
        Command::Run(arguments) => match run::run(&arguments)? {},
        Command::Batch(arguments) => return Ok(batch::run(&arguments)?),
        Command::Fit(arguments) => fit::run(&arguments)?,
        Command::Apply(arguments) => config::apply(&arguments)?,
        Command::Config(arguments) => config::show(&arguments)?,
        Command::Status(arguments) => status::show(&arguments)?,
        Command::Top(arguments) => top::run(&arguments)?,
        Command::Metrics(arguments) => metrics::run(&arguments)?,
        Command::Compare(arguments) => compare::run(&arguments)?,
        Command::Sim(arguments) => sim::run(&arguments)?,
        Command::Profile(arguments) => profile::profile(&arguments)?,
        Command::Train(arguments) => train::train(&arguments)?,
        Command::Record(arguments) => return record::record(&arguments),
        Command::Replay(arguments) => {
            return Ok(arguments.run(&Catalog::replayable(), |message| failure::warn(message)))
        }
    }
    Ok(ExitCode::SUCCESS)
}
