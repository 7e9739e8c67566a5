// SPDX-License-Identifier: GPL-2.0

//! LU decomposition and Strassen's multiplication, each checked through a product with a vector.

use super::{timed, Fork};
use std::time::Duration;

const PANEL_ROWS: usize = 16;
const SERIAL_SIZE: usize = 64;

/// Small whole numbers, so that sums of their products are exact.
fn numbers(seed: u64, count: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| rng.i8(-4..=4).into()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn apply(matrix: &[f64], vector: &[f64]) -> Vec<f64> {
    matrix
        .chunks(vector.len())
        .map(|row| dot(row, vector))
        .collect()
}

fn add_multiple(row: &mut [f64], factor: f64, other: &[f64]) {
    row.iter_mut()
        .zip(other)
        .for_each(|(cell, other)| *cell += factor * other);
}

/// The diagonal is dominant, so it needs no pivoting.
pub fn lu<F: Fork>(size: usize) -> Option<Duration> {
    let (mut matrix, vector) = (numbers(1, size * size), numbers(2, size));
    (0..size).for_each(|y| matrix[y * size + y] = 5.0 * size as f64);
    let expected = apply(&matrix, &vector);
    let eliminate = |row: &mut [f64], panel: &[f64], first: usize| {
        for (column, pivot) in (first..).zip(panel.chunks(size)) {
            row[column] /= pivot[column];
            let factor = -row[column];
            add_multiple(&mut row[column + 1..], factor, &pivot[column + 1..]);
        }
    };
    let (time, ()) = timed(|| {
        for first in (0..size).step_by(PANEL_ROWS) {
            let rows = PANEL_ROWS.min(size - first);
            let (panel, below) = matrix[first * size..].split_at_mut(rows * size);
            for row in 1..rows {
                let (done, rest) = panel.split_at_mut(row * size);
                eliminate(&mut rest[..size], done, first);
            }
            F::rows(below, size, |_, row| eliminate(row, panel, first));
        }
    });
    let rows = || matrix.chunks(size).enumerate();
    let upper = Vec::from_iter(rows().map(|(y, row)| dot(&row[y..], &vector[y..])));
    let is_right =
        rows().all(|(y, row)| (dot(&row[..y], &upper) + upper[y] - expected[y]).abs() < 1e-6);
    is_right.then_some(time)
}

/// `size` is a power of two.
pub fn strassen<F: Fork>(size: usize) -> Option<Duration> {
    let (a, b, vector) = (
        numbers(3, size * size),
        numbers(4, size * size),
        numbers(5, size),
    );
    let (time, product) = timed(|| multiply::<F>(&a, &b, size));
    (apply(&product, &vector) == apply(&a, &apply(&b, &vector))).then_some(time)
}

/// Quadrants, from 0 at the top left to 3 at the bottom right, and their signs.
type Terms = &'static [(usize, f64)];

/// For each of the seven products: its two factors, and where it goes.
const PRODUCTS: [[Terms; 3]; 7] = [
    [
        &[(0, 1.0), (3, 1.0)],
        &[(0, 1.0), (3, 1.0)],
        &[(0, 1.0), (3, 1.0)],
    ],
    [&[(2, 1.0), (3, 1.0)], &[(0, 1.0)], &[(2, 1.0), (3, -1.0)]],
    [&[(0, 1.0)], &[(1, 1.0), (3, -1.0)], &[(1, 1.0), (3, 1.0)]],
    [&[(3, 1.0)], &[(2, 1.0), (0, -1.0)], &[(0, 1.0), (2, 1.0)]],
    [&[(0, 1.0), (1, 1.0)], &[(3, 1.0)], &[(0, -1.0), (1, 1.0)]],
    [&[(2, 1.0), (0, -1.0)], &[(0, 1.0), (1, 1.0)], &[(3, 1.0)]],
    [&[(1, 1.0), (3, -1.0)], &[(2, 1.0), (3, 1.0)], &[(0, 1.0)]],
];

fn multiply<F: Fork>(a: &[f64], b: &[f64], size: usize) -> Vec<f64> {
    let (mut result, half) = (vec![0.0; size * size], size / 2);
    if size <= SERIAL_SIZE {
        for (row, factors) in result.chunks_mut(size).zip(a.chunks(size)) {
            let terms = factors.iter().zip(b.chunks(size));
            terms.for_each(|(&factor, other)| add_multiple(row, factor, other));
        }
        return result;
    }
    let start = |quadrant: usize, y| (quadrant / 2 * half + y) * size + quadrant % 2 * half;
    let gather = |matrix: &[f64], terms: Terms| {
        let mut sum = vec![0.0; half * half];
        for (y, row) in sum.chunks_mut(half).enumerate() {
            for &(quadrant, sign) in terms {
                add_multiple(row, sign, &matrix[start(quadrant, y)..]);
            }
        }
        sum
    };
    let products = each::<F>(&PRODUCTS, &|[left, right, _]| {
        multiply::<F>(&gather(a, left), &gather(b, right), half)
    });
    for (product, [.., places]) in products.iter().zip(PRODUCTS) {
        for (y, row) in product.chunks(half).enumerate() {
            for &(quadrant, sign) in places {
                add_multiple(&mut result[start(quadrant, y)..], sign, row);
            }
        }
    }
    result
}

fn each<F: Fork>(
    products: &[[Terms; 3]],
    compute: &(dyn Fn([Terms; 3]) -> Vec<f64> + Sync),
) -> Vec<Vec<f64>> {
    if let [only] = products {
        return vec![compute(*only)];
    }
    let (first, last) = products.split_at(products.len() / 2);
    let (mut all, last) = F::join(|| each::<F>(first, compute), || each::<F>(last, compute));
    all.extend(last);
    all
}
