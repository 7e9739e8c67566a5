// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Turns the noisy steps of a sweep into curves.
//!
//! The classes are only a few percent of slowdown apart, which is about the noise of one step.

use super::counts::Counts;
use core::iter;
use corral_policy::{Fixed, List, Point, Profile, Result, Sample};

/// How far a step is drawn towards what its misses predict,
const PULL: Fixed = Fixed::ratio(2, 3);
/// counting this much of the distance at most. More is not noise.
const MAX_NOISE: Fixed = Fixed::ratio(3, 100);

/// The profile for a cache of `ways`. Past the last step it is flat if `is_flat`; if not, only the
/// whole cache is missing, which a sweep cannot give away.
pub(super) fn profile(steps: &[Counts], ways: u32, is_flat: bool) -> Result<Profile> {
    let mut misses = List::collect(steps.iter().map(Counts::misses_per_kilocycle))?;
    make_falling(&mut misses);
    let mut ipc = List::collect(steps.iter().map(|step| Fixed::ONE / step.cpi()))?;
    follow_misses(&mut ipc, &misses)?;
    let mut cpi = List::collect(ipc.iter().map(|&ipc| Fixed::ONE / ipc))?;
    make_falling(&mut cpi);

    for curve in [&mut misses, &mut cpi] {
        let next = match **curve {
            [.., a, b, c] if !is_flat => (c - (a - b).min(b - c)).max(c / Fixed::whole(2)),
            _ => curve.last().copied().unwrap_or(Fixed::ONE),
        };
        (curve.len()..ways as usize).try_for_each(|_| curve.push(next))?;
    }

    let all = Counts::sum(steps);
    let gigahertz = Fixed::ratio(all.cycles, all.run_time_ns.max(1));
    let mbps_per_miss = gigahertz * Fixed::whole(Sample::LINE_BYTES as u32);
    Profile::new(iter::zip(&cpi, &misses).map(|(&cpi, &misses)| Point {
        ipc: (Fixed::ONE / cpi).max(Fixed::from_bits(1)),
        misses_per_kilocycle: misses,
        bandwidth_mbps: misses * mbps_per_miss,
    }))
}

/// Draws `ipc` towards the line through it that falls with the `misses`, as it would if each miss
/// cost the same. Misses vary far more than IPC, so the same noise hides much less of their shape.
fn follow_misses(ipc: &mut [Fixed], misses: &[Fixed]) -> Result {
    let (x, y) = (deviations(misses)?, deviations(ipc)?);
    let slope = (dot(&x, &y) / dot(&x, &x)).min(Fixed::ZERO);
    let residuals = List::collect(iter::zip(&x, &y).map(|(&x, &y)| y - slope * x))?;
    for (ipc, &residual) in iter::zip(ipc, &residuals) {
        let most = *ipc * MAX_NOISE;
        *ipc -= residual.min(most).max(Fixed::ZERO - most) * PULL;
    }
    Ok(())
}

/// How far each of `values` is above their mean.
fn deviations(values: &[Fixed]) -> Result<List<Fixed>> {
    let mean = values.iter().copied().sum::<Fixed>() / Fixed::whole(values.len() as u32);
    List::collect(values.iter().map(|&value| value - mean))
}

fn dot(one: &[Fixed], other: &[Fixed]) -> Fixed {
    iter::zip(one, other).map(|(&a, &b)| a * b).sum()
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
