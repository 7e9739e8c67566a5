// SPDX-License-Identifier: GPL-2.0

//! The simulator's tests, in one program because each takes seconds to link.

mod baselines;
mod driving;
mod hybrid;
mod reading;
mod replaying;
mod scale;
mod timesharing;

use corral_sim::profiles::{self, Profiles};

const SYNTHETIC: &str = "../../samples/profiles/synthetic.csv";
const MIXES: &str = "../../samples/profiles/mixes.csv";

fn synthetic() -> Profiles {
    profiles::read(SYNTHETIC).unwrap()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    let is_near = (actual - expected).abs() <= tolerance;
    assert!(is_near, "{actual} is not {expected}");
}
