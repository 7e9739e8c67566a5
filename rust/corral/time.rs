// SPDX-License-Identifier: GPL-2.0

//! The clock and the tick.

use kernel::time::{ClockSource, Monotonic};

/// A deadline that never comes.
pub(crate) const NEVER: u64 = u64::MAX;

pub(crate) fn now_ns() -> u64 {
    Monotonic::ktime_get() as u64
}

pub(crate) const fn tick_ns() -> u64 {
    1_000_000_000 / kernel::bindings::CONFIG_HZ as u64
}
