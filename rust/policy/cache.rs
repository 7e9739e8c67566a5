// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Last-level caches that can be partitioned, and the parts of them.

use crate::CpuSet;
use core::fmt;

/// A set of cache ways; way `n` is bit `n`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WayMask(pub u32);

impl WayMask {
    /// The most ways that a cache can have.
    pub const LIMIT: u32 = u32::BITS;

    /// `count` ways from the way `first` up. Those beyond the limit are left out.
    pub fn span(first: u32, count: u32) -> Self {
        let from = |way| u32::MAX.checked_shl(way).unwrap_or(0);
        Self(from(first) & !from(first.saturating_add(count)))
    }

    /// The number of ways.
    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether `way` is in the set.
    pub fn contains(self, way: u32) -> bool {
        self.overlaps(Self::span(way, 1))
    }

    /// Whether some way is also in `other`.
    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Its lowest `count` ways.
    pub fn lowest(self, count: u32) -> Self {
        let rest = (0..count.min(Self::LIMIT)).fold(self.0, |rest, _| rest & rest.wrapping_sub(1));
        Self(self.0 & !rest)
    }

    /// Whether there is no gap between its ways.
    pub fn is_contiguous(self) -> bool {
        self == Self::span(self.0.trailing_zeros(), self.count())
    }
}

/// Prints hexadecimal digits, as resctrl does.
impl fmt::Display for WayMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

impl fmt::Debug for WayMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The processor's id of a cache. Ids are sparse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CacheId(pub u32);

/// A last-level cache whose ways a plan can allot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cache {
    /// Its name in plans.
    pub id: CacheId,
    /// The CPUs of [`crate::View::cpus`] that use it. Never empty.
    pub cpus: CpuSet,
    /// How many ways it has, from 1 to [`WayMask::LIMIT`].
    pub ways: u32,
    /// The size of one way, if it is known. Caches of one machine may differ in it.
    pub way_bytes: Option<u64>,
    /// The ways that devices or other agents fill too.
    pub shareable: WayMask,
    /// Whether a mask may have gaps.
    pub sparse_masks: bool,
    /// How many different allotments it can hold beside that of all ways. Each application with
    /// a cap needs one of its own. Beyond that, caps and then masks are dropped.
    pub classes: u32,
    /// The bandwidth at which the memory of its socket saturates, in MB/s, if it is known.
    pub peak_mbps: Option<u32>,
    /// The id of its socket. The caches of one socket share its memory bandwidth.
    pub socket: u32,
}

impl Cache {
    /// The mask of all its ways, which is what an application without an allotment has.
    pub fn all_ways(&self) -> WayMask {
        WayMask::span(0, self.ways)
    }

    /// `count` ways, leaving out the first `skipped`. They are counted from the end that is
    /// further from the shareable ways.
    pub fn span(&self, skipped: u32, count: u32) -> WayMask {
        let from_the_top = self.shareable.contains(0);
        if from_the_top {
            WayMask::span(
                self.ways.saturating_sub(skipped).saturating_sub(count),
                count,
            )
        } else {
            WayMask::span(skipped, count)
        }
    }

    /// Whether the hardware takes `mask`.
    pub fn accepts(&self, mask: WayMask) -> bool {
        mask.0 != 0
            && mask.0 & !self.all_ways().0 == 0
            && (self.sparse_masks || mask.is_contiguous())
    }
}

/// What the threads of one application may use of one cache and the memory behind it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allotment {
    /// The ways that they may fill.
    pub ways: WayMask,
    /// The most bandwidth that they may use together, in MB/s.
    pub cap_mbps: Option<u32>,
}

impl From<WayMask> for Allotment {
    fn from(ways: WayMask) -> Self {
        Self {
            ways,
            cap_mbps: None,
        }
    }
}

/// What one thread may use of every cache, apart from the rest of its application.
///
/// The threads of an application that have the same limits share a class of service, and so a cap.
/// Applications get their classes first. A thread for which none is left stays in its application's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadLimits {
    /// The ways that it has in place of its application's. Only the owner of memory may set this.
    pub ways: Option<WayMask>,
    /// It keeps only this many of its ways, the lowest.
    pub max_ways: Option<u32>,
    /// A cap on its bandwidth in MB/s, within that of its application.
    pub cap_mbps: Option<u32>,
    /// Threads with different groups share no cap.
    pub group: Option<u32>,
}
