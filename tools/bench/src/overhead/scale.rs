// SPDX-License-Identifier: GPL-2.0

//! How decisions and memory grow with the threads and the machine.
//!
//! `Documentation/benchmark-scale.rst` gives the method. Each function prints its table and returns
//! its figures. With a `folder` it makes a full run and leaves its raw runs there; without one, a
//! quick run.

mod growth;
mod policies;
mod probe;
mod rig;

pub(super) use {growth::run as in_guest, policies::run as on_host};
