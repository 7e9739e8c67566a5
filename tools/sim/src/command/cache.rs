// SPDX-License-Identifier: GPL-2.0

//! The options and the report of the command with `--profiles`.

use super::{Arguments, ONLINE_NOISE_PERCENT};
use crate::{
    profiles,
    report::{count, plot, Reportable, Scores},
    simulate_named, workloads, Choice, Mode, Outcome, Program, Record, Setup, Warn,
};
use anyhow::{ensure, Result};
use clap::{value_parser, Args};
use corral_io::{escape::printable_path, AtomicFile};
use serde::Serialize;
use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

const OTHER_INPUTS: [&str; 2] = ["sf_traces", "programs"];

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "With --profiles")]
pub(super) struct Options {
    /// Where each group's memory saturates, in MB/s [default: never]
    #[arg(long, value_name = "MBPS", conflicts_with_all = OTHER_INPUTS)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    bandwidth: Option<u32>,
    /// Withhold the curves, let the policy learn from counters, and score the whole run
    #[arg(long, conflicts_with_all = OTHER_INPUTS)]
    online: bool,
    /// The largest error in what the policy sees [default: 0, or 2 online]
    #[arg(long, value_name = "PERCENT", value_parser = percent, conflicts_with_all = OTHER_INPUTS)]
    noise: Option<f64>,
    /// Also draw each program's ways and slowdown
    #[arg(long, value_name = "FILE.svg", conflicts_with_all = OTHER_INPUTS)]
    plot: Option<PathBuf>,
}

#[derive(Serialize)]
struct Conditions {
    #[serde(flatten)]
    setup: Setup,
    ways: u32,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    match text.trim_end_matches('%').parse() {
        Ok(number @ 0.0..=90.0) => Ok(number),
        _ => Err("it is not a number from 0 to 90"),
    }
}

pub(super) fn run(arguments: &Arguments, file: &Path, choice: &Choice, warn: Warn) -> Result<()> {
    let plot_file = match &arguments.cache.plot {
        Some(path) => Some(plot_destination(path, [file, &arguments.workloads])?),
        None => None,
    };
    let profiles = profiles::read(file)?;
    if profiles.bandwidth_is_estimated {
        let cause = "where bandwidth_mbps has no value, it is estimated from the misses";
        warn(&format!("{}: {cause}", printable_path(file)));
    }
    let workloads = workloads::read(&arguments.workloads, &profiles)?;

    let setup = setup(arguments);
    let mut seeds = fastrand::Rng::with_seed(setup.seed);
    let runs = arguments.simulate_each(
        &workloads,
        |programs| setup.machine(choice, programs).map(drop),
        |programs, names| {
            let seed = seeds.u64(..);
            simulate_named(choice, &Setup { seed, ..setup }, programs, names)
        },
    )?;
    for (workload, outcome) in &runs {
        if outcome.settled == Some(false) {
            let cause = "the plan never settled; the last is scored";
            warn(&format!("{}: {cause}", arguments.location(workload)));
        }
    }

    let (policy, ways) = (&arguments.policy, profiles.ways());
    let (title, conditions) = (title(policy, &setup, ways), Conditions { setup, ways });
    if let Some(file) = plot_file {
        file.write(plot::render(&title, ways, &runs).as_bytes())?;
    }
    arguments.report.print(policy, title, conditions, &runs)
}

fn setup(Arguments { cache, shared, .. }: &Arguments) -> Setup {
    let seconds = shared.seconds;
    let (mode, noise_percent) = if cache.online {
        (Mode::Online { seconds }, ONLINE_NOISE_PERCENT)
    } else {
        (Mode::Offline, 0.0)
    };
    Setup {
        groups: shared.groups,
        peak_mbps: cache.bandwidth,
        mode,
        noise_percent: cache.noise.unwrap_or(noise_percent),
        seed: shared.seed,
    }
}

/// Refuses each of `inputs` under any name, since profiles can take hours to measure.
fn plot_destination(path: &Path, inputs: [&Path; 2]) -> Result<AtomicFile> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let plot = identity(path);
    for input in inputs {
        let (name, is_input) = (printable_path(input), plot == identity(input));
        ensure!(
            plot.is_none() || !is_input,
            "the plot would overwrite {name}"
        );
    }
    AtomicFile::new(path)
}

fn title(policy: &str, setup: &Setup, ways: u32) -> String {
    let (groups, ways) = (count(setup.groups, "cache"), count(ways, "way"));
    let mut title = format!("Simulated: {policy} on {groups} of {ways}");
    if let Some(peak) = setup.peak_mbps {
        title += &format!(" and {peak} MB/s");
    }
    if let Mode::Online { seconds } = setup.mode {
        title += &format!(", online for {seconds} s");
    }
    if setup.noise_percent > 0.0 {
        title += &format!(", with {}% noise", setup.noise_percent);
    }
    title
}

impl Reportable for Outcome {
    type Program = Program;

    const TITLES: &[&str] = &["SLOWDOWN", "GROUP", "MASK", "WAYS", "CAP MB/s", "PROGRAM"];

    fn row(program: &Program, name: String) -> Vec<String> {
        let (ways, cap) = (program.allotment.ways, program.allotment.cap_mbps);
        vec![
            format!("{:.3}", program.slowdown),
            program.group.to_string(),
            ways.to_string(),
            ways.count().to_string(),
            cap.map_or("-".into(), |cap| cap.to_string()),
            name,
        ]
    }

    fn lists(&self) -> (&[Program], &[Record]) {
        (&self.programs, &self.records)
    }

    fn scores(&self) -> Option<Scores> {
        let metrics = self.metrics;
        Some(Scores { asp: None, metrics })
    }

    fn footer(&self) -> Option<String> {
        (self.migrations > 0).then(|| format!("migrations {}", self.migrations))
    }
}
