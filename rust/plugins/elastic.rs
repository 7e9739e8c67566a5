// SPDX-License-Identifier: GPL-2.0

//! Lends idle cores to malleable applications; see `Documentation/elastic.rst`.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

corral::plugin! {
    policy: corral::policy::elastic::Elastic,
    name: "corral_elastic",
    description: "Corral plugin that lends idle cores to malleable applications",
}
