// SPDX-License-Identifier: GPL-2.0

//! `corralctl doctor`. See `Documentation/guide/troubleshooting.rst`.

mod advice;
mod figure;
mod finding;
mod hardware;
mod installation;
mod operation;
mod report;
mod selftest;
mod system;
#[cfg(test)]
mod tests;

use crate::format::Format;
use anyhow::Result;
use figure::Figure;
use finding::{Check, Finding, Status};
pub(crate) use hardware::Hardware;
use report::Report;
use std::{path::PathBuf, process::ExitCode};
use system::System;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Also try whether the hardware does what the plugins assume, and save a report. This needs
    /// root, stops the plugins for a while, and puts everything back
    #[arg(long)]
    selftest: bool,

    /// Save the self-test's report here, in place of corral-selftest.json
    #[arg(long, short, value_name = "FILE", requires = "selftest")]
    output: Option<PathBuf>,

    #[command(flatten)]
    format: Format,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let system = System("/".into());
    let (mut checks, hardware) = (examine(&system), Hardware::examine(&system));
    // These depend on who runs which `corralctl`.
    checks.extend(operation::device().map(|finding| Check::new("device", finding)));
    checks.push(Check::new("preload", operation::preload()));
    let selftest = || selftest::run(arguments.output.as_deref());
    let selftest = arguments.selftest.then(selftest).transpose()?;
    let report = Report::new(checks, hardware, selftest);
    arguments.format.print(&report.text(), &report)?;
    Ok(u8::from(!report.ok).into())
}

fn examine(system: &System) -> Vec<Check> {
    let kernel = installation::Kernel::running_on(system);
    let findings = [
        ("kernel", Some(kernel.version())),
        ("kernel_options", Some(kernel.options())),
        ("headers", Some(kernel.headers())),
        ("modules", Some(kernel.modules())),
        ("dkms", kernel.dkms()),
        ("module_loading", Some(installation::module_loading(system))),
        ("cgroup_v2", Some(operation::cgroups(system))),
        ("resctrl", Some(operation::resctrl(system))),
        ("panic_on_oops", Some(operation::panic_on_oops(system))),
        ("numa_balancing", operation::numa_balancing(system)),
        ("peak_mbps", operation::peak(system)),
        ("state", Some(operation::state(system))),
        ("configuration", operation::configuration(system)),
    ];
    let check = |(name, finding): (_, Option<_>)| Some(Check::new(name, finding?));
    findings.into_iter().filter_map(check).collect()
}
