// SPDX-License-Identifier: GPL-2.0

//! Runs Corral's policies on profiles of programs.
//! `Documentation/develop/simulator.rst` is its manual.
//!
//! A policy gets real views and its plans are checked, as in the kernel. What the programs then
//! do is predicted by [`corral_algorithms::contention`], or replayed from traces by [`hybrid`].
//! Programs that sleep, wake and share CPUs are in [`timesharing`].
//!
//! ```
//! use corral_sim::{profiles, simulate, Catalog, Setup};
//!
//! let profiles = profiles::read("../../samples/profiles/synthetic.csv")?;
//! let mix = [profiles.get("stream_copy")?, profiles.get("cache_cliff")?];
//! let equal = Catalog::builtin().choose("equal")?;
//! let outcome = simulate(&equal, &Setup::default(), &mix)?;
//! assert_eq!(outcome.programs[0].allotment.ways.count(), 6);
//! # anyhow::Ok(())
//! ```

#![forbid(unsafe_code)]

mod baselines;
mod cache;
mod catalog;
pub mod command;
mod csv_file;
pub mod hybrid;
mod instance;
mod json;
pub mod profiles;
mod program_map;
pub mod programs;
pub mod replay;
mod report;
pub mod timesharing;
mod topology;
pub mod traces;
pub mod workloads;

pub use cache::{simulate, simulate_named, Machine, Mode, Outcome, Program, Setup};
pub use catalog::{Catalog, Choice};
pub use corral_policy as policy;
pub use instance::{Record, START_NS};
pub use program_map::ProgramMap;

/// Takes a message for the user that does not end the command.
pub type Warn<'a> = &'a dyn Fn(&str);

/// The clock of every simulated core, and of the synthetic profiles.
pub const CYCLES_PER_NS: f64 = 2.0;

/// What `corral::prelude` is in the kernel. Built with this crate as its `corral`, a plugin's
/// source becomes a simulator.
pub mod prelude {
    pub use crate::plugin;
    pub use corral_policy::prelude::*;
}

/// Declares the `main` of a simulator that has one more policy. It takes what `corral::plugin!`
/// takes in the kernel.
#[macro_export]
macro_rules! plugin {
    (policy: $policy:ty, name: $name:tt, description: $description:tt $(,)?) => {
        fn main() -> ::std::process::ExitCode {
            $crate::command::main_with::<$policy>($name, $description)
        }
    };
}
