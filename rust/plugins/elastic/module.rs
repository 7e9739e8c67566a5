// SPDX-License-Identifier: GPL-2.0

//! Lends idle cores to borrowers; see `Documentation/plugins/elastic.rst`.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_elastic::Elastic,
    name: "corral_elastic",
    description: "Corral plugin that lends the idle cores of some programs to others",
}
