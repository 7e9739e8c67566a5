// SPDX-License-Identifier: GPL-2.0

//! Balances contention between caches and divides each; see `Documentation/plugins/caches.rst`.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_dc::DivideAndContent,
    name: "corral_dc",
    description: "Corral plugin that balances contention between caches and divides each",
}
