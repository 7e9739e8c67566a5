// SPDX-License-Identifier: GPL-2.0

//! KUnit suites: the policies as the kernel builds them, and the abstractions under `corral.ko`.
//!
//! Loading this module runs them. `tests/vm/kunit.sh` checks the results and their number.

mod abstractions;
mod aid;
mod allocators;
mod beacon;
mod capabilities;
mod cores;
mod dc;
mod elastic;
mod fair;
mod hooks;
mod hsp;
#[allow(dead_code)]
#[path = "../policies/fixtures/hybrid.rs"]
mod hybrid;
mod lfoc;
#[allow(dead_code)]
#[path = "../policies/fixtures/mix.rs"]
mod mix;
mod scaf;
#[allow(dead_code)]
#[path = "../policies/fixtures/scene.rs"]
mod scene;
mod speedup;
#[allow(dead_code)]
#[path = "../policies/fixtures/stage.rs"]
mod stage;
mod tasks;
#[path = "../../rust/corral/time.rs"]
#[expect(dead_code)]
mod time;
mod values;

use kernel::prelude::*;

module! {
    type: Suites,
    name: "corral_kunit",
    description: "KUnit tests of Corral",
    license: "GPL",
}

struct Suites;

impl kernel::Module for Suites {
    fn init(_: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
