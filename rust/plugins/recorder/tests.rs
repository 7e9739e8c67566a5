// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `recorder`, which are built as part of `tests/policies`.

use crate::sleepers;
use corral_recorder::Recorder;

#[test]
fn sleepers_cost_nothing() {
    sleepers::sleepers_cost_nothing::<Recorder>(|mix| {
        mix.parameters.application = 1;
        mix.view.big_cpus = mix.view.caches[0].cpus;
    });
}
