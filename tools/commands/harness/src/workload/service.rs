// SPDX-License-Identifier: GPL-2.0

//! The `[service]` of a workload, with the `[load]` that drives it.

use super::program::{Invocation, Program};
use super::{count, LatencyPattern};
use anyhow::Result;
use corral_control::toml::Entry;
use std::time::Duration;

/// Those of a `[[program]]` that both tables have.
const COMMON_KEYS: [&str; 6] = ["name", "command", "env", "dir", "cpus", "user"];
const DEFAULT_READY_TIMEOUT_S: usize = 60;
const MAX_READY_TIMEOUT_S: usize = 24 * 3600;

pub struct Service {
    /// Runs until it is stopped, so its `timeout` is not used.
    pub server: Program,
    /// Succeeds once the server answers. Its `timeout` is for all attempts together.
    pub ready: Program,
    /// The load generator.
    pub load: Program,
    pub latency: LatencyPattern,
}

impl Service {
    pub(super) fn read(file: &Entry) -> Result<Option<Self>> {
        let (service, load) = match (file.get("service"), file.get("load")) {
            (None, None) => return Ok(None),
            (Some(service), Some(load)) => (service, load),
            (Some(service), None) => {
                let cure = "the service has no load generator; add a [load] with a command";
                return Err(service.place.error(cure));
            }
            (None, Some(load)) => {
                let cure = "the load has nothing to drive; add a [service] with a command";
                return Err(load.place.error(cure));
            }
        };
        service.allow_only(&[&COMMON_KEYS[..], &["ready", "ready_timeout_s"]].concat())?;
        load.allow_only(&[&COMMON_KEYS[..], &["timeout_s", "latency"]].concat())?;

        let server = lender(service, file)?;
        let ready = service.require("ready")?;
        let timeout_s = count(service, "ready_timeout_s", 1..=MAX_READY_TIMEOUT_S)?;
        let latency = load.require("latency")?;
        Ok(Some(Self {
            ready: Program {
                command: (Invocation::read(ready)?, ready.place.clone()),
                timeout: Duration::from_secs(timeout_s.unwrap_or(DEFAULT_READY_TIMEOUT_S) as u64),
                ..server.clone()
            },
            server,
            load: lender(load, file)?,
            latency: latency.place.blame(LatencyPattern::new(latency.text()?))?,
        }))
    }

    pub(super) fn commands(&self) -> [&Program; 3] {
        [&self.server, &self.ready, &self.load]
    }
}

/// A lender gets no preload, which would make an OpenMP program malleable and so a borrower.
fn lender(table: &Entry, file: &Entry) -> Result<Program> {
    Ok(Program {
        preload: false,
        borrow: false,
        ..Program::read_settings(table, file)?
    })
}
