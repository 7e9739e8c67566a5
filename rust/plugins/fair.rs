// SPDX-License-Identifier: GPL-2.0

//! Searches placement, masks and caps for fairness; see `Documentation/fair.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::fair::Fair,
    name: "corral_fair",
    description: "Corral plugin that searches placement, masks and caps for fairness",
}
