// SPDX-License-Identifier: GPL-2.0

//! `corralctl doctor`. See `Documentation/guide/troubleshooting.rst`.

mod advice;
mod finding;
mod hardware;
mod installation;
mod operation;
mod report;
mod selftest;
mod signing;
mod system;
#[cfg(test)]
mod tests;

use crate::format::Format;
use anyhow::Result;
pub(crate) use hardware::Hardware;
use report::Report;
use std::process::ExitCode;
use system::System;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Also try the counters, a cache mask and the big cores. This needs root, stops the plugins
    /// for a few seconds, and puts everything back
    #[arg(long)]
    selftest: bool,

    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut report = examine(&System::at("/"));
    report.checks.extend(operation::of_this_process());
    if arguments.selftest {
        report.selftest = Some(selftest::run()?);
    }
    arguments.format.print(&report.text(), report.json())?;
    Ok(u8::from(!report.is_ok()).into())
}

fn examine(system: &System) -> Report {
    let mut checks = installation::examine(system);
    checks.push(signing::examine(system));
    checks.extend(operation::examine(system));
    Report {
        checks,
        hardware: Hardware::examine(system),
        selftest: None,
    }
}
