// SPDX-License-Identifier: GPL-2.0

//! Messages for the user, and the exit statuses that go with them.

use rustix::process::geteuid;
use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

/// The cure for a missing module or plugin.
pub(crate) const LOAD_A_PLUGIN: &str = "sudo modprobe corral_elastic";

/// Why a command gives up.
#[derive(Debug)]
pub(crate) struct Failure {
    status: u8,
    reason: String,
}

impl Failure {
    pub(crate) fn new(status: u8, reason: impl Display) -> Self {
        Self {
            status,
            reason: reason.to_string(),
        }
    }

    pub(crate) fn report(&self) -> ExitCode {
        warn(&self.reason);
        self.status.into()
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(1, format!("{error:#}"))
    }
}

pub(crate) fn warn(message: impl Display) {
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(io::stderr(), "corralctl: {message}");
}

/// Refuses anyone else, who is told that only root may do `what`.
pub(crate) fn require_root(what: &str) -> anyhow::Result<()> {
    anyhow::ensure!(geteuid().is_root(), "only root may {what}; use sudo");
    Ok(())
}
