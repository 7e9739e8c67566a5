// SPDX-License-Identifier: GPL-2.0

//! Runs mixes of programs under plugins, and compares the outcomes, by the method of the
//! thesis's Het-Harness. `Documentation/guide/compare.rst` is its manual.
//!
//! The benchmarks and `corralctl compare` share the lower half: [`launch`] starts a program in
//! its [`cgroup`], [`mix`] keeps several running and [`schedule`] interleaves the variants.
//! On top of that, a [`comparison`] turns a user's [`workload`]
//! into [`results`], and [`report`] shows the figures that follow from them.

pub mod account;
pub mod cgroup;
pub mod comparison;
mod figures;
pub mod launch;
pub mod lock;
pub mod mix;
pub mod report;
pub mod results;
pub mod schedule;
pub mod workload;
