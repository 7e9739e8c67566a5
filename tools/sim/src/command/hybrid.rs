// SPDX-License-Identifier: GPL-2.0

//! The command with `--sf-traces`.

use super::Arguments;
use crate::{
    hybrid::{simulate_named, Setup},
    report::hybrid::Report,
    traces::{self, Estimates},
    workloads, Choice,
};
use anyhow::Result;
use clap::{value_parser, Args};
use corral_io::escape::printable;
use corral_policy::Cpu;
use std::path::Path;

/// The parameters of `hsp` that are about counters or threads, which a trace does not have.
const IDLE_PARAMETERS: [&str; 4] = ["estimator", "model", "visit_ms", "park"];

const OTHER_INPUTS: [&str; 2] = ["profiles", "programs"];

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "With --sf-traces")]
pub(super) struct Options {
    /// The number of big cores
    #[arg(long, value_name = "N", conflicts_with_all = OTHER_INPUTS)]
    #[arg(value_parser = value_parser!(u32).range(..=i64::from(Cpu::LIMIT)))]
    big: Option<u32>,
    /// The number of small cores
    #[arg(long, value_name = "N", conflicts_with_all = OTHER_INPUTS)]
    #[arg(value_parser = value_parser!(u32).range(..=i64::from(Cpu::LIMIT)))]
    small: Option<u32>,
    /// The column of the traces that the policy is told, one window late
    #[arg(long, value_name = "SOURCE", conflicts_with_all = OTHER_INPUTS)]
    #[arg(value_enum, default_value_t)]
    estimates: Estimates,
    /// The CPU time that a change of core type costs, in microseconds
    #[arg(long, value_name = "N", conflicts_with_all = OTHER_INPUTS)]
    #[arg(default_value_t = Setup::MIGRATION_US)]
    #[arg(value_parser = value_parser!(u32).range(..=1_000_000))]
    migration_us: u32,
    /// How long a window takes on a small core, in milliseconds
    #[arg(long, value_name = "N", conflicts_with_all = OTHER_INPUTS)]
    #[arg(default_value_t = Setup::WINDOW_MS, value_parser = value_parser!(u32).range(1..=60_000))]
    window_ms: u32,
}

impl Options {
    /// Returns the report.
    pub(super) fn run(
        &self,
        arguments: &Arguments,
        traces: &Path,
        choice: &Choice,
        warn: &dyn Fn(&str),
    ) -> Result<String> {
        let setup = Setup {
            big: self.big.unwrap_or(0),
            small: self.small.unwrap_or(0),
            window_ms: self.window_ms,
            migration_us: self.migration_us,
        };
        setup.check_machine()?;
        let hsp = choice.0.iter().find(|plugin| plugin.name == "hsp");
        for setting in arguments.set.iter().filter(|_| hsp.is_some()) {
            let key = setting.split('=').next().unwrap_or_default().trim();
            if IDLE_PARAMETERS.contains(&key.trim_start_matches("hsp.")) {
                let setting = printable(setting);
                warn(&format!("{setting} has no effect on traces"));
            }
        }
        let traces = traces::read(traces, self.estimates)?;
        let workloads = workloads::read(&arguments.workloads, &traces)?;
        arguments.for_each(&workloads, |workload| {
            setup.check(choice, &workload.programs)
        })?;
        let report = Report {
            policy: &arguments.policy,
            setup,
            estimates: self.estimates,
            shows_times: arguments.time_decisions,
            runs: arguments.for_each(&workloads, |workload| {
                simulate_named(choice, &setup, &workload.programs, &workload.names)
            })?,
        };
        Ok(match arguments.json {
            true => report.json().to_string(),
            false => report.text(),
        })
    }
}
