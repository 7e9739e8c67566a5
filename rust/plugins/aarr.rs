// SPDX-License-Identifier: GPL-2.0

//! Shares big-core time equally; see `Documentation/aarr.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::aarr::Aarr,
    name: "corral_aarr",
    description: "Corral plugin that shares big-core time equally",
}
