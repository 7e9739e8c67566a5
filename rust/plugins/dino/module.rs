// SPDX-License-Identifier: GPL-2.0

//! Spreads cache-missing threads over the groups; see `Documentation/plugins/caches.rst`.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_dino::Dino,
    name: "corral_dino",
    description: "Corral plugin that spreads cache-missing threads over the groups",
}
