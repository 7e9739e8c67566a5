// SPDX-License-Identifier: GPL-2.0

//! A plugin for tests: it adds to its plan without end.

#![forbid(unsafe_code)]

use corral::{policy::ThreadId, prelude::*};

plugin! {
    policy: Hoarder,
    name: "corral_test_hoarder",
    description: "Corral plugin for tests that allocates without end",
}

#[derive(Default)]
struct Hoarder;

impl Policy for Hoarder {
    type Parameters = ();

    const PERIOD_MS: u32 = 10;

    fn decide(&mut self, view: &View, (): &(), plan: &mut Plan, _: &mut Budget) -> Result {
        if view.applications.is_empty() {
            return Ok(());
        }
        (0..).try_for_each(|id| plan.confine_thread(ThreadId(id), view.cpus))
    }
}
