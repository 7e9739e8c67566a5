// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The parameters of balancing, and the values that they take from the machine when they are 0.

use corral_policy::{Cache, Fixed};

/// The thesis states its sizes for a cache with this many ways.
const THESIS_WAYS: u64 = 11;
const THESIS_STREAMING_WAYS: u64 = 2;
const THESIS_LLC_LOAD_THRESHOLD: u64 = 5;

/// When two groups are uneven enough to be balanced.
#[derive(Clone, Copy)]
pub struct Settings {
    /// The size of a partition for streaming programs, and their LLC load; see [`streaming_ways`].
    pub streaming_ways: u32,
    /// Where the memory of one socket saturates, in MB/s; see [`peak_mbps`].
    pub peak_mbps: u32,
    /// By how many ways the LLC loads of two groups must differ. 0 is five elevenths of a cache.
    pub llc_load_threshold: u32,
    /// The part of the peak up to which bandwidth is no reason to balance.
    pub low_bandwidth_percent: u32,
    /// The part of the peak by which the bandwidth loads of two sockets must differ.
    pub bandwidth_load_percent: u32,
}

impl Settings {
    /// The values of the thesis, in proportion to the machine.
    pub const THESIS: Self = Self {
        streaming_ways: 0,
        peak_mbps: 0,
        llc_load_threshold: 0,
        low_bandwidth_percent: 15,
        bandwidth_load_percent: 35,
    };

    pub(super) fn llc_load_threshold(&self, cache: &Cache) -> u32 {
        stated_or_scaled(self.llc_load_threshold, THESIS_LLC_LOAD_THRESHOLD, cache)
    }
}

/// Where the memory of the socket of `cache` saturates, given the parameter `peak_mbps`. If that is
/// 0, it is the machine's figure, which may be unknown.
pub fn peak_mbps(cache: &Cache, parameter: u32) -> Option<u32> {
    match parameter {
        0 => cache.peak_mbps,
        _ => Some(parameter),
    }
}

/// The ways of `cache` that streaming programs share, given the parameter `streaming_ways`. If that
/// is 0, they are two elevenths of it.
pub fn streaming_ways(cache: &Cache, parameter: u32) -> u32 {
    stated_or_scaled(parameter, THESIS_STREAMING_WAYS, cache)
}

fn stated_or_scaled(stated: u32, thesis_value: u64, cache: &Cache) -> u32 {
    match stated {
        0 => Fixed::ratio(thesis_value.saturating_mul(cache.ways.into()), THESIS_WAYS)
            .round()
            .max(1),
        _ => stated,
    }
}
