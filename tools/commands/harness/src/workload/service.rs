// SPDX-License-Identifier: GPL-2.0

//! The `[service]` of a workload, with the `[load]` that drives it.

use super::program::{Command, Invocation, Program, ProgramTable, Timeout};
use super::values::{Count, Cpus, Name, Word};
use super::{File, LatencyPattern};
use anyhow::Result;
use corral_control::toml::{Location, Table};
use serde::Deserialize;
use std::time::Duration;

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

/// Declares a table that has the keys of a program, and then its own. `#[serde(flatten)]` would lose
/// the errors for unknown keys, and the place of a wrong value.
macro_rules! lender_table {
    ($table:ident { $($key:ident: $kind:ty,)* }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $table {
            name: Option<Name>,
            command: Command,
            #[serde(default)]
            env: Table,
            dir: Option<Word>,
            cpus: Option<Cpus>,
            user: Option<Word>,
            $($key: $kind,)*
        }

        impl $table {
            /// The `[[program]]` that it amounts to, and its own values. It is a lender, so it gets
            /// no preload, which would make an OpenMP program malleable and so a borrower.
            fn split(self) -> (ProgramTable, ($($kind,)*)) {
                let program = ProgramTable {
                    name: self.name,
                    command: self.command,
                    copies: None,
                    env: self.env,
                    dir: self.dir,
                    cpus: self.cpus,
                    user: self.user,
                    preload: Some(false),
                    borrow: Some(false),
                    timeout_s: None,
                };
                (program, ($(self.$key,)*))
            }
        }
    };
}

lender_table!(ServiceTable {
    ready: Command,
    ready_timeout_s: Option<Count<MAX_READY_TIMEOUT_S>>,
});

lender_table!(LoadTable {
    timeout_s: Option<Timeout>,
    latency: String,
});

impl Service {
    pub(super) fn new(
        service: Option<ServiceTable>,
        load: Option<LoadTable>,
        file: &File,
        top: &Location,
    ) -> Result<Option<Self>> {
        let (at_service, at_load) = (top.at("service"), top.at("load"));
        let (service, load) = match (service, load) {
            (None, None) => return Ok(None),
            (Some(service), Some(load)) => (service, load),
            (Some(_), None) => {
                let cause = "the service has no load generator; add a [load] with a command";
                return Err(at_service.error(cause));
            }
            (None, Some(_)) => {
                let cause = "the load has nothing to drive; add a [service] with a command";
                return Err(at_load.error(cause));
            }
        };
        let (service, (ready, ready_timeout_s)) = service.split();
        let (load, (timeout_s, latency)) = load.split();
        let load = ProgramTable { timeout_s, ..load };
        let server = Program::new(&service, &at_service, file)?;
        let timeout_s = ready_timeout_s.map_or(DEFAULT_READY_TIMEOUT_S, |count| count.0);
        let latency = LatencyPattern::new(&latency);
        Ok(Some(Self {
            ready: Program {
                command: Invocation::new(&ready, at_service.at("ready"))?,
                timeout: Duration::from_secs(timeout_s as u64),
                ..server.clone()
            },
            server,
            load: Program::new(&load, &at_load, file)?,
            latency: at_load.at("latency").annotate(latency)?,
        }))
    }

    pub(super) fn commands(&self) -> [&Program; 3] {
        [&self.server, &self.ready, &self.load]
    }
}
