// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How a program behaves with each amount of cache.

use crate::{Error, Fixed, List, Result, WayMask};

/// A value for each number of ways from 1 up. It has at least one.
#[derive(Debug)]
pub struct Curve(List<Fixed>);

impl Curve {
    /// The curve through `values`, of which the first is for one way.
    pub fn new(values: impl IntoIterator<Item = Fixed>) -> Result<Self> {
        let values = List::collect(values)?;
        if (1..=WayMask::LIMIT as usize).contains(&values.len()) {
            Ok(Self(values))
        } else {
            Err(Error::Other("a curve needs from 1 to 32 points"))
        }
    }

    /// The value at each number of ways, starting with one.
    pub fn values(&self) -> &[Fixed] {
        &self.0
    }

    /// The value at `ways`. The curve is flat past its end, and extended in a line to 0 ways.
    pub fn at(&self, ways: u32) -> Fixed {
        const LEAST: Fixed = Fixed::ratio(1, 1_000_000);
        let point = |index: usize| *self.0.get(index).or(self.0.last()).unwrap_or(&LEAST);
        match ways.checked_sub(1) {
            Some(index) => point(index as usize),
            None => (point(0) + point(0) - point(1)).max(LEAST),
        }
    }

    /// The value at a fraction of a way, by linear interpolation.
    pub fn between(&self, ways: Fixed) -> Fixed {
        let below = self.at(ways.floor());
        below + (self.at(ways.floor().saturating_add(1)) - below) * ways.fraction()
    }
}

/// What one thread of a program does with some number of ways to itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Point {
    /// Instructions per cycle.
    pub ipc: Fixed,
    /// Last-level cache misses per 1,000 cycles.
    pub misses_per_kilocycle: Fixed,
    /// Memory bandwidth in MB/s.
    pub bandwidth_mbps: Fixed,
}

/// The curves of one program, all of the same length.
#[derive(Debug)]
#[non_exhaustive]
pub struct Profile {
    /// Instructions per cycle.
    pub ipc: Curve,
    /// Its best IPC over the IPC with that many ways.
    pub slowdown: Curve,
    /// Last-level cache misses per 1,000 cycles.
    pub misses_per_kilocycle: Curve,
    /// Memory bandwidth in MB/s.
    pub bandwidth_mbps: Curve,
}

impl Profile {
    /// The profile with these `points`, of which the first is for one way.
    pub fn new(points: impl Iterator<Item = Point> + Clone) -> Result<Self> {
        if points.clone().any(|point| point.ipc <= Fixed::ZERO) {
            return Err(Error::Other("a profile needs an IPC above 0"));
        }
        let best = points
            .clone()
            .map(|point| point.ipc)
            .max()
            .unwrap_or(Fixed::ONE);
        let curve = |value: &dyn Fn(Point) -> Fixed| Curve::new(points.clone().map(value));
        Ok(Self {
            ipc: curve(&|point| point.ipc)?,
            slowdown: curve(&|point| best / point.ipc)?,
            misses_per_kilocycle: curve(&|point| point.misses_per_kilocycle.max(Fixed::ZERO))?,
            bandwidth_mbps: curve(&|point| point.bandwidth_mbps.max(Fixed::ZERO))?,
        })
    }

    /// The number of points.
    pub fn ways(&self) -> u32 {
        self.ipc.values().len() as u32
    }

    /// Last-level cache misses per 1,000 instructions with that many `ways`.
    pub fn misses_per_kiloinstruction(&self, ways: Fixed) -> Fixed {
        self.misses_per_kilocycle.between(ways) / self.ipc.between(ways)
    }

    /// Its points, starting with that for one way.
    pub fn points(&self) -> impl Iterator<Item = Point> + Clone + '_ {
        (1..=self.ways()).map(|ways| Point {
            ipc: self.ipc.at(ways),
            misses_per_kilocycle: self.misses_per_kilocycle.at(ways),
            bandwidth_mbps: self.bandwidth_mbps.at(ways),
        })
    }

    /// A copy.
    pub fn try_clone(&self) -> Result<Self> {
        Self::new(self.points())
    }
}
