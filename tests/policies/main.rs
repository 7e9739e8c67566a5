// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of the plugin API, the algorithms and the plugins, as one program, which is
//! quicker to build than many. A test of one plugin alone is in that plugin's `tests.rs`.

// KUnit shares the fixtures, and uses other parts of them.
#[allow(dead_code)]
mod fixtures {
    pub(crate) mod hybrid;
    pub(crate) mod live;
    pub(crate) mod mix;
    pub(crate) mod scene;
    pub(crate) mod stage;
}
use fixtures::{hybrid, live, mix, scene, stage};

mod allocators;
mod catalogue;
mod core_assignment;
mod learning;
mod liars;
mod model;
mod model_file;
mod placement;
mod placement_sleepers;
mod plans;
mod priorities;
mod scaf;
mod sharing;
mod siblings;
mod sleepers;
mod survey;
mod values;

#[path = "../../rust/plugins/beacon/tests.rs"]
mod beacon;
#[path = "../../rust/plugins/dc/tests.rs"]
mod dc;
#[path = "../../rust/plugins/dino/tests.rs"]
mod dino;
#[path = "../../rust/plugins/elastic/tests.rs"]
mod elastic;
#[path = "../../rust/plugins/fair/tests.rs"]
mod fair;
#[path = "../../rust/plugins/lfoc/tests.rs"]
mod lfoc;
#[path = "../../rust/plugins/profiler/tests.rs"]
mod profiler;
#[path = "../../rust/plugins/recorder/tests.rs"]
mod recorder;
