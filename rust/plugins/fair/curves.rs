// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A program's curves as a table, which the search reads many thousands of times.

use super::arithmetic::{floor, plus, times};
use corral_policy::{Curve, Fixed, List, Profile, Result};

/// No value in a table is larger, so that the model's arithmetic cannot overflow.
const MAX_VALUE: Fixed = Fixed::whole(1 << 20);

/// A curve from one whole number of ways to the next.
#[derive(Clone, Copy)]
struct Segment {
    start: Fixed,
    rise: Fixed,
}

#[derive(Clone, Copy)]
struct Row {
    pressure: Segment,
    slowdown: Segment,
    demand_mbps: Segment,
}

/// The curves of some threads of one program, with a row for each number of ways from 0.
pub(super) struct Curves(List<Row>);

impl Curves {
    /// The curves of that many `threads`, up to `ways`.
    pub(super) fn new(profile: &Profile, threads: u32, ways: u32) -> Result<Self> {
        // Programs that never miss still split a way evenly.
        const MIN_PRESSURE: Fixed = Fixed::ratio(1, 100_000);
        const MIN_SLOWDOWN: Fixed = Fixed::ratio(1, 2);

        let segments = |curve: &Curve, factor: u32, least: Fixed| {
            let at = |ways| curve.at(ways) * Fixed::whole(factor);
            List::collect(
                (0..=ways.saturating_add(2)).map(|ways| at(ways).max(least).min(MAX_VALUE)),
            )
        };
        let pressure = segments(&profile.misses_per_kilocycle, threads, MIN_PRESSURE)?;
        let slowdown = segments(&profile.slowdown, 1, MIN_SLOWDOWN)?;
        let demand = segments(&profile.bandwidth_mbps, threads, Fixed::ZERO)?;
        let segment = |values: &[Fixed], index: usize| match values.get(index..) {
            Some(&[start, end, ..]) => Segment {
                start,
                rise: end - start,
            },
            _ => Segment {
                start: Fixed::ONE,
                rise: Fixed::ZERO,
            },
        };
        let rows = (0..=ways as usize).map(|index| Row {
            pressure: segment(&pressure, index.saturating_add(1)),
            slowdown: segment(&slowdown, index),
            demand_mbps: segment(&demand, index),
        });
        List::collect(rows).map(Self)
    }

    /// The misses per 1,000 cycles that the threads would have with one way more than `ways`.
    pub(super) fn pressure(&self, ways: Fixed) -> Fixed {
        self.read(ways, |row| row.pressure)
    }

    pub(super) fn slowdown(&self, ways: Fixed) -> Fixed {
        self.read(ways, |row| row.slowdown)
    }

    pub(super) fn demand_mbps(&self, ways: Fixed) -> Fixed {
        self.read(ways, |row| row.demand_mbps)
    }

    fn read(&self, ways: Fixed, column: impl Fn(&Row) -> Segment) -> Fixed {
        let row = self.0.get(floor(ways));
        row.map(column)
            .map_or(Fixed::ONE, |Segment { start, rise }| {
                plus(start, times(rise, ways.fraction()))
            })
    }
}
