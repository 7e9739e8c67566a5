// SPDX-License-Identifier: GPL-2.0

//! What CPUID says about Intel RDT and AMD PQoS, and what Linux makes of that.

use super::{
    leaves::{bit, Leaves, Vendor, EXTENDED},
    options::Switch,
    CacheEvents, RdtOptions, TrafficCorrection,
};
use core::num::NonZeroU32;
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
    /// The NUMA nodes into which Sub-NUMA clustering divides each L3, or 1.
    pub nodes_per_cache: NonZeroU32,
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
    /// The RMIDs that a thread can be given, with the default 0.
    pub monitors: u32,
    /// The nodes of one L3 that each have their own counters for those.
    pub nodes: NonZeroU32,
    /// The bytes that one count stands for.
    pub unit_bytes: u32,
    /// Whether occupancy can be read.
    pub occupancy: Result<(), &'static str>,
    /// The bits after which the count of all traffic wraps, if that can be read.
    pub traffic_bits: Result<u32, &'static str>,
    /// For a processor that miscounts traffic.
    pub correction: Option<TrafficCorrection>,
    /// Whether it has AMD's mode in which only RMIDs that were assigned a counter count traffic.
    pub has_abmc: bool,
}

impl Monitoring {
    /// The RMID to read for what threads with `rmid` have done on the NUMA node `node`.
    pub fn physical_rmid(&self, rmid: u32, node: u32) -> u32 {
        rmid + node % self.nodes * self.monitors
    }

    /// The bytes that `units` on the traffic counter of `rmid` stand for.
    pub fn traffic_bytes(&self, rmid: u32, units: u64) -> u64 {
        let bytes = units.saturating_mul(self.unit_bytes.into());
        match self.correction {
            Some(correction) if rmid > correction.last_exact_rmid => correction.factor.of(bytes),
            _ => bytes,
        }
    }
}

fn classes(highest: u32) -> u32 {
    (highest & 0xffff).min(MAX_CLASSES - 1) + 1
}

impl Capabilities {
    /// Asks `cpuid`, which takes a leaf and a subleaf.
    pub fn decode(
        cpuid: &dyn Fn(u32, u32) -> [u32; 4],
        options: RdtOptions,
        nodes_per_package: u32,
    ) -> Self {
        let leaves = Leaves::new(cpuid);
        let is_allowed = options.l3cat.allows(leaves.allocation_erratum());
        let allocation = leaves
            .allocation()
            .and_then(|shape| is_allowed.and(Ok(shape)));
        let throttling = leaves.throttling().and_then(|throttling| {
            options.mba.allows(None)?;
            allocation.or(Err(
                "caps come with masks, and cache allocation is unavailable",
            ))?;
            Ok(throttling)
        });
        // An Intel package has one L3, while an AMD L3 is always within one node.
        let nodes_per_cache = match (leaves.vendor, NonZeroU32::new(nodes_per_package)) {
            (Vendor::Intel, Some(nodes)) => nodes,
            _ => NonZeroU32::MIN,
        };
        Self {
            allocation,
            throttling,
            monitoring: leaves.monitoring(options, nodes_per_cache),
            cache_events: leaves.cache_events(),
            nodes_per_cache,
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

    fn monitoring(
        &self,
        options: RdtOptions,
        nodes: NonZeroU32,
    ) -> Result<Monitoring, &'static str> {
        let [eax, unit_bytes, highest, events] = self.get(0xf, 1);
        let present = bit(self.get(7, 0)[1], 12) && bit(self.get(0xf, 0)[3], 1);
        if !present || highest < nodes.get() || unit_bytes < nodes.get() {
            return Err("the processor has no L3 cache monitoring");
        }
        let extra_bits = match (eax & 0xff, self.vendor) {
            (0, Vendor::Amd) => 20,
            (0, Vendor::Hygon) => 8,
            (39.., _) => 0,
            (stated, _) => stated,
        };
        let event = |number, switch: Switch, absent| {
            bit(events, number).then_some(()).ok_or(absent)?;
            switch.allows(self.monitoring_erratum())
        };
        let occupancy = event(0, options.cmt, "the processor does not monitor occupancy");
        let traffic = event(
            1,
            options.mbmtotal,
            "the processor does not monitor memory traffic",
        );
        traffic.or(occupancy)?;
        if nodes.get() > 1 && !self.can_share_rmids(nodes.get()) {
            return Err("its L3 spans NUMA nodes, and Linux cannot monitor this model then");
        }
        let rmids = highest.min(MAX_MONITORS - 1) + 1;
        Ok(Monitoring {
            monitors: rmids / nodes,
            nodes,
            unit_bytes: unit_bytes / nodes,
            occupancy,
            traffic_bits: traffic.and(Ok(24 + extra_bits)),
            correction: self.traffic_correction(rmids),
            has_abmc: self.vendor != Vendor::Intel && bit(self.get(EXTENDED + 0x20, 0)[1], 5),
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
