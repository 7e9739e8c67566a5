// SPDX-License-Identifier: GPL-2.0

//! Measures one application with some of the cache; `corralctl profile` drives it.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_profiler::Profiler,
    name: "corral_profiler",
    description: "Corral plugin that measures an application with part of the cache",
}
