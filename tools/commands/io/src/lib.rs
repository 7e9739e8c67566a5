// SPDX-License-Identifier: GPL-2.0

//! How Corral's commands read users' files and write their output.

#![forbid(unsafe_code)]

mod atomic_file;
pub mod chart;
pub mod escape;
mod output;
mod text_file;

pub use atomic_file::AtomicFile;
pub use output::{print, table};
pub use text_file::read_text;
