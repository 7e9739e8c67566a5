// SPDX-License-Identifier: GPL-2.0 OR MIT

use super::{super::space::Loop, *};
use fastrand::Rng;
use std::collections::HashSet;

fn perfect_nest(trips: &[&[i64]]) -> Vec<Loop> {
    let each = |(depth, trips): (usize, &&[i64])| Loop {
        parent: depth.saturating_sub(1),
        depth,
        trips: Affine::new(trips),
    };
    trips.iter().enumerate().map(each).collect()
}

fn value(affine: &Affine, point: &[i64]) -> i64 {
    let terms = affine.steps.iter().zip(point).map(|(step, x)| step * x);
    affine.constant + terms.sum::<i64>()
}

fn walk(nest: &Nest<'_>, point: &mut Vec<i64>, touched: &mut HashSet<i64>) {
    let Some(inner) = nest.loops.get(point.len()) else {
        let address = |access: &Access| value(&access.address, point);
        return touched.extend(nest.accesses.iter().map(address));
    };
    for index in 0..value(&inner.trips, point) {
        point.push(index);
        walk(nest, point, touched);
        point.pop();
    }
}

fn doubles(within: usize, address: &[i64]) -> Access {
    Access {
        within,
        bytes: 8,
        address: Affine::new(address),
    }
}

#[test]
fn a_tetrahedron_is_counted_exactly() {
    let (loops, accesses) = (&perfect_nest(&[&[100], &[0, 1], &[0, 0, 1]]), &[]);
    let counts = [0, 1, 2].map(|index| Nest { loops, accesses }.iterations(index).round());
    assert_eq!(counts, [100.0, 4950.0, 161_700.0]);
}

#[test]
fn nearly_all_random_nests_are_within_a_tenth_of_what_they_touch() {
    let (mut rng, mut further_off) = (Rng::with_seed(1), 0);
    for case in 0..200 {
        let size = rng.i64(20..36);
        let inner: [&[i64]; 3] = [&[size, 0], &[1, 1], &[size, -1]];
        let innermost: [&[i64]; 4] = [&[size, 0, 0], &[1, 0, 1], &[1, 1, 0], &[size, -1, 0]];
        let loops = &perfect_nest(&[&[size], inner[rng.usize(..3)], innermost[rng.usize(..4)]]);
        let row = 8 * (size + rng.i64(0..10));
        let accesses = &Vec::from_iter((0..rng.usize(1..5)).map(|_| {
            let mut steps = [0, row * i64::from(rng.bool()), 8 * rng.i64(1..3)];
            rng.shuffle(&mut steps);
            let start = (rng.i64(1..3) << 20) + row * rng.i64(0..2) + 8 * rng.i64(0..3);
            doubles(2, &[start, steps[0], steps[1], steps[2]])
        }));
        let nest = Nest { loops, accesses };
        let mut touched = HashSet::new();
        walk(&nest, &mut Vec::new(), &mut touched);
        let ratio = bytes(&nest) / (8 * touched.len()) as f64;
        assert!((0.85..1.15).contains(&ratio), "case {case}: {ratio}");
        further_off += u32::from(!(0.9..1.1).contains(&ratio));
    }
    assert!(further_off <= 2, "{further_off} of 200");
}

#[test]
fn a_loop_that_never_runs_touches_nothing_and_nonsense_does_no_harm() {
    let accesses = &[
        doubles(1, &[64, i64::MIN, i64::MAX]),
        doubles(1, &[i64::MAX, 3, -5]),
    ];
    let footprint = |trips: &[&[i64]]| {
        let loops = &perfect_nest(trips);
        bytes(&Nest { loops, accesses })
    };
    assert_eq!(footprint(&[&[-3], &[9, 0]]), 0.0);
    assert!(footprint(&[&[i64::MAX], &[i64::MAX, i64::MIN]]).is_finite());
}
