// SPDX-License-Identifier: GPL-2.0

//! The options and the report of the command with `--sf-traces`.

use super::Arguments;
use crate::{
    catalog::split_setting,
    hybrid::{simulate_named, Outcome, Program, Setup},
    report::{count, Reportable, Scores},
    traces::{self, Estimates},
    workloads, Choice, Record, Warn,
};
use anyhow::Result;
use clap::{value_parser, Args};
use corral_io::escape::printable;
use corral_policy::Cpu;
use serde::Serialize;
use std::path::Path;

/// The parameters of `hsp` that are about counters or threads, which a trace does not have.
const UNUSED_PARAMETERS: [&str; 4] = ["estimator", "model", "visit_ms", "park"];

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

#[derive(Serialize)]
struct Conditions {
    #[serde(flatten)]
    setup: Setup,
    estimates: Estimates,
}

pub(super) fn run(arguments: &Arguments, file: &Path, choice: &Choice, warn: Warn) -> Result<()> {
    let (options, estimates) = (&arguments.hybrid, arguments.hybrid.estimates);
    let setup = Setup {
        big: options.big.unwrap_or(0),
        small: options.small.unwrap_or(0),
        window_ms: options.window_ms,
        migration_us: options.migration_us,
    };
    setup.check_machine()?;
    let has_hsp = choice.0.iter().any(|plugin| plugin.name == "hsp");
    for setting in &arguments.set {
        let name = split_setting(setting)?.0.trim_start_matches("hsp.");
        if has_hsp && UNUSED_PARAMETERS.contains(&name) {
            warn(&format!("{} has no effect on traces", printable(setting)));
        }
    }
    let traces = traces::read(file, estimates)?;
    let workloads = workloads::read(&arguments.workloads, &traces)?;
    let runs = arguments.simulate_each(
        &workloads,
        |programs| setup.check(choice, programs),
        |programs, names| simulate_named(choice, &setup, programs, names),
    )?;
    let (policy, conditions) = (&arguments.policy, Conditions { setup, estimates });
    let title = format!(
        "Simulated: {policy} on {} big and {}, with {} as the estimate and {} us a migration",
        setup.big,
        count(setup.small, "small core"),
        estimates.title(),
        setup.migration_us
    );
    arguments.report.print(policy, title, conditions, &runs)
}

impl Reportable for Outcome {
    type Program = Program;

    const TITLES: &[&str] = &["SLOWDOWN", "SPEEDUP", "ON BIG", "RUNS", "PROGRAM"];

    fn row(program: &Program, name: String) -> Vec<String> {
        vec![
            format!("{:.3}", program.slowdown),
            format!("{:.3}", program.speedup),
            format!("{:.1}%", 100.0 * program.big_share),
            program.runs.to_string(),
            name,
        ]
    }

    fn lists(&self) -> (&[Program], &[Record]) {
        (&self.programs, &self.records)
    }

    fn scores(&self) -> Option<Scores> {
        let (asp, metrics) = (Some(self.asp), self.metrics);
        Some(Scores { asp, metrics })
    }

    fn footer(&self) -> Option<String> {
        let (migrations, seconds) = (self.migrations, self.seconds);
        Some(format!("migrations {migrations} in {seconds:.1} s"))
    }
}
