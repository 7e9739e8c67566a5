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

    /// The first value of `iterations`, and the bound at which they stop.
    ///
    /// The last chunk stops at the loop's own bound, since the value after it may not exist.
    pub(super) fn values(&self, iterations: Range<u64>, is_last: bool) -> [u64; 2] {
        let value = |index: u64| self.start.wrapping_add(index.wrapping_mul(self.step));
        let bound = match is_last {
            true => self.end,
            false => value(iterations.end),
        };
        [value(iterations.start), bound]
    }
}
