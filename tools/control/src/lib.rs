// SPDX-License-Identifier: GPL-2.0

//! Loads, switches and configures Corral's plugins, and takes it all back.
//!
//! ```no_run
//! use corral_control::{Interruption, Selection, Transaction};
//!
//! let interruption = Interruption::catch()?;
//! let mut transaction = Transaction::default();
//! transaction.switch(&[Selection::new("elastic")?.with("period_ms", "20")?])?;
//! // Measure something, and call this now and then:
//! interruption.check()?;
//! transaction.roll_back()?;
//! # anyhow::Ok(())
//! ```

#![forbid(unsafe_code)]

pub mod module;
mod privilege;
pub mod rules;
mod selection;
pub mod shipped;
pub mod sysfs;
pub mod toml;
mod transaction;

pub use corral_signals::Interruption;
pub use privilege::is_privileged;
pub use selection::Selection;
pub use transaction::Transaction;
