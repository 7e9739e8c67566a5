// SPDX-License-Identifier: GPL-2.0

//! Records one application on one type of core; `corralctl train` drives it.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::recorder::Recorder,
    name: "corral_recorder",
    description: "Corral plugin that records an application's counters on one type of core",
}
