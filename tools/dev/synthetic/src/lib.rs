// SPDX-License-Identifier: GPL-2.0

//! Made-up programs, for the samples and for benchmarks.

#![forbid(unsafe_code)]

pub mod profiles;
pub mod scale;
pub mod traces;
