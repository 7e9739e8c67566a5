// SPDX-License-Identifier: GPL-2.0

//! Messages for the user, and the exit statuses that go with them.

use corral_control::is_privileged;
use rustix::process::geteuid;
use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

/// The fix for a missing module or plugin.
pub(crate) const LOAD_A_PLUGIN: &str = "sudo corralctl use elastic";

/// Why a command gives up.
#[derive(Debug)]
pub(crate) struct Failure {
    status: u8,
    reason: String,
}

impl Failure {
    pub(crate) fn new(status: u8, reason: impl Display) -> Self {
        let reason = reason.to_string();
        Self { status, reason }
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

pub(crate) fn not_loaded() -> String {
    format!("Corral is not loaded; to load it: {LOAD_A_PLUGIN}")
}

/// Refuses to do `what` without the capability that the kernel asks for.
pub(crate) fn require_root(what: &str) -> anyhow::Result<()> {
    if is_privileged() {
        return Ok(());
    }
    anyhow::ensure!(geteuid().is_root(), "only root may {what}; use sudo");
    anyhow::bail!("it takes CAP_SYS_ADMIN on the host to {what}, and this root lacks it")
}
