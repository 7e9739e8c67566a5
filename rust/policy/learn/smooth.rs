// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Turns the noisy steps of a sweep into curves.

use super::tally::Tally;
use crate::{Fixed, List, Point, Profile, Result, Sample};
use core::iter;

/// The profile for a cache of `ways`. Past the last step it is flat if `is_flat`; if not, only the
/// whole cache is missing, which a sweep cannot give away.
pub(super) fn profile(steps: &[Tally], ways: u32, is_flat: bool) -> Result<Profile> {
    let mut misses = falling(steps.iter().map(Tally::misses_per_kiloinstruction))?;
    let mut cpi = falling(steps.iter().map(Tally::cpi))?;
    for curve in [&mut misses, &mut cpi] {
        let next = match **curve {
            [.., a, b, c] if !is_flat => (c - (a - b).min(b - c)).max(c / Fixed::whole(2)),
            _ => curve.last().copied().unwrap_or(Fixed::ONE),
        };
        (curve.len()..ways as usize).try_for_each(|_| curve.push(next))?;
    }

    let all = Tally::sum(steps);
    let gigahertz = Fixed::ratio(all.cycles, all.run_time_ns.max(1));
    let mbps_per_miss = gigahertz * Fixed::whole(Sample::LINE_BYTES as u32);
    Profile::new(iter::zip(&cpi, &misses).map(|(&cpi, &misses)| Point {
        ipc: (Fixed::ONE / cpi).max(Fixed::from_bits(1)),
        misses_per_kilocycle: misses / cpi,
        bandwidth_mbps: misses / cpi * mbps_per_miss,
    }))
}

/// The nearest sequence to `values` that never rises, since more cache does no harm. Each run of
/// values that rises is replaced by its mean.
fn falling(values: impl Iterator<Item = Fixed>) -> Result<List<Fixed>> {
    let mut curve = List::collect(values)?;
    let mut rest = &mut *curve;
    while !rest.is_empty() {
        // The next level is the highest mean of any prefix.
        let means = iter::zip(&*rest, 1..).scan(Fixed::ZERO, |sum, (&value, count)| {
            *sum += value;
            Some((*sum / Fixed::whole(count), count as usize))
        });
        let (level, count) = means.max().unwrap_or_default();
        let (run, later) = rest.split_at_mut_checked(count).unwrap_or_default();
        run.fill(level);
        rest = later;
    }
    Ok(curve)
}
