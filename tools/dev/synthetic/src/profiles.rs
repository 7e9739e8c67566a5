// SPDX-License-Identifier: GPL-2.0

//! Generates `samples/profiles/synthetic.csv`. No program was measured for it.
//!
//! With `w` ways, a program has `always + reuse / (1 + (w / knee)^steepness)` misses per 1,000
//! instructions, and each miss adds `stall` cycles to its `cpi`.

use corral_policy::Sample;
use corral_sim::{profiles::Measurement, Machine, CYCLES_PER_NS};

pub(crate) const WAYS: u32 = 11;

/// Name, `cpi`, accesses, `always`, `reuse`, `knee`, `steepness`, `stall`, write-backs per miss.
type Shape = (&'static str, f64, f64, f64, f64, f64, i32, f64, f64);

#[rustfmt::skip]
const SHAPES: [Shape; 14] = [
    // Light sharing: they fit in little cache, and miss little.
    ("light_compute",  0.42,  0.6,  0.01,  0.1, 1.0, 2, 120.0, 0.10),
    ("light_branchy",  0.80,  2.0,  0.15,  0.4, 1.0, 2, 110.0, 0.20),
    ("light_small",    0.55,  5.0,  0.05,  2.0, 0.7, 3,  90.0, 0.20),
    ("light_trickle",  0.50,  4.0,  2.00,  0.3, 2.0, 2,  30.0, 0.30),
    // Streaming: they miss whatever they are given, and prefetching hides most of the stall.
    ("stream_copy",    0.55, 30.0, 27.00,  1.0, 2.0, 2,  18.0, 0.50),
    ("stream_stencil", 0.40, 18.0, 14.00,  2.0, 2.0, 2,  10.0, 0.30),
    ("stream_scan",    0.45, 36.0, 33.00,  0.5, 2.0, 2,  14.0, 0.05),
    ("stream_sparse",  0.90, 24.0, 19.00,  1.5, 3.0, 2,  22.0, 0.20),
    // Cache sensitive.
    ("cache_mild",     0.50,  8.0,  0.20,  3.0, 2.5, 2,  55.0, 0.20),
    ("cache_knee2",    0.55, 14.0,  0.10,  8.0, 1.8, 4,  55.0, 0.20),
    ("cache_knee4",    0.60, 22.0,  0.30, 10.0, 3.5, 4,  50.0, 0.30),
    ("cache_cliff",    0.50, 30.0,  0.50, 18.0, 5.0, 8,  28.0, 0.20),
    ("cache_gradual",  0.70, 20.0,  1.00, 12.0, 3.0, 1,  55.0, 0.30),
    ("cache_chase",    1.30, 60.0,  6.00, 34.0, 4.0, 2,  50.0, 0.15),
];

/// Every synthetic program with 1 to 11 ways.
pub fn measurements() -> Vec<Measurement> {
    let rows = |shape| (1..=WAYS).map(move |ways| measurement(shape, ways));
    SHAPES.into_iter().flat_map(rows).collect()
}

fn measurement(shape: Shape, ways: u32) -> Measurement {
    let (name, cpi, accesses, always, reuse, knee, steepness, stall, write_backs) = shape;
    let misses = always + reuse / (1.0 + (f64::from(ways) / knee).powi(steepness));
    let ipc = 1.0 / (cpi + misses / 1000.0 * stall);
    let bytes_per_miss = Sample::LINE_BYTES as f64 * (1.0 + write_backs);
    Measurement {
        name: name.into(),
        ways,
        ipc,
        references_per_kiloinstruction: Some(accesses),
        misses_per_kiloinstruction: misses,
        occupancy_kb: Some((u64::from(ways) * Machine::WAY_BYTES / 1024) as f64),
        bandwidth_mbps: Some(misses * ipc * CYCLES_PER_NS * bytes_per_miss),
    }
}

#[test]
fn the_sample_file_is_up_to_date() {
    let mut generated = Vec::new();
    corral_sim::profiles::write(&mut generated, &measurements()).unwrap();
    assert!(generated == include_bytes!("../../../../samples/profiles/synthetic.csv"));
}
