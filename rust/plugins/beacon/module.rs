// SPDX-License-Identifier: GPL-2.0

//! Holds back the loops that would not fit; see `Documentation/plugins/beacon.rst`.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_beacon::Beacons,
    name: "corral_beacon",
    description: "Corral plugin that holds back the loops that would overflow cache or memory",
}
