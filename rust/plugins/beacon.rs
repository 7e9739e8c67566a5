// SPDX-License-Identifier: GPL-2.0

//! Holds back the loops that would not fit; see `Documentation/beacon.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::beacon::Beacons,
    name: "corral_beacon",
    description: "Corral plugin that holds back the loops that would overflow cache or memory",
}
