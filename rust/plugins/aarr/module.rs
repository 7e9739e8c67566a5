// SPDX-License-Identifier: GPL-2.0

//! Shares big-core time equally; see `Documentation/plugins/hybrid.rst`.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_aarr::Aarr,
    name: "corral_aarr",
    description: "Corral plugin that shares big-core time equally",
}
