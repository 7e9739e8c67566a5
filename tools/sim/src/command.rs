// SPDX-License-Identifier: GPL-2.0

//! The command line of `corralctl sim`, and of every simulator that is built from a plugin.

mod cache;
mod hybrid;
mod timesharing;

use crate::{
    catalog::{PROFILES, PROGRAMS, TRACES},
    replay,
    report::{self, Runs},
    workloads::Workload,
    Catalog, Choice, Warn,
};
use anyhow::{bail, Context, Result};
use clap::{value_parser, ArgGroup, Args, FromArgMatches};
use corral_io::escape::{printable, printable_path};
use corral_policy::{Cpu, Policy};
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

/// The default of `--noise` with `--online`.
pub const ONLINE_NOISE_PERCENT: f64 = 2.0;

/// Reads a file of programs, simulates the workloads, and prints the report.
type Simulator = fn(&Arguments, &Path, &Choice, Warn) -> Result<()>;

/// What to simulate, and what to print.
#[derive(Args)]
#[command(group = ArgGroup::new("input").required(true))]
#[command(group = ArgGroup::new("timed").args(["online", "programs"]))]
pub struct Arguments {
    /// CSV file with a row for each program and number of cache ways
    #[arg(long, value_name = "FILE", group = "input")]
    profiles: Option<PathBuf>,
    /// CSV file with the speedup factor of each program in each window
    #[arg(long, value_name = "FILE", group = "input", requires_all = ["big", "small"])]
    sf_traces: Option<PathBuf>,
    /// CSV file with the threads, requests and priority of programs that share CPUs
    #[arg(long, value_name = "FILE", group = "input", requires = "cores")]
    programs: Option<PathBuf>,
    /// CSV file with a line for each mix of those programs
    #[arg(long, value_name = "FILE")]
    workloads: PathBuf,
    /// On profiles: none, equal, ucp, random, optimal, lfoc, dc, dino, fair, or two such as
    /// dino+lfoc. On traces: none, aarr or hsp. On programs: none or elastic
    #[arg(long, value_name = "NAME")]
    policy: String,
    /// Set a parameter of the policy; may be repeated
    #[arg(long, value_name = "PARAMETER=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    report: report::Options,
    #[command(flatten)]
    shared: SharedOptions,
    #[command(flatten)]
    cache: cache::Options,
    #[command(flatten)]
    hybrid: hybrid::Options,
    #[command(flatten)]
    timesharing: timesharing::Options,
}

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "With --profiles or --programs")]
struct SharedOptions {
    /// The number of groups of cores, each with a cache and a NUMA node
    #[arg(long, value_name = "N", conflicts_with = "sf_traces")]
    #[arg(default_value_t = 1, value_parser = value_parser!(u32).range(1..=i64::from(Cpu::LIMIT)))]
    groups: u32,
    /// The simulated length of a run with --online or --programs
    #[arg(long, value_name = "N", default_value_t = 60, requires = "timed")]
    #[arg(value_parser = value_parser!(u32).range(1..=3600), conflicts_with = "sf_traces")]
    seconds: u32,
    /// Seed of the noise, the requests and the random policy
    #[arg(long, value_name = "N", conflicts_with = "sf_traces")]
    #[arg(default_value_t = 0)]
    seed: u64,
}

impl Arguments {
    /// Simulates, and prints the report. `warn` gets what the user should know besides.
    pub fn run(&self, catalog: &Catalog, warn: impl Fn(&str)) -> Result<()> {
        let mut choice = catalog.choose(&self.policy)?;
        let (input, file, simulate) = match (&self.profiles, &self.sf_traces, &self.programs) {
            (Some(file), ..) => (PROFILES, file, cache::run as Simulator),
            (_, Some(file), _) => (TRACES, file, hybrid::run as Simulator),
            (.., Some(file)) => (PROGRAMS, file, timesharing::run as Simulator),
            _ => bail!("give --profiles, --sf-traces or --programs"),
        };
        for plugin in &choice.0 {
            if let Some(needed) = plugin.input.filter(|&needed| needed != input) {
                let (name, others) = (plugin.name, catalog.names_for(input).join(", "));
                bail!("{name} needs {needed}; with {input}, choose from: {others}");
            }
        }
        for setting in &self.set {
            if !catalog.set(&mut choice, setting)? {
                let (setting, policy) = (printable(setting), &self.policy);
                warn(&format!("{setting} has no effect on {policy}"));
            }
        }
        simulate(self, file, &choice, &warn)
    }

    /// Checks every workload, and only then simulates each. An error names the workload's line.
    fn simulate_each<'a, T, O>(
        &self,
        workloads: &'a [Workload<'a, T>],
        check: impl Fn(&[&T]) -> Result<()>,
        mut simulate: impl FnMut(&[&T], &[String]) -> Result<O>,
    ) -> Result<Runs<'a, T, O>> {
        for workload in workloads {
            check(&workload.programs).with_context(|| self.location(workload))?;
        }
        let runs = workloads.iter().map(|workload| {
            let outcome = simulate(&workload.programs, &workload.names);
            Ok((workload, outcome.with_context(|| self.location(workload))?))
        });
        runs.collect()
    }

    fn location<T>(&self, workload: &Workload<T>) -> String {
        let file = printable_path(&self.workloads);
        format!("{file}, line {}", workload.line)
    }
}

/// The `main` that [`plugin!`](crate::plugin!) declares. `P` is the default policy.
#[doc(hidden)]
pub fn main_with<P: Policy>(module_name: &'static str, description: &'static str) -> ExitCode {
    let name = module_name.strip_prefix("corral_").unwrap_or(module_name);
    let replay = replay::Arguments::augment_args(clap::Command::new("replay"))
        .about(format!("Feeds a file from `corralctl record` to {name}"))
        .mut_arg("policy", |arg| {
            arg.help("The policy to feed").default_value(name)
        });
    let command = Arguments::augment_args(clap::Command::new("sim"))
        .about(format!("Simulates {name}: {description}"))
        .mut_arg("policy", |arg| arg.required(false).default_value(name))
        .subcommand(replay)
        .subcommand_negates_reqs(true)
        .args_conflicts_with_subcommands(true);
    let matches = command.get_matches();

    // There is nowhere left to report that standard error is closed.
    let warn = |message: &str| drop(writeln!(io::stderr(), "sim: {message}"));
    if let Some((_, matches)) = matches.subcommand() {
        let arguments = replay::Arguments::from_arg_matches(matches);
        let arguments = arguments.unwrap_or_else(|error| error.exit());
        return arguments.run(&Catalog::replayable().with::<P>(name), warn);
    }
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match arguments.run(&Catalog::builtin().with::<P>(name), warn) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            warn(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
