// SPDX-License-Identifier: GPL-2.0

//! What CPUID says about Intel RDT and AMD PQoS.

use super::leaves::{bit, Leaves, Vendor, EXTENDED};
use corral_policy::WayMask;

/// The size of the smallest block of per-class registers.
pub(super) const MAX_CLASSES: u32 = 64;
/// What fits in the RMID field of every processor so far.
const MAX_MONITORS: u32 = 4096;

/// What a processor can do for its L3 caches. Each error says why a part is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Way masks.
    pub allocation: Result<Allocation, &'static str>,
    /// Bandwidth limits.
    pub throttling: Result<Throttling, &'static str>,
    /// Occupancy and traffic.
    pub monitoring: Result<Monitoring, &'static str>,
    /// How to count accesses and misses.
    pub cache_events: CacheEvents,
}

/// The events that count a core's accesses to the L3 and its misses there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheEvents {
    /// perf's generic ones.
    Generic,
    /// On AMD those count the L2. These raw ones count fills from beyond it, and from memory.
    Raw {
        /// The accesses.
        references: u64,
        /// The misses.
        misses: u64,
    },
    /// There are none.
    Missing,
}

/// The shape of the way masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The bits of a mask.
    pub ways: u32,
    /// The classes of service, with the default class 0.
    pub classes: u32,
    /// The ways that devices fill too.
    pub shareable: WayMask,
    /// Whether a mask may have gaps.
    pub sparse_masks: bool,
}

/// How the bandwidth of a class is limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Throttling {
    /// Intel delays the requests of each core by a percentage.
    Delay {
        /// The classes that have a register.
        classes: u32,
        /// The step, and the least share that a core keeps.
        step_percent: u32,
        /// Whether each hyperthread has its own delay. Otherwise a core has its threads' longest.
        per_thread: bool,
    },
    /// AMD limits a class as a whole, in eighths of a GB/s.
    Absolute {
        /// The classes that have a register.
        classes: u32,
        /// The value that stands for no limit; all limits are below it.
        unlimited: u32,
    },
}

/// The shape of the monitors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Monitoring {
    /// The RMIDs, with the default 0.
    pub monitors: u32,
    /// The bytes that one count stands for.
    pub unit_bytes: u32,
    /// Whether occupancy can be read.
    pub occupancy: bool,
    /// The bits after which the count of all traffic wraps, if that can be read.
    pub traffic_bits: Option<u32>,
}

fn classes(highest: u32) -> u32 {
    (highest & 0xffff).min(MAX_CLASSES - 1) + 1
}

impl Capabilities {
    /// Asks `cpuid`, which takes a leaf and a subleaf.
    pub fn decode(cpuid: &dyn Fn(u32, u32) -> [u32; 4]) -> Self {
        let leaves = Leaves::new(cpuid);
        let allocation = leaves.allocation();
        let throttling = leaves.throttling().and_then(|throttling| match allocation {
            Ok(_) => Ok(throttling),
            Err(_) => Err("caps come with masks, and the processor has no cache allocation"),
        });
        Self {
            allocation,
            throttling,
            monitoring: leaves.monitoring(),
            cache_events: leaves.cache_events(),
        }
    }
}

impl Leaves<'_> {
    fn allocates(&self, resource: u32) -> bool {
        bit(self.get(7, 0)[1], 15) && bit(self.get(0x10, 0)[1], resource)
    }

    fn allocation(&self) -> Result<Allocation, &'static str> {
        let [eax, ebx, ecx, edx] = self.get(0x10, 1);
        if !self.allocates(1) || classes(edx) < 2 {
            return Err("the processor has no L3 cache allocation");
        }
        let ways = (eax & 0x1f) + 1;
        Ok(Allocation {
            ways,
            classes: classes(edx),
            shareable: WayMask(ebx & WayMask::span(0, ways).0),
            sparse_masks: self.vendor != Vendor::Intel || bit(ecx, 3),
        })
    }

    fn throttling(&self) -> Result<Throttling, &'static str> {
        const MISSING: &str = "the processor has no memory bandwidth allocation";
        if self.vendor != Vendor::Intel {
            let [bits, _, _, edx] = self.get(EXTENDED + 0x20, 1);
            let present = bit(self.get(EXTENDED + 8, 0)[1], 6) && (1..32).contains(&bits);
            if !present {
                return Err(MISSING);
            }
            return Ok(Throttling::Absolute {
                classes: classes(edx),
                unlimited: 1 << bits,
            });
        }
        let [eax, _, ecx, edx] = self.get(0x10, 3);
        let longest_delay = (eax & 0xfff) + 1;
        if !self.allocates(3) {
            Err(MISSING)
        } else if !bit(ecx, 2) || longest_delay >= 100 {
            Err("the processor's bandwidth delays are not linear")
        } else {
            Ok(Throttling::Delay {
                classes: classes(edx),
                step_percent: 100 - longest_delay,
                per_thread: bit(ecx, 0),
            })
        }
    }

    fn cache_events(&self) -> CacheEvents {
        let [signature, ..] = self.get(1, 0);
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        let model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
        let raw = |references, misses| CacheEvents::Raw { references, misses };
        match (self.vendor, family, model) {
            (Vendor::Intel, ..) => CacheEvents::Generic,
            // Zen 2 counts only the fills that were demanded.
            (Vendor::Amd, 0x17, 0x30..) => raw(0x5a43, 0x4843),
            (Vendor::Amd, 0x19.., _) => raw(0x5e44, 0x4844),
            _ => CacheEvents::Missing,
        }
    }

    fn monitoring(&self) -> Result<Monitoring, &'static str> {
        let [eax, unit_bytes, highest, events] = self.get(0xf, 1);
        let present = bit(self.get(7, 0)[1], 12) && bit(self.get(0xf, 0)[3], 1);
        if !present || highest == 0 || unit_bytes == 0 {
            return Err("the processor has no L3 cache monitoring");
        }
        let extra_bits = match (eax & 0xff, self.vendor) {
            (0, Vendor::Amd) => 20,
            (0, Vendor::Hygon) => 8,
            (39.., _) => 0,
            (stated, _) => stated,
        };
        Ok(Monitoring {
            monitors: highest.min(MAX_MONITORS - 1) + 1,
            unit_bytes,
            occupancy: bit(events, 0),
            traffic_bits: bit(events, 1).then_some(24 + extra_bits),
        })
    }
}

impl Throttling {
    /// The classes that have a register.
    pub fn classes(self) -> u32 {
        let (Self::Delay { classes, .. } | Self::Absolute { classes, .. }) = self;
        classes
    }
}
