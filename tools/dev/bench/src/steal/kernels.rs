// SPDX-License-Identifier: GPL-2.0

//! The papers' kernels, written once for both runtimes. Each checks its own result.

mod dense;
mod fft;
pub mod sort;

use std::time::{Duration, Instant};
use std::{f64::consts::PI, hint::black_box};

pub trait Fork {
    fn join<A: Send, B: Send>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send)
        -> (A, B);
    /// A parallel loop over the rows of a matrix, with their numbers.
    fn rows(matrix: &mut [f64], width: usize, body: impl Fn(usize, &mut [f64]) + Send + Sync);
}

macro_rules! fork {
    ($name:ident, $runtime:ident) => {
        pub struct $name;

        impl Fork for $name {
            fn join<A: Send, B: Send>(
                a: impl FnOnce() -> A + Send,
                b: impl FnOnce() -> B + Send,
            ) -> (A, B) {
                $runtime::join(a, b)
            }

            fn rows(
                matrix: &mut [f64],
                width: usize,
                body: impl Fn(usize, &mut [f64]) + Send + Sync,
            ) {
                use $runtime::prelude::*;
                let rows = matrix.par_chunks_mut(width).enumerate();
                rows.for_each(|(y, row)| body(y, row));
            }
        }
    };
}
fork!(Corral, corral_steal);
fork!(Rayon, rayon);

/// Returns how long its parallel part took, unless the result is wrong.
type Kernel = fn() -> Option<Duration>;

pub fn all<F: Fork>() -> [(&'static str, Kernel); 6] {
    [
        ("fib", || {
            let (time, result) = timed(|| fib::<F>(black_box(36)));
            (result == 14_930_352).then_some(time)
        }),
        ("fft", || fft::run::<F>(1 << 22)),
        ("lu", || dense::lu::<F>(1280)),
        ("heat", || heat::<F>(1024, 400)),
        ("strassen", || dense::strassen::<F>(1024)),
        ("sort", || sort::run::<F>(1 << 23)),
    ]
}

fn timed<R>(work: impl FnOnce() -> R) -> (Duration, R) {
    let start = Instant::now();
    let result = work();
    (start.elapsed(), result)
}

/// With no cut-off, so that it is nearly all spawning.
pub fn fib<F: Fork>(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = F::join(|| fib::<F>(n - 1), || fib::<F>(n - 2));
    a + b
}

/// Jacobi steps on a product of sines, which each step only scales.
fn heat<F: Fork>(size: usize, steps: i32) -> Option<Duration> {
    let angle = 7.0 * PI / (size - 1) as f64;
    let wave = Vec::from_iter((0..size).map(|index| (angle * index as f64).sin()));
    let first = Vec::from_iter(wave.iter().flat_map(|y| wave.iter().map(move |x| x * y)));
    let (mut now, mut next) = (first.clone(), first.clone());
    let (time, ()) = timed(|| {
        for _ in 0..steps {
            F::rows(&mut next[size..size * (size - 1)], size, |y, row| {
                let [above, level, below] = [0, 1, 2].map(|dy| &now[(y + dy) * size..][..size]);
                for x in 1..size - 1 {
                    row[x] = (above[x] + below[x] + level[x - 1] + level[x + 1]) / 4.0;
                }
            });
            std::mem::swap(&mut now, &mut next);
        }
    });
    let decay = angle.cos().powi(steps);
    let is_right = |(now, first): (&f64, f64)| (now - first * decay).abs() < 1e-9;
    now.iter().zip(first).all(is_right).then_some(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Loses the first row of every loop.
    struct Lossy;

    impl Fork for Lossy {
        fn join<A: Send, B: Send>(
            a: impl FnOnce() -> A + Send,
            b: impl FnOnce() -> B + Send,
        ) -> (A, B) {
            (a(), b())
        }

        fn rows(matrix: &mut [f64], width: usize, body: impl Fn(usize, &mut [f64]) + Send + Sync) {
            let rows = matrix.chunks_mut(width).enumerate();
            rows.skip(1).for_each(|(y, row)| body(y, row));
        }
    }

    fn are_right<F: Fork>() -> [bool; 5] {
        let times = [
            fft::run::<F>(1 << 14),
            dense::lu::<F>(100),
            heat::<F>(50, 9),
            dense::strassen::<F>(256),
            sort::run::<F>(50_001),
        ];
        times.map(|time| time.is_some())
    }

    #[test]
    fn the_kernels_are_right_and_notice_a_lost_row() {
        assert_eq!(are_right::<Corral>(), [true; 5]);
        assert_eq!(are_right::<Lossy>(), [true, false, false, true, true]);
    }
}
