// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stands between a program and libgomp.
//!
//! Without AID, every call reaches libgomp with its own arguments and returns libgomp's own result.
//! The only changes are a delay before some requests for a chunk, and a wrapper around each
//! region's body. With AID, the [`dealer`] answers those requests.

mod abi;
mod context;
mod dealer;
mod entry;
mod loops;
mod member;
mod region;
mod runtime;
mod scope;
mod shape;
