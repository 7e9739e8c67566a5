// SPDX-License-Identifier: GPL-2.0

//! Searches placement, masks and caps for fairness; see `Documentation/plugins/caches.rst`.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_fair::Fair,
    name: "corral_fair",
    description: "Corral plugin that searches placement, masks and caps for fairness",
}
