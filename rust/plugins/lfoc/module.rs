// SPDX-License-Identifier: GPL-2.0

//! Divides each cache for fairness; see `Documentation/plugins/caches.rst`.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_lfoc::Lfoc,
    name: "corral_lfoc",
    description: "Corral plugin that divides each last-level cache for fairness",
}
