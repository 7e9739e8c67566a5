// SPDX-License-Identifier: GPL-2.0

//! Spreads cache-missing threads over the groups; see `Documentation/dino.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::dino::Dino,
    name: "corral_dino",
    description: "Corral plugin that spreads cache-missing threads over the groups",
}
