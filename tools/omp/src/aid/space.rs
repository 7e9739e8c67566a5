// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Numbers the iterations of a loop from 0, whatever its bounds and stride.

use std::ops::Range;

/// The values of a loop's variable. Signed ones are held as their bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Space {
    up: bool,
    start: u64,
    end: u64,
    step: u64,
}

/// Some iterations, as values of the loop's variable.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk {
    pub(crate) first: u64,
    /// The value at which they stop.
    pub(crate) bound: u64,
    pub(crate) step: u64,
    pub(crate) is_last: bool,
}

impl Space {
    /// A loop over `long`. There is none with a step of 0.
    pub(crate) fn signed(start: i64, end: i64, step: i64) -> Option<Self> {
        let up = step > 0;
        let end = if up { end.max(start) } else { end.min(start) };
        Self::new(up, start as u64, end as u64, step as u64)
    }

    /// A loop over `unsigned long long`. Downwards, `step` is the stride's two's complement.
    pub(crate) fn unsigned(up: bool, start: u64, end: u64, step: u64) -> Option<Self> {
        let end = if up { end.max(start) } else { end.min(start) };
        Self::new(up, start, end, step)
    }

    /// A loop that includes `last`. There is none that spans all 64 bits.
    pub(crate) fn inclusive(first: i128, last: i128, step: i128) -> Option<Self> {
        let count = if (last - first).signum() == -step.signum() {
            0
        } else {
            (last - first).checked_div(step)? + 1
        };
        let span = u64::try_from(count * step.abs()).ok()?;
        let end = first + i128::from(span) * step.signum();
        Self::new(step > 0, first as u64, end as u64, step as u64)
    }

    fn new(up: bool, start: u64, end: u64, step: u64) -> Option<Self> {
        (step != 0).then_some(Self {
            up,
            start,
            end,
            step,
        })
    }

    pub(super) fn count(&self) -> u64 {
        let magnitude = |bits: u64| if self.up { bits } else { bits.wrapping_neg() };
        magnitude(self.end.wrapping_sub(self.start)).div_ceil(magnitude(self.step))
    }

    /// The chunk that ends at `count` stops at the loop's own bound: the next value may not exist.
    pub(super) fn values(&self, iterations: Range<u64>, count: u64) -> Chunk {
        let is_last = iterations.end == count;
        let value = |index: u64| self.start.wrapping_add(index.wrapping_mul(self.step));
        let bound = if is_last {
            self.end
        } else {
            value(iterations.end)
        };
        Chunk {
            first: value(iterations.start),
            bound,
            step: self.step,
            is_last,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inclusive_loop_has_its_last_value() {
        let count = |first, last, step| Some(Space::inclusive(first, last, step)?.count());
        assert_eq!(count(0, 9, 1), Some(10));
        assert_eq!(count(0, 9, 4), Some(3));
        assert_eq!(count(5, 5, -3), Some(1));
        assert_eq!(count(9, -9, -9), Some(3));
        assert_eq!(count(1, 0, 7), Some(0));
        assert_eq!(count(1, u64::MAX.into(), 1), Some(u64::MAX));
        assert_eq!(count(0, u64::MAX.into(), 1), None);
        assert_eq!(count(0, 9, 0), None);
    }
}
