// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Interposes the calls that a program built with GCC makes to libgomp.

mod abi;
mod entry;
mod loops;
mod region;

use crate::openmp::Family;

/// The libraries that have these entry points. LLVM's is among them.
static FAMILY: Family = Family::gnu(&abi::NAMES);
