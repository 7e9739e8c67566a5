// SPDX-License-Identifier: GPL-2.0

//! Divides each cache for fairness; see `Documentation/lfoc.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::lfoc::Lfoc,
    name: "corral_lfoc",
    description: "Corral plugin that divides each last-level cache for fairness",
}
