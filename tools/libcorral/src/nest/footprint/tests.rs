// SPDX-License-Identifier: GPL-2.0 OR MIT

use super::{
    super::space::{Affine, Loop},
    *,
};
use fastrand::Rng;
use std::collections::HashSet;

pub(in crate::nest) fn perfect_nest(trips: &[&[i64]]) -> Vec<Loop> {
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

fn estimated_over_touched(loops: &[Loop], accesses: &[Access]) -> f64 {
    let (nest, mut touched) = (Nest { loops, accesses }, HashSet::new());
    walk(&nest, &mut Vec::new(), &mut touched);
    bytes(&nest) / (8 * touched.len()) as f64
}

pub(in crate::nest) fn doubles(within: usize, address: &[i64]) -> Access {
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
fn random_nests_are_within_a_tenth_of_what_they_touch() {
    let mut rng = Rng::with_seed(1);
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
        let ratio = estimated_over_touched(loops, accesses);
        assert!((0.9..1.1).contains(&ratio), "case {case}: {ratio}");
    }
}

#[test]
fn triangles_bands_and_tiles_are_within_a_twentieth() {
    const ROW: i64 = 8 * 48;
    let is_near = |trips: &[&[i64]], address: &[i64]| {
        let accesses = [doubles(trips.len() - 1, address)];
        let ratio = estimated_over_touched(&perfect_nest(trips), &accesses);
        assert!(
            (0.95..1.05).contains(&ratio),
            "{trips:?} {address:?}: {ratio}"
        );
    };
    // The ever smaller squares of an LU decomposition, and an upper triangle by columns.
    is_near(&[&[48], &[47, -1], &[47, -1, 0]], &[0, ROW + 8, ROW, 8]);
    is_near(&[&[48], &[48, -1]], &[0, ROW + 8, ROW]);
    // The lower right triangle, whose box has rows that overlap, and one with a slope of 2.
    is_near(&[&[48], &[1, 1]], &[ROW, ROW - 8, 8]);
    is_near(&[&[24], &[1, 2]], &[0, ROW, 8]);
    // A trapezium, and a triangle that ends long before its outer loop does.
    is_near(&[&[24], &[20, 1]], &[0, ROW, 8]);
    is_near(&[&[500], &[40, -1]], &[0, ROW, 8]);
    // A square that moves along the diagonal, a triangle of tiles, and a convolution's input.
    is_near(&[&[24], &[24, 0], &[24, 0, 0]], &[0, ROW + 8, ROW, 8]);
    is_near(
        &[&[12], &[1, 1], &[4, 0, 0], &[4, 0, 0, 0]],
        &[0, 4 * ROW, 32, ROW, 8],
    );
    is_near(
        &[&[20], &[20, 0], &[3, 0, 0], &[3, 0, 0, 0]],
        &[0, 2 * ROW, 16, ROW, 8],
    );
}

#[test]
fn a_triangle_has_half_its_square_at_any_size() {
    for size in 100..1000 {
        let loops = &perfect_nest(&[&[size], &[1, 1]]);
        let accesses = &[doubles(1, &[0, 8 * size, 8])];
        let ratio = bytes(&Nest { loops, accesses }) / (4 * size * (size + 1)) as f64;
        assert!((0.95..1.05).contains(&ratio), "{size}: {ratio}");
    }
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

    let mut rng = Rng::with_seed(1);
    let mut any = |count| Vec::from_iter((0..count).map(|_| rng.i64(..) >> rng.u32(..64)));
    for _ in 0..5000 {
        let loops = &perfect_nest(&[&any(1), &any(2), &any(3)]);
        let accesses = &[doubles(2, &any(4)), doubles(2, &any(4))];
        assert!(bytes(&Nest { loops, accesses }) >= 0.0);
    }
}
