// SPDX-License-Identifier: GPL-2.0

//! A time as a sum of terms, by non-negative least squares.
//!
//! It is the squared *relative* errors that are least, so that the longest run does not decide
//! alone. No coefficient is negative, which keeps larger inputs than those of the training in order.

const MAX_SWEEPS: usize = 100_000;
const TOLERANCE: f64 = 1e-9;

/// The normal equations, in which each run is divided by its own time. They do not grow with runs.
pub(super) struct Regression {
    products: Vec<Vec<f64>>,
    sums: Vec<f64>,
    /// For each term, what the square of its coefficient adds to the errors.
    penalties: Vec<f64>,
    runs: f64,
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

impl Regression {
    pub(super) fn new(penalties: Vec<f64>) -> Self {
        let terms = penalties.len();
        Self {
            products: vec![vec![0.0; terms]; terms],
            sums: vec![0.0; terms],
            penalties,
            runs: 0.0,
        }
    }

    pub(super) fn add(&mut self, terms: impl Iterator<Item = f64>, ns: f64) {
        let row = Vec::from_iter(terms.map(|term| term / ns));
        for ((products, sum), one) in self.products.iter_mut().zip(&mut self.sums).zip(&row) {
            *sum += one;
            for (product, other) in products.iter_mut().zip(&row) {
                *product += one * other;
            }
        }
        self.runs += 1.0;
    }

    /// The coefficients, by coordinate descent.
    pub(super) fn solve(&self) -> Vec<f64> {
        let mut times = vec![0.0; self.sums.len()];
        // The busiest loop goes first, and so gets the time if all runs had one size.
        let mut order = Vec::from_iter((0..times.len()).filter(|&term| self.sums[term] > 0.0));
        order.sort_by(|&a, &b| self.sums[b].total_cmp(&self.sums[a]));
        for _ in 0..MAX_SWEEPS {
            let mut moved = 0.0;
            for &index in &order {
                let (row, penalty) = (&self.products[index], self.penalties[index]);
                let slope = self.sums[index] - dot(row, &times) - penalty * times[index];
                let step = (slope / (row[index] + penalty)).max(-times[index]);
                times[index] += step;
                moved += step.abs() * self.sums[index] / self.runs;
            }
            if moved < TOLERANCE {
                break;
            }
        }
        times
    }

    /// The root of the mean squared relative error, on the runs themselves.
    pub(super) fn error(&self, times: &[f64]) -> f64 {
        let squares = Vec::from_iter(self.products.iter().map(|row| dot(row, times)));
        let sum = dot(&squares, times) - 2.0 * dot(&self.sums, times) + self.runs;
        (sum.max(0.0) / self.runs).sqrt()
    }
}
