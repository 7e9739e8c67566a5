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
enum Invocation {
    #[command(flatten)]
    Public(Box<Command>),
    /// Write the man pages and the shells' completions
    #[command(hide = true)]
    Generate(generate::Arguments),
}

// The commands that users see. `generate` is not among them, or completions would offer it.
/// Chooses how Corral shares this machine, and shows what each program is given
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  corralctl doctor                    # what can this machine do?
  sudo corralctl use elastic          # load a plugin
  sudo corralctl attach db.service    # give it something to manage
  sudo corralctl top                  # watch
  sudo corralctl off                  # undo it all"
)]
enum Command {
    /// Say what this machine supports, which plugin suits it, and how to get what is missing
    ///
    /// It changes nothing, and needs neither root nor the module. The exit status is 1 if
    /// something keeps Corral from working, or a self-test fails.
    #[command(after_help = "Examples:
  corralctl doctor
  corralctl doctor --json | jq -r .recommended.plugin
  sudo corralctl doctor --selftest")]
    Doctor(doctor::Arguments),
    /// Load a plugin, set its parameters and make it active
    ///
    /// It replaces the plugins that own the same resource, placement or memory, and runs beside
    /// one that does not. If anything is refused, the machine stays as it was.
    #[command(after_help = "Examples:
  sudo corralctl use elastic max_threads=6
  sudo corralctl use lfoc                   # elastic runs on beside it
  sudo corralctl use dino lfoc period_ms=250
  sudo corralctl use hsp estimator=model model=@speedup.model")]
    Use(switch::Use),
    /// Stop the plugins, which gives every program back what it had
    ///
    /// The rules and settings stay, for the next plugin. Without the module this does nothing.
    #[command(after_help = "Examples:
  sudo corralctl off
  sudo corralctl off lfoc
  sudo corralctl off --unload")]
    Off(switch::Off),
    /// Have processes, cgroups or systemd units managed
    #[command(after_help = "Examples:
  sudo corralctl attach 4711             # with its future children
  sudo corralctl attach db.service       # running or not
  sudo corralctl attach worker@.service  # each instance on its own
  sudo corralctl attach '/batch/*'       # each child cgroup on its own
  sudo corralctl attach --borrow backup.service")]
    Attach {
        /// Make borrowers of them: they run on the cores that other programs leave
        #[arg(long)]
        borrow: bool,
        #[command(flatten)]
        targets: attach::Arguments,
    },
    /// Keep processes, cgroups or systemd units from being managed, whatever else covers them
    #[command(after_help = "Examples:
  sudo corralctl exclude ssh.service
  sudo corralctl exclude /user.slice 4711")]
    Exclude(attach::Arguments),
    /// Take back an attach or an exclude
    #[command(after_help = "Examples:
  sudo corralctl detach db.service 4711
  sudo corralctl status                  # what is left")]
    Detach(attach::Arguments),
    /// Run a command as a borrower, on the cores that other programs leave
    #[command(after_help = "Examples:
  sudo corralctl run -- make -j64
  sudo corralctl run -- primecount 1e15
  sudo corralctl run --threads 8 --aid dynamic -- ./solver input.dat")]
    Run(run::Arguments),
    /// Run a list of commands, starting another whenever a core is free
    ///
    /// Under the plugin beacon, a job that waits for its turn leaves its core to the next. The exit
    /// status is 1 if a job has failed.
    #[command(after_help = "Examples:
  sudo corralctl batch jobs.txt --status statuses.json
  seq -f './solver %g' 1000 | sudo corralctl batch --quiet -")]
    Batch(batch::Arguments),
    /// Fit the times of a program's loops, for corral-cc to put into its beacons
    #[command(after_help = "Examples:
  corral-cc --corral-train -O2 -o solver solver.c
  for size in 100 200 400; do CORRAL_BEACON_LOG=times ./solver $size; done
  corralctl fit times --output solver.model")]
    Fit(fit::Arguments),
    /// Make the plugins, rules and settings those of a file
    ///
    /// It loads the modules, and gives all that the file leaves out its default. Rules that were
    /// made by hand or for jobs stay. If anything is refused, the machine stays as it was.
    #[command(after_help = "Examples:
  corralctl apply --check new.toml
  sudo corralctl apply")]
    Apply(config::Apply),
    /// Print the plugins, rules and settings in force, as a file for `apply`
    #[command(after_help = "Examples:
  sudo corralctl config
  sudo corralctl config --output /etc/corral.toml   # keep it for each boot")]
    Config(config::Show),
    /// Show the plugin, the core groups and what each application was given
    #[command(after_help = "Examples:
  corralctl status
  sudo corralctl status --json | jq '.applications[].name'")]
    Status(status::Arguments),
    /// Watch cores, cache ways and applications live
    Top(top::Arguments),
    /// Print Corral's state as Prometheus text
    Metrics(metrics::Arguments),
    /// Run a workload under stock Linux and under plugins, and report which is better
    Compare(compare::Arguments),
    /// Predict how a policy shares cache and memory, or big and small cores
    #[command(after_help = "Examples:
  corralctl sim --profiles profiles.csv --workloads mixes.csv --policy lfoc
  corralctl sim --sf-traces traces.csv --workloads mixes.csv \\
      --big 2 --small 2 --policy hsp")]
    Sim(corral_sim::command::Arguments),
    /// Measure a command with each number of cache ways, for `sim`
    #[command(after_help = "Examples:
  sudo corralctl profile --name solver -- ./solver input.dat")]
    Profile(profile::Arguments),
    /// Fit hsp's speedup model to programs, by running them on big and small cores
    #[command(after_help = "Examples:
  sudo corralctl train 'xz -kf big.tar' './solver input.dat'
  sudo corralctl train --commands programs.txt --load")]
    Train(train::Arguments),
    /// Save what the active plugins see and plan, for `replay`
    #[command(after_help = "Examples:
  sudo corralctl record --seconds 30
  sudo corralctl record -o solver.rec -- ./solver input.dat")]
    Record(record::Arguments),
    /// Feed a recording to a policy, and show how its plans differ from the recorded ones
    #[command(after_help = "Examples:
  corralctl replay corral.rec
  corralctl replay corral.rec --set max_threads=4 --summary")]
    Replay(replay::Arguments),
}

