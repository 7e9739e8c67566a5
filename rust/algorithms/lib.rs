// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What several policies share. A plugin outside this tree can use all of it.
//!
//! | Job | Modules |
//! |---|---|
//! | Find the threads that load the machine | [`busy`], [`competitors`] |
//! | Learn and predict what sharing a cache costs | [`learn`], [`denoise`], [`class`], [`contention`] |
//! | Divide a cache | [`cluster`], [`lookahead()`], [`partition`], [`cache_allocation`] |
//! | Place threads on caches or groups | [`domains`], [`placement`], [`balance`] |
//! | Place threads on big and small cores | [`speedup`], [`core_assignment`], [`aid`] |
//! | Divide cores between applications | [`allocators`], [`scaf`], [`desire`] |
//!
//! This crate is no part of `corral.ko`. Each plugin's module gets a copy of the functions that it
//! calls, so the crate must have no `static`.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

pub mod aid;
pub mod allocators;
pub mod balance;
pub mod busy;
pub mod cache_allocation;
pub mod class;
pub mod cluster;
pub mod competitors;
pub mod contention;
pub mod core_assignment;
pub mod denoise;
pub mod desire;
pub mod domains;
pub mod learn;
mod lookahead;
pub mod partition;
pub mod placement;
pub mod scaf;
pub mod speedup;

pub use class::Class;
pub use lookahead::lookahead;
pub use partition::{Member, Partition};
