// SPDX-License-Identifier: GPL-2.0

//! The command line of `corralctl sim`, and of every simulator that is built from a plugin.

use crate::{
    profiles,
    report::{self, Report},
    simulate,
    untrusted::printable,
    workloads::{self, Workload},
    Catalog, Choice, Mode, Setup,
};
use anyhow::{anyhow, bail, Result};
use clap::{value_parser, Args, FromArgMatches};
use corral_policy::{Cpu, Policy};
use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

/// The default of `--noise` with `--online`.
pub const ONLINE_NOISE_PERCENT: f64 = 2.0;

/// What to simulate, and what to print.
#[derive(Args)]
pub struct Arguments {
    /// CSV file with a row for each program and number of cache ways
    #[arg(long, value_name = "FILE")]
    profiles: PathBuf,
    /// CSV file with a line for each mix of those programs
    #[arg(long, value_name = "FILE")]
    workloads: PathBuf,
    /// none, equal, ucp, random, optimal, lfoc, dc, dino, fair, or two such as dino+lfoc
    #[arg(long, value_name = "NAME")]
    policy: String,
    /// Spread the programs over this many caches
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Cpu::LIMIT)))]
    groups: u32,
    /// Where each group's memory saturates, in MB/s [default: never]
    #[arg(long, value_name = "MBPS", value_parser = value_parser!(u32).range(1..))]
    bandwidth: Option<u32>,
    /// Set a parameter of the policy; may be repeated
    #[arg(long, value_name = "PARAMETER=VALUE")]
    set: Vec<String>,
    /// Withhold the curves, let the policy learn from counters, and score the whole run
    #[arg(long)]
    online: bool,
    /// The simulated length of an online run
    #[arg(long, value_name = "N", default_value_t = 60, requires = "online")]
    #[arg(value_parser = value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// The largest error in what the policy sees [default: 0, or 2 online]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    noise: Option<f64>,
    /// Seed of the noise and of the random policy
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Also report the wall time of the policy's decisions
    #[arg(long)]
    time_decisions: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also draw each program's ways and slowdown
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    (number.filter(|it| (0.0..=90.0).contains(it))).ok_or("it is not a number from 0 to 90")
}

impl Arguments {
    /// Simulates, and prints the report. `warn` gets what the user should know besides.
    pub fn run(&self, catalog: &Catalog, warn: impl Fn(&str)) -> Result<()> {
        let mut choice = catalog.choose(&self.policy)?;
        for setting in &self.set {
            if !catalog.set(&mut choice, setting)? {
                let (setting, policy) = (printable(setting), &self.policy);
                warn(&format!("{setting} has no effect on {policy}"));
            }
        }
        self.check_plot()?;
        let profiles = profiles::read(&self.profiles)?;
        if profiles.bandwidth_is_estimated() {
            let file = shown(&self.profiles);
            warn(&format!(
                "{file}: where bandwidth_mbps has no value, it is estimated from the misses"
            ));
        }
        let workloads = workloads::read(&self.workloads, &profiles)?;

        let report = self.simulate(&choice, profiles.ways(), &workloads)?;
        for (workload, outcome) in &report.runs {
            if outcome.settled == Some(false) {
                let place = self.place_of(workload);
                warn(&format!(
                    "{place}: the plan never settled; the last is scored"
                ));
            }
        }
        if let Some(path) = &self.plot {
            let written = fs::write(path, report::plot::render(&report));
            written.map_err(|error| anyhow!("cannot write {}: {error}", shown(path)))?;
        }
        print(&match self.json {
            true => report::json::render(&report).to_string(),
            false => report::text::render(&report),
        })
    }

    fn simulate<'a>(
        &'a self,
        choice: &Choice,
        ways: u32,
        workloads: &'a [Workload<'a>],
    ) -> Result<Report<'a>> {
        let setup = self.setup();
        let blame = |workload, error| anyhow!("{}: {error}", self.place_of(workload));
        for workload in workloads {
            let checked = setup.check(choice, &workload.programs);
            checked.map_err(|error| blame(workload, error))?;
        }
        let mut seeds = fastrand::Rng::with_seed(setup.seed);
        let runs = workloads.iter().map(|workload| {
            let seed = seeds.u64(..);
            let outcome = simulate(choice, &Setup { seed, ..setup }, &workload.programs);
            Ok((workload, outcome.map_err(|error| blame(workload, error))?))
        });
        Ok(Report {
            policy: &self.policy,
            setup,
            ways,
            shows_times: self.time_decisions,
            runs: runs.collect::<Result<_>>()?,
        })
    }

    fn setup(&self) -> Setup {
        let seconds = self.seconds;
        let (mode, noise_percent) = match self.online {
            true => (Mode::Online { seconds }, ONLINE_NOISE_PERCENT),
            false => (Mode::Offline, 0.0),
        };
        Setup {
            groups: self.groups,
            peak_mbps: self.bandwidth,
            mode,
            noise_percent: self.noise.unwrap_or(noise_percent),
            seed: self.seed,
        }
    }

    /// Profiles can take hours to measure.
    fn check_plot(&self) -> Result<()> {
        let plot = self.plot.as_ref().and_then(|it| it.canonicalize().ok());
        for input in [&self.profiles, &self.workloads] {
            if plot.is_some() && plot == input.canonicalize().ok() {
                bail!("the plot would overwrite {}", shown(input));
            }
        }
        Ok(())
    }

    fn place_of(&self, workload: &Workload) -> String {
        format!("{}, line {}", shown(&self.workloads), workload.line)
    }
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

fn print(output: &str) -> Result<()> {
    match writeln!(io::stdout(), "{output}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("cannot write the report: {error}")
        }
        _ => Ok(()),
    }
}

/// The `main` that [`plugin!`](crate::plugin!) declares. `P` is the default policy.
#[doc(hidden)]
pub fn main_with<P: Policy>(module_name: &'static str, description: &'static str) -> ExitCode {
    let name = module_name.strip_prefix("corral_").unwrap_or(module_name);
    let command = Arguments::augment_args(clap::Command::new("sim"))
        .about(format!("Simulates {name}: {description}"))
        .mut_arg("policy", |it| it.required(false).default_value(name));
    let arguments = Arguments::from_arg_matches(&command.get_matches());
    let arguments = arguments.unwrap_or_else(|error| error.exit());

    // There is nowhere left to report that standard error is closed.
    let warn = |message: &str| drop(writeln!(io::stderr(), "sim: {message}"));
    match arguments.run(&Catalog::builtin().with::<P>(name), warn) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            warn(&error.to_string());
            ExitCode::FAILURE
        }
    }
}
