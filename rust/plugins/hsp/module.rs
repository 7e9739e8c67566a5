// SPDX-License-Identifier: GPL-2.0

//! Gives the big cores to the threads that gain most; see `Documentation/plugins/hybrid.rst`.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_hsp::Hsp,
    name: "corral_hsp",
    description: "Corral plugin that gives the big cores to the threads that gain most",
}
