// SPDX-License-Identifier: GPL-2.0

//! Loads, switches and configures Corral's plugins, and takes it all back.
//!
//! ```no_run
//! use corral_control::{Interruption, PluginSpec, Transaction};
//!
//! let interruption = Interruption::catch()?;
//! let mut transaction = Transaction::default();
//! transaction.switch(&[PluginSpec::new("elastic")?.with("period_ms", "20")?])?;
//! // Measure something, and call this now and then:
//! interruption.check()?;
//! transaction.roll_back()?;
//! # anyhow::Ok(())
//! ```

#![forbid(unsafe_code)]

pub mod builtin;
pub mod module;
mod plugin_spec;
mod privilege;
pub mod rules;
pub mod settings;
pub mod sysfs;
pub mod toml;
mod transaction;

pub use corral_signals::Interruption;
pub use plugin_spec::PluginSpec;
pub use privilege::is_privileged;
pub use transaction::Transaction;
