// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stands between a program and libgomp.
//!
//! Every call reaches libgomp with its own arguments and returns libgomp's own result. The only
//! changes are a delay before some requests for a chunk, and a wrapper around each region's body.

mod abi;
mod context;
mod loops;
mod region;
mod runtime;
mod scope;
