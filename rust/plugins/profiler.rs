// SPDX-License-Identifier: GPL-2.0

//! Measures one application with some of the cache; `corralctl profile` drives it.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::profiler::Profiler,
    name: "corral_profiler",
    description: "Corral plugin that measures an application with part of the cache",
}
