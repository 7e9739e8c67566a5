// SPDX-License-Identifier: GPL-2.0

//! Runs together only the loops that fit; see `Documentation/beacon.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::beacon::Beacons,
    name: "corral_beacon",
    description: "Corral plugin that runs together only the loops that fit",
}
