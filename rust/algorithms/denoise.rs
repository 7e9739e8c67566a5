// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Takes large errors of measurement out of a program's curves, by what holds for any program.
//!
//! - More cache does no harm. How far the IPC breaks this rule shows how large the errors are.
//! - Bandwidth is proportional to misses, so the two curves measure one shape twice.
//! - Each miss stalls a program for about the same time. So IPC falls in a line with the misses per
//!   cycle, and hardly at all where those are few.

use core::iter;
use corral_policy::{Fixed, List, Point, Profile, Result};

/// Errors with a standard deviation below 2% are no larger than those of the rules themselves.
const MIN_VARIANCE: Fixed = Fixed::ratio(2 * 2, 100 * 100);
/// The kilocycles that a miss is expected to stall a program, give or take as much again. It is
/// well below the latency of memory, since misses overlap and many are prefetches. It matters only
/// where the misses vary too little to show the true figure.
const TYPICAL_STALL: Fixed = Fixed::ratio(50, 1000);

/// The curves that `profile` most likely measured, or `None` if it is good as it is.
pub fn denoised(profile: &Profile) -> Result<Option<Profile>> {
    let (ipc, bandwidth) = (profile.ipc.values(), profile.bandwidth_mbps.values());
    let mean_ipc = mean(ipc);
    let speeds = List::collect(ipc.iter().map(|&ipc| ipc / mean_ipc))?;
    let variance = error_variance(&speeds)?;
    if variance < MIN_VARIANCE {
        return Ok(None);
    }

    let mut misses = List::collect(profile.misses_per_kilocycle.values().iter().copied())?;
    let mbps_per_miss = mean(bandwidth) / mean(&misses);
    if mbps_per_miss > Fixed::ZERO {
        for (misses, &mbps) in iter::zip(misses.iter_mut(), bandwidth) {
            *misses = mean(&[*misses, mbps / mbps_per_miss]);
        }
    }
    make_falling(&mut misses);

    let speeds = fit_to_misses(&speeds, &misses, variance)?;
    let points = iter::zip(&speeds, &misses).map(|(&speed, &misses)| Point {
        ipc: (speed * mean_ipc).max(Fixed::from_bits(1)),
        misses_per_kilocycle: misses,
        bandwidth_mbps: misses * mbps_per_miss,
    });
    Profile::new(points).map(Some)
}

/// Replaces each run of `curve` that rises by its mean, since more cache does no harm.
fn make_falling(mut curve: &mut [Fixed]) {
    while !curve.is_empty() {
        // The next level is the highest mean of any prefix.
        let means = iter::zip(&*curve, 1..).scan(Fixed::ZERO, |sum, (&value, count)| {
            *sum += value;
            Some((*sum / Fixed::whole(count), count as usize))
        });
        let (level, count) = means.max().unwrap_or_default();
        let (run, rest) = curve.split_at_mut_checked(count).unwrap_or_default();
        run.fill(level);
        curve = rest;
    }
}

/// The variance of the errors in `speeds`. The nearest rising curve takes up about half of it.
fn error_variance(speeds: &[Fixed]) -> Result<Fixed> {
    let mut nearest = List::collect(speeds.iter().rev().copied())?;
    make_falling(&mut nearest);
    let errors = iter::zip(speeds.iter().rev(), &nearest).map(|(&speed, &near)| speed - near);
    let errors = List::collect(errors)?;
    Ok(dot(&errors, &errors) * Fixed::ratio(2, errors.len() as u64))
}

/// The most likely line through `speeds`, whose mean is 1, that falls with the `misses`.
fn fit_to_misses(speeds: &[Fixed], misses: &[Fixed], variance: Fixed) -> Result<List<Fixed>> {
    const MIN_SPEED: Fixed = Fixed::ratio(1, 20);

    let mean_misses = mean(misses);
    let gains = List::collect(
        misses
            .iter()
            .map(|&misses| (mean_misses - misses) * TYPICAL_STALL),
    )?;
    // Least squares, with the typical stall as one more measurement.
    let slope = (dot(&gains, speeds) + variance) / (dot(&gains, &gains) + variance);
    let speed = |&gain: &Fixed| (Fixed::ONE + slope.max(Fixed::ZERO) * gain).max(MIN_SPEED);
    List::collect(gains.iter().map(speed))
}

fn mean(values: &[Fixed]) -> Fixed {
    values.iter().copied().sum::<Fixed>() / Fixed::whole(values.len() as u32)
}

fn dot(one: &[Fixed], other: &[Fixed]) -> Fixed {
    iter::zip(one, other).map(|(&a, &b)| a * b).sum()
}
