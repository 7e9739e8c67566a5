// SPDX-License-Identifier: GPL-2.0

//! Balances contention between caches and divides each; see `Documentation/dc.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::dc::DivideAndContent,
    name: "corral_dc",
    description: "Corral plugin that balances contention between caches and divides each",
}
