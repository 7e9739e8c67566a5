// SPDX-License-Identifier: GPL-2.0

//! Runs Corral's policies on profiles of programs. `Documentation/develop/simulator.rst` is its manual.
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
mod catalog;
pub mod command;
pub mod hybrid;
mod library;
mod machine;
mod meter;
mod noise;
pub mod profiles;
pub mod programs;
pub mod replay;
mod report;
pub mod scale;
mod scheduler;
mod seat;
mod sheet;
mod simulation;
pub mod synthetic;
pub mod timesharing;
pub mod traces;
pub mod workloads;
mod world;

pub use catalog::{Catalog, Choice};
pub use corral_policy as policy;
pub use library::Library;
pub use seat::Record;
pub use sheet::read_text;
pub use simulation::{simulate, simulate_named, Mode, Outcome, Program, Setup};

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
