// SPDX-License-Identifier: GPL-2.0

//! Runs mixes of programs under plugins, and compares the outcomes, by the method of the
//! thesis's Het-Harness. `Documentation/guide/compare.rst` is its manual.
//!
//! The benchmarks and `corralctl compare` share the lower half: [`launch`] starts a program in
//! its [`cgroup`], [`mix`] keeps several running and [`schedule`] interleaves the variants.
//! On top of that, a [`comparison`] turns a user's [`workload`] into [`results`], and [`report`]
//! presents them.

pub mod account;
mod analysis;
pub mod cgroup;
pub mod comparison;
#[cfg(test)]
mod fixtures;
pub mod launch;
pub mod lock;
pub mod mix;
pub mod report;
pub mod results;
pub mod schedule;
pub mod workload;
