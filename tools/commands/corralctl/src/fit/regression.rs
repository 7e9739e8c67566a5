// SPDX-License-Identifier: GPL-2.0

//! A nest's time as a constant plus a time for each iteration of each loop.
//!
//! It is the squared *relative* errors that are least, so that the longest run does not decide
//! alone. No time is negative, which keeps larger inputs than those of the training in order.

const MAX_SWEEPS: usize = 100_000;
const TOLERANCE: f64 = 1e-9;

/// The normal equations, in which each run is divided by its own time. They do not grow with runs.
pub(super) struct Regression {
    products: Vec<Vec<f64>>,
    sums: Vec<f64>,
    pub(super) runs: f64,
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

impl Regression {
    pub(super) fn new(loops: usize) -> Self {
        Self {
            products: vec![vec![0.0; loops + 1]; loops + 1],
            sums: vec![0.0; loops + 1],
            runs: 0.0,
        }
    }

    pub(super) fn add(&mut self, iterations: &[f64], ns: f64) {
        let row = Vec::from_iter([1.0].iter().chain(iterations).map(|count| count / ns));
        for ((products, sum), one) in self.products.iter_mut().zip(&mut self.sums).zip(&row) {
            *sum += one;
            for (product, other) in products.iter_mut().zip(&row) {
                *product += one * other;
            }
        }
        self.runs += 1.0;
    }

    /// The constant, and then each loop's time, by coordinate descent.
    pub(super) fn solve(&self) -> Vec<f64> {
        let mut times = vec![0.0; self.sums.len()];
        // The busiest loop goes first, and so gets the time if all runs had one size.
        let mut order = Vec::from_iter((0..times.len()).filter(|&term| self.sums[term] > 0.0));
        order.sort_by(|&a, &b| self.sums[b].total_cmp(&self.sums[a]));
        for _ in 0..MAX_SWEEPS {
            let mut moved = 0.0;
            for &index in &order {
                let row = &self.products[index];
                let step = ((self.sums[index] - dot(row, &times)) / row[index]).max(-times[index]);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn forecast(sizes: &[f64], ns: impl Fn(f64) -> f64, size: f64) -> f64 {
        let mut regression = Regression::new(2);
        for &size in sizes {
            regression.add(&[size, size * size], ns(size));
        }
        dot(&regression.solve(), &[1.0, size, size * size]).round()
    }

    #[test]
    fn it_finds_a_law_and_one_size_scales_with_the_inner_loop() {
        let law = |size| 500.0 + 40.0 * size + 2.0 * size * size;
        assert_eq!(forecast(&[5.0, 20.0, 50.0, 90.0], law, 200.0), law(200.0));
        assert_eq!(forecast(&[10.0], |_| 300.0, 100.0), 30_000.0);
    }

    #[test]
    fn a_time_that_falls_with_the_size_gives_no_negative_forecast() {
        assert!(forecast(&[10.0, 20.0, 30.0], |size| 1000.0 - size * size, 1000.0) > 0.0);
    }
}
