// SPDX-License-Identifier: GPL-2.0

//! The perf events that count a core's accesses to the L3 and its misses there.
//!
//! AMD's codes are those of `tools/perf/pmu-events/arch/x86/amdzen*` in Linux.

use super::leaves::{Leaves, Vendor, Zen};

/// The most raw events that add up to one count.
pub(crate) const MAX_PARTS: usize = 3;

/// `l2_cache_req_stat.ic_dc_miss_in_l2`: the L1s' requests that miss the L2.
const L2_MISSES: u64 = 0x0964;
/// `l2_pf_miss_l2_hit_l3` and `l2_pf_miss_l2_l3`: the L2's prefetches. A line that they fetch in
/// time is an L2 hit to all other events here, and most lines of a stream are such.
const L2_PREFETCHES_FROM_L3: u64 = 0xff71;
const L2_PREFETCHES_PAST_L3: u64 = 0xff72;
/// `ls_refills_from_sys` and `ls_hw_pf_dc_fill`, from local and remote memory.
const L1_DEMANDS_FROM_MEMORY: u64 = 0x4843;
const L1_PREFETCHES_FROM_MEMORY: u64 = 0x485a;
/// `ls_any_fills_from_sys.dram_io_all`, which covers those two.
const L1_FILLS_FROM_MEMORY: u64 = 0x4844;
/// `l2_fill_rsp_src.all` and `.dram_io_all`, which count a fill whoever asked for it.
const L2_FILLS: u64 = 0x1_0000_de65;
const L2_FILLS_FROM_MEMORY: u64 = 0x1_0000_4865;

/// How to count accesses and misses, with those of the hardware's prefetchers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheEvents {
    /// perf's generic events.
    Generic,
    /// Sums of raw events, because on AMD the generic ones count the L2.
    Raw {
        /// The events that add up to the accesses.
        references: &'static [u64],
        /// The events that add up to the misses.
        misses: &'static [u64],
    },
    /// Linux lists no events that tell memory from the L3.
    Missing,
}

impl Leaves<'_> {
    pub(super) fn cache_events(&self) -> CacheEvents {
        // AMD's metric `all_l2_cache_misses`.
        let references = &[L2_MISSES, L2_PREFETCHES_FROM_L3, L2_PREFETCHES_PAST_L3];
        match self.zen() {
            Some(Zen::Two) => CacheEvents::Raw {
                references,
                misses: &[
                    L1_DEMANDS_FROM_MEMORY,
                    L1_PREFETCHES_FROM_MEMORY,
                    L2_PREFETCHES_PAST_L3,
                ],
            },
            Some(Zen::Three | Zen::Four) => CacheEvents::Raw {
                references,
                misses: &[L1_FILLS_FROM_MEMORY, L2_PREFETCHES_PAST_L3],
            },
            Some(Zen::FiveOrLater) => CacheEvents::Raw {
                references: &[L2_FILLS],
                misses: &[L2_FILLS_FROM_MEMORY],
            },
            None if self.vendor == Vendor::Intel => CacheEvents::Generic,
            None => CacheEvents::Missing,
        }
    }
}
