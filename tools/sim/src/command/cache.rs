// SPDX-License-Identifier: GPL-2.0

//! The command with `--profiles`.

use super::{shown, Arguments, SharedOptions, ONLINE_NOISE_PERCENT};
use crate::{
    profiles,
    report::{self, Report},
    simulate_named, workloads, Choice, Mode, Setup,
};
use anyhow::{ensure, Result};
use clap::{value_parser, Args};
use corral_io::AtomicFile;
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

        let setup = self.setup(&arguments.shared);
        arguments.for_each(&workloads, |workload| {
            setup.check(choice, &workload.programs)
        })?;
        let mut seeds = fastrand::Rng::with_seed(setup.seed);
        let runs = arguments.for_each(&workloads, |workload| {
            let seed = seeds.u64(..);
            simulate_named(
                choice,
                &Setup { seed, ..setup },
                &workload.programs,
                &workload.names,
            )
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

    fn setup(&self, shared: &SharedOptions) -> Setup {
        let seconds = shared.seconds;
        let (mode, noise_percent) = match self.online {
            true => (Mode::Online { seconds }, ONLINE_NOISE_PERCENT),
            false => (Mode::Offline, 0.0),
        };
        Setup {
            groups: shared.groups,
            peak_mbps: self.bandwidth,
            mode,
            noise_percent: self.noise.unwrap_or(noise_percent),
            seed: shared.seed,
        }
    }
}

/// Refuses each of `inputs` under any name, since profiles can take hours to measure.
fn plot_destination(path: &Path, inputs: [&Path; 2]) -> Result<AtomicFile> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let plot = identity(path);
    for input in inputs {
        let is_input = plot.is_some() && plot == identity(input);
        ensure!(!is_input, "the plot would overwrite {}", shown(input));
    }
    AtomicFile::new(path)
}
