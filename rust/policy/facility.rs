// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The hardware that a machine may lack.

/// A set of hardware facilities. Each has a file under `features/` in sysfs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facilities(pub(crate) u8);

impl Facilities {
    /// None of them.
    pub const NONE: Self = Self(0);
    /// Performance counters.
    pub const COUNTERS: Self = Self(1 << 0);
    /// Way masks for the last-level cache.
    pub const CACHE_ALLOCATION: Self = Self(1 << 1);
    /// How much of that cache an application holds.
    pub const CACHE_MONITORING: Self = Self(1 << 2);
    /// Caps on memory bandwidth.
    pub const BANDWIDTH_ALLOCATION: Self = Self(1 << 3);
    /// How much memory bandwidth an application uses.
    pub const BANDWIDTH_MONITORING: Self = Self(1 << 4);
    /// Intel's classes of threads, and its score for each on each type of core.
    pub const THREAD_DIRECTOR: Self = Self(1 << 5);

    /// Each facility and the name of its file.
    pub const NAMED: [(Self, &'static str); 6] = [
        (Self::COUNTERS, "counters"),
        (Self::CACHE_ALLOCATION, "cache_allocation"),
        (Self::CACHE_MONITORING, "cache_monitoring"),
        (Self::BANDWIDTH_ALLOCATION, "bandwidth_allocation"),
        (Self::BANDWIDTH_MONITORING, "bandwidth_monitoring"),
        (Self::THREAD_DIRECTOR, "thread_director"),
    ];

    /// Both `self` and `other`.
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether all of `other` are in the set.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}
