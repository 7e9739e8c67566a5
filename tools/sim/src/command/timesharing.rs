// SPDX-License-Identifier: GPL-2.0

//! The command with `--programs`.

use super::Arguments;
use crate::{
    programs,
    report::timesharing::Report,
    timesharing::{simulate, Setup},
    workloads, Choice,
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

impl Options {
    /// Returns the report.
    pub(super) fn run(
        &self,
        arguments: &Arguments,
        file: &Path,
        choice: &Choice,
        warn: &dyn Fn(&str),
    ) -> Result<String> {
        let setup = Setup {
            cores: self.cores.unwrap_or(0),
            smt_percent: self.smt.then_some(self.smt_speed),
            groups: arguments.shared.groups,
            seconds: arguments.shared.seconds,
            seed: arguments.shared.seed,
        };
        setup.check_machine()?;
        let programs = programs::read(file, warn)?;
        let workloads = workloads::read(&arguments.workloads, &programs)?;
        arguments.for_each(&workloads, |workload| setup.check(&workload.programs))?;
        let report = Report {
            policy: &arguments.policy,
            setup,
            shows_times: arguments.time_decisions,
            runs: arguments.for_each(&workloads, |workload| {
                simulate(choice, &setup, &workload.programs, &workload.names)
            })?,
        };
        Ok(if arguments.json {
            report.json().to_string()
        } else {
            report.text()
        })
    }
}
