// SPDX-License-Identifier: GPL-2.0

//! Cooley and Tukey's transform, by halves.

use super::{timed, Fork};
use std::{f64::consts::TAU, time::Duration};

type Complex = (f64, f64);
const SERIAL_POINTS: usize = 1024;

/// Two pure tones must give two peaks.
pub fn run<F: Fork>(points: usize) -> Option<Duration> {
    let turn = |step: usize| (TAU * (step % points) as f64 / points as f64).sin_cos();
    let roots = Vec::from_iter((0..points / 2).map(turn).map(|(sin, cos)| (cos, -sin)));
    let tones = (0..points).map(|point| (turn(5 * point), turn(777 * point)));
    let signal = Vec::from_iter(tones.map(|(a, b)| (a.1 + 2.0 * b.1, a.0 + 2.0 * b.0)));
    let mut spectrum = vec![(1.0, 1.0); points];
    let (time, ()) = timed(|| transform::<F>(&signal, 1, &mut spectrum, &roots));
    let is_right = spectrum.iter().enumerate().all(|(bin, (re, im))| {
        let peak = match bin {
            5 => 1,
            777 => 2,
            _ => 0,
        };
        (re - (peak * points) as f64).hypot(*im) < 1e-3
    });
    is_right.then_some(time)
}

fn transform<F: Fork>(
    signal: &[Complex],
    stride: usize,
    spectrum: &mut [Complex],
    roots: &[Complex],
) {
    let points = spectrum.len();
    if points == 1 {
        return spectrum[0] = signal[0];
    }
    let (even, odd) = spectrum.split_at_mut(points / 2);
    let mut halves = (
        || transform::<F>(signal, 2 * stride, even, roots),
        || transform::<F>(&signal[stride..], 2 * stride, odd, roots),
    );
    if points > SERIAL_POINTS {
        F::join(halves.0, halves.1);
    } else {
        halves.0();
        halves.1();
    }
    combine::<F>(even, odd, roots, stride);
}

fn combine<F: Fork>(even: &mut [Complex], odd: &mut [Complex], roots: &[Complex], stride: usize) {
    if even.len() > SERIAL_POINTS {
        let half = even.len() / 2;
        let (even, odd) = (even.split_at_mut(half), odd.split_at_mut(half));
        F::join(
            || combine::<F>(even.0, odd.0, roots, stride),
            || combine::<F>(even.1, odd.1, &roots[half * stride..], stride),
        );
        return;
    }
    for ((a, b), root) in even.iter_mut().zip(odd).zip(roots.iter().step_by(stride)) {
        let turned = (b.0 * root.0 - b.1 * root.1, b.0 * root.1 + b.1 * root.0);
        (*a, *b) = (
            (a.0 + turned.0, a.1 + turned.1),
            (a.0 - turned.0, a.1 - turned.1),
        );
    }
}
