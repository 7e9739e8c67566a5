// SPDX-License-Identifier: GPL-2.0

//! The command with `--profiles`.

use super::{shown, Arguments, ONLINE_NOISE_PERCENT};
use crate::{
    destination::Destination,
    profiles,
    report::{self, Report},
    simulate, workloads, Choice, Mode, Setup,
};
use anyhow::{ensure, Result};
use clap::{value_parser, Args};
use corral_policy::Cpu;
use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "With --profiles")]
pub(super) struct Options {
    /// Spread the programs over this many caches
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        conflicts_with = "sf_traces"
    )]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Cpu::LIMIT)))]
    groups: u32,
    /// Where each group's memory saturates, in MB/s [default: never]
    #[arg(long, value_name = "MBPS", conflicts_with = "sf_traces")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    bandwidth: Option<u32>,
    /// Withhold the curves, let the policy learn from counters, and score the whole run
    #[arg(long, conflicts_with = "sf_traces")]
    online: bool,
    /// The simulated length of an online run
    #[arg(long, value_name = "N", default_value_t = 60, requires = "online")]
    #[arg(value_parser = value_parser!(u32).range(1..=3600), conflicts_with = "sf_traces")]
    seconds: u32,
    /// The largest error in what the policy sees [default: 0, or 2 online]
    #[arg(long, value_name = "PERCENT", value_parser = percent, conflicts_with = "sf_traces")]
    noise: Option<f64>,
    /// Seed of the noise and of the random policy
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        conflicts_with = "sf_traces"
    )]
    seed: u64,
    /// Also draw each program's ways and slowdown
    #[arg(long, value_name = "FILE.svg", conflicts_with = "sf_traces")]
    plot: Option<PathBuf>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    (number.filter(|it| (0.0..=90.0).contains(it))).ok_or("it is not a number from 0 to 90")
}

impl Options {
    /// Returns the report.
    pub(super) fn run(
        &self,
        arguments: &Arguments,
        file: &Path,
        choice: &Choice,
        warn: &dyn Fn(&str),
    ) -> Result<String> {
        let inputs = [file, &arguments.workloads];
        let plot = (self.plot.as_deref()).map(|path| plot_destination(path, inputs));
        let plot = plot.transpose()?;
        let profiles = profiles::read(file)?;
        if profiles.bandwidth_is_estimated() {
            let file = shown(file);
            warn(&format!(
                "{file}: where bandwidth_mbps has no value, it is estimated from the misses"
            ));
        }
        let workloads = workloads::read(&arguments.workloads, &profiles)?;

        let setup = self.setup();
        arguments.for_each(&workloads, |it| setup.check(choice, it))?;
        let mut seeds = fastrand::Rng::with_seed(setup.seed);
        let runs = arguments.for_each(&workloads, |programs| {
            let seed = seeds.u64(..);
            simulate(choice, &Setup { seed, ..setup }, programs)
        })?;
        for (workload, _) in runs.iter().filter(|(_, it)| it.settled == Some(false)) {
            let place = arguments.place_of(workload);
            warn(&format!(
                "{place}: the plan never settled; the last is scored"
            ));
        }

        let report = Report {
            policy: &arguments.policy,
            setup,
            ways: profiles.ways(),
            shows_times: arguments.time_decisions,
            runs,
        };
        if let Some(plot) = plot {
            plot.replace_with(plot.draft(report::plot::render(&report).as_bytes())?)?;
        }
        Ok(match arguments.json {
            true => report::json::render(&report).to_string(),
            false => report::text::render(&report),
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
}

/// Refuses each of `inputs` under any name, since profiles can take hours to measure.
fn plot_destination(path: &Path, inputs: [&Path; 2]) -> Result<Destination> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let plot = identity(path);
    for input in inputs {
        let is_input = plot.is_some() && plot == identity(input);
        ensure!(!is_input, "the plot would overwrite {}", shown(input));
    }
    Destination::new(path)
}
