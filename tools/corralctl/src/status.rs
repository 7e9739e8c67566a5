// SPDX-License-Identifier: GPL-2.0

//! `corralctl status`. It only reads: looking attaches nothing and maps no page.

mod json;
#[cfg(test)]
mod tests;
mod text;

use crate::{
    failure::{Failure, LOAD_A_PLUGIN},
    sysfs::{self, Group},
};
use corral::{Application, CpuSet};
use std::io::{self, Write};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

struct Status {
    plugins: Vec<String>,
    state: String,
    last_exit: String,
    scope: String,
    cpus: CpuSet,
    /// All managed threads, including those of applications that the caller may not see.
    managed: u64,
    groups: Vec<Group>,
    applications: Vec<Application>,
}

impl Status {
    fn read() -> io::Result<Self> {
        let device = sysfs::open_device()?.ok_or_else(|| {
            io::Error::other(format!("Corral is not loaded; to load it: {LOAD_A_PLUGIN}"))
        })?;
        Ok(Self {
            plugins: sysfs::plugins()?,
            state: sysfs::read("state")?,
            last_exit: sysfs::read("last_exit")?,
            scope: sysfs::read("scope")?,
            cpus: sysfs::read("cpus")?,
            managed: sysfs::read("managed")?,
            groups: sysfs::groups()?,
            applications: device.applications()?,
        })
    }
}

pub(crate) fn show(arguments: &Arguments) -> Result<(), Failure> {
    let status = Status::read().map_err(|error| Failure::new(1, error))?;
    let output = if arguments.json {
        json::render(&status).to_string()
    } else {
        text::render(&status)
    };
    match writeln!(io::stdout(), "{output}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(1, format!("cannot write the status: {error}")))
        }
        _ => Ok(()),
    }
}
