// SPDX-License-Identifier: GPL-2.0

//! Records one application on one type of core; `corralctl train` drives it.

#![forbid(unsafe_code)]

corral::plugin! {
    policy: corral_recorder::Recorder,
    name: "corral_recorder",
    description: "Corral plugin that records an application's counters on one type of core",
}
