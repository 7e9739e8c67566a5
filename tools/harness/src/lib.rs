// SPDX-License-Identifier: GPL-2.0

//! Runs mixes of programs under plugins, and compares the outcomes.

pub mod cgroup;
pub mod launch;
pub mod mix;
pub mod schedule;
pub mod stats;
