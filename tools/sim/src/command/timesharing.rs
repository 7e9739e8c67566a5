// SPDX-License-Identifier: GPL-2.0

//! The options and the report of the command with `--programs`.

use super::Arguments;
use crate::{
    programs,
    report::{count, Reportable},
    timesharing::{simulate, Figures, Outcome, Setup},
    workloads, Choice, Record, Warn,
};
use anyhow::Result;
use clap::{value_parser, Args};
use corral_policy::Cpu;
use std::path::Path;

const OTHER_INPUTS: [&str; 2] = ["profiles", "sf_traces"];

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "With --programs")]
pub(super) struct Options {
    /// The number of physical cores
    #[arg(long, value_name = "N", conflicts_with_all = OTHER_INPUTS)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Cpu::LIMIT)))]
    cores: Option<u32>,
    /// Give each core two hyperthreads
    #[arg(long, conflicts_with_all = OTHER_INPUTS)]
    smt: bool,
    /// The speed of each of two busy siblings
    #[arg(long, value_name = "PERCENT", requires = "smt", conflicts_with_all = OTHER_INPUTS)]
    #[arg(default_value_t = Setup::SMT_PERCENT, value_parser = value_parser!(u32).range(1..=100))]
    smt_speed: u32,
}

pub(super) fn run(arguments: &Arguments, file: &Path, choice: &Choice, warn: Warn) -> Result<()> {
    let (options, shared) = (&arguments.timesharing, &arguments.shared);
    let setup = Setup {
        cores: options.cores.unwrap_or(0),
        smt_percent: options.smt.then_some(options.smt_speed),
        groups: shared.groups,
        seconds: shared.seconds,
        seed: shared.seed,
    };
    setup.check_machine()?;
    let programs = programs::read(file, warn)?;
    let workloads = workloads::read(&arguments.workloads, &programs)?;
    let runs = arguments.simulate_each(
        &workloads,
        |programs| setup.check(programs),
        |programs, names| simulate(choice, &setup, programs, names),
    )?;
    let (policy, title) = (&arguments.policy, title(&arguments.policy, &setup));
    arguments.report.print(policy, title, setup, &runs)
}

fn title(policy: &str, setup: &Setup) -> String {
    let mut title = format!("Simulated: {policy} on {}", count(setup.cores, "core"));
    if let Some(percent) = setup.smt_percent {
        title += &format!(" of 2 hyperthreads at {percent}%");
    }
    if setup.groups > 1 {
        title += &format!(" in {} groups", setup.groups);
    }
    format!("{title}, for {} s", setup.seconds)
}

impl Reportable for Outcome {
    type Program = Figures;

    const TITLES: &[&str] = &[
        "RUNNING",
        "WAITING",
        "THROUGHPUT",
        "P50 US",
        "P99 US",
        "WAIT P99",
        "PROGRAM",
    ];

    fn row(figures: &Figures, mut name: String) -> Vec<String> {
        let (unfinished, requests) = (figures.unfinished, figures.requests);
        // The few that are in service at the end do not show in the percentiles.
        if unfinished > requests / 100 {
            name += &format!(" ({unfinished} of {requests} requests unfinished)");
        }
        let time = |us: Option<f64>| us.map_or("-".into(), |us| format!("{us:.0}"));
        vec![
            format!("{:.3}", figures.running),
            format!("{:.3}", figures.waiting),
            format!("{:.3}", figures.throughput),
            time(figures.latency_us.map(|latency| latency.p50)),
            time(figures.latency_us.map(|latency| latency.p99)),
            time(figures.wait_us.map(|wait| wait.p99)),
            name,
        ]
    }

    fn lists(&self) -> (&[Figures], &[Record]) {
        (&self.programs, &self.records)
    }
}
