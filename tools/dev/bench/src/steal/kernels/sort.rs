// SPDX-License-Identifier: GPL-2.0

//! A merge sort whose merges are parallel too.

use super::{timed, Fork};
use std::time::Duration;

const SERIAL_ITEMS: usize = 2048;

pub fn run<F: Fork>(length: u32) -> Option<Duration> {
    let (mut items, mut spare) = (Vec::from_iter(0..length), vec![1; length as usize]);
    fastrand::Rng::with_seed(1).shuffle(&mut items);
    let (time, ()) = timed(|| sort::<F, _>(&mut items, &mut spare, false));
    items.into_iter().eq(0..length).then_some(time)
}

pub fn sort<F: Fork, T: Copy + Ord + Send + Sync>(
    items: &mut [T],
    spare: &mut [T],
    into_spare: bool,
) {
    if items.len() <= SERIAL_ITEMS {
        items.sort_unstable();
        if into_spare {
            spare.copy_from_slice(items);
        }
        return;
    }
    let half = items.len() / 2;
    let ((low, high), spares) = (items.split_at_mut(half), spare.split_at_mut(half));
    F::join(
        || sort::<F, T>(low, spares.0, !into_spare),
        || sort::<F, T>(high, spares.1, !into_spare),
    );
    let (from, to) = if into_spare {
        (items, spare)
    } else {
        (spare, items)
    };
    merge::<F, T>(&from[..half], &from[half..], to);
}

fn merge<F: Fork, T: Copy + Ord + Send + Sync>(a: &[T], b: &[T], merged: &mut [T]) {
    let (a, b) = if a.len() < b.len() { (b, a) } else { (a, b) };
    if merged.len() > SERIAL_ITEMS {
        let a = a.split_at(a.len() / 2);
        let b = b.split_at(b.partition_point(|item| *item < a.1[0]));
        let (low, high) = merged.split_at_mut(a.0.len() + b.0.len());
        F::join(
            || merge::<F, T>(a.0, b.0, low),
            || merge::<F, T>(a.1, b.1, high),
        );
        return;
    }
    let (mut i, mut j) = (0, 0);
    for place in merged {
        let is_from_a = j == b.len() || (i < a.len() && a[i] <= b[j]);
        *place = if is_from_a { a[i] } else { b[j] };
        (i, j) = (i + usize::from(is_from_a), j + usize::from(!is_from_a));
    }
}
