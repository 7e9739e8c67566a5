// SPDX-License-Identifier: GPL-2.0

//! Gives the big cores to the threads that gain most; see `Documentation/hsp.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::hsp::Hsp,
    name: "corral_hsp",
    description: "Corral plugin that gives the big cores to the threads that gain most",
}
