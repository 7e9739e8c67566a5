// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The cache that a nest needs, which may be far less than all that it touches.
//!
//! A product of matrices comes back to one of the three, and passes over the others once. What it
//! needs is what one pass of its outermost loop touches.

use super::{
    footprint,
    space::{Access, Affine, Loop, Nest},
};

/// The places in the outermost loop at which the work of a pass is sampled.
const PLACES: [f64; 3] = [1.0 / 6.0, 0.5, 5.0 / 6.0];

/// The pass in the middle of the work, which in a triangular nest is not the middle one.
fn typical_pass(nest: &Nest<'_>) -> i64 {
    let passes = PLACES.map(|place| place * nest.loops[0].trips.constant as f64);
    let work = passes.map(|pass| {
        let loops = 0..nest.loops.len();
        loops
            .map(|index| nest.iterations_in_pass(index, pass))
            .sum::<f64>()
    });
    let moment = passes.iter().zip(work).map(|(pass, work)| pass * work);
    (moment.sum::<f64>() / work.iter().sum::<f64>()) as i64
}

/// The working set of a nest that touches `footprint_bytes`. It leaves only one pass in `loops` and
/// `accesses`.
pub(super) fn bytes(loops: &mut [Loop], accesses: &mut [Access], footprint_bytes: f64) -> f64 {
    let nest = Nest { loops, accesses };
    let iterations = (0..nest.loops.len()).map(|index| nest.iterations(index));
    // One that uses each datum only a few times fills the cache with all of them as it goes.
    if iterations.sum::<f64>() < footprint_bytes {
        return footprint_bytes;
    }
    let pass = typical_pass(&nest);
    let trips = loops.iter_mut().map(|each| &mut each.trips);
    let addresses = accesses.iter_mut().map(|access| &mut access.address);
    let mut moves = false;
    for Affine { constant, steps } in trips.chain(addresses) {
        moves |= steps[0] != 0;
        *constant = constant.saturating_add(std::mem::take(&mut steps[0]).saturating_mul(pass));
    }
    // Each step of a time loop touches the same.
    if !moves {
        return footprint_bytes;
    }
    loops[0].trips.constant = 1;
    footprint::bytes(&Nest { loops, accesses }).min(footprint_bytes)
}

#[cfg(test)]
mod tests {
    use super::{
        super::footprint::tests::{doubles, perfect_nest},
        *,
    };

    const N: i64 = 300;
    const ROW: i64 = 8 * N;
    const MATRIX: i64 = N * ROW;

    /// In matrices.
    fn working_set(trips: &[&[i64]], addresses: &[&[i64]]) -> f64 {
        let loops = &mut perfect_nest(trips)[..];
        let access = |address: &&[i64]| doubles(trips.len() - 1, address);
        let accesses = &mut Vec::from_iter(addresses.iter().map(access))[..];
        let whole = footprint::bytes(&Nest { loops, accesses });
        (10.0 * bytes(loops, accesses, whole) / MATRIX as f64).round() / 10.0
    }

    #[test]
    fn a_product_needs_one_of_its_three_matrices() {
        let matrices: [&[i64]; 3] = [
            &[0, ROW, 0, 8],
            &[MATRIX, 0, 8, ROW],
            &[2 * MATRIX, ROW, 8, 0],
        ];
        assert_eq!(working_set(&[&[N], &[N], &[N]], &matrices), 1.0);
    }

    #[test]
    fn a_growing_nest_counts_where_most_of_its_work_is() {
        assert_eq!(working_set(&[&[N], &[0, 1], &[N]], &[&[0, 0, ROW, 8]]), 0.6);
    }

    #[test]
    fn a_time_loop_and_a_single_sweep_need_all_that_they_touch() {
        assert_eq!(working_set(&[&[50], &[N], &[N]], &[&[0, 0, ROW, 8]]), 1.0);
        assert_eq!(
            working_set(&[&[N], &[N]], &[&[0, ROW, 8], &[MATRIX, 0, 8]]),
            1.0
        );
    }
}