fn main() -> ExitCode {
    let invocation = run::parse_quickly().map_or_else(Invocation::parse, |arguments| {
        Invocation::Public(Box::new(Command::Run(arguments)))
    });
    dispatch(invocation).unwrap_or_else(|failure| failure.report())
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
        Command::Attach { borrow, targets } if borrow => attach::run("borrow", &targets)?,
        Command::Attach { targets, .. } => attach::run("attach", &targets)?,
        Command::Exclude(arguments) => attach::run("exclude", &arguments)?,
        Command::Detach(arguments) => attach::run("detach", &arguments)?,
        Command::Run(arguments) => return Err(run::run(&arguments)),
        Command::Batch(arguments) => return Ok(batch::run(&arguments)?),
        Command::Fit(arguments) => fit::run(&arguments)?,
        Command::Apply(arguments) => config::apply(&arguments)?,
        Command::Config(arguments) => config::show(&arguments)?,
        Command::Status(arguments) => status::run(&arguments)?,
        Command::Top(arguments) => top::run(&arguments)?,
        Command::Metrics(arguments) => metrics::run(&arguments)?,
        Command::Compare(arguments) => compare::run(&arguments)?,
        Command::Sim(arguments) => {
            arguments.run(&Catalog::builtin(), |message| failure::warn(message))?
        }
        Command::Profile(arguments) => profile::profile(&arguments)?,
        Command::Train(arguments) => train::train(&arguments)?,
        Command::Record(arguments) => return record::record(&arguments),
        Command::Replay(arguments) => {
            return Ok(arguments.run(&Catalog::replayable(), |message| failure::warn(message)))
        }
    }
    Ok(ExitCode::SUCCESS)
}
