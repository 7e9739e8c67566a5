// SPDX-License-Identifier: GPL-2.0

//! The processor that the module's parameters describe.

use crate::{cpuid, emulator, module_parameters as parameters};
use core::{num::NonZeroU32, ops::RangeInclusive};
use corral::{
    policy::WayMask,
    processor::{Capabilities, RdtOptions, TrafficCorrection},
};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    prelude::*,
};
use kernel_ext::{compat::parameter, cpu, genetlink::Socket};

/// As many registers as lie between the first throttle and the next range.
pub(crate) const MAX_CLASSES: usize = 64;
const ZEN_4: u32 = 0x00a1_0f11;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Vendor {
    Intel,
    Amd,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Big,
    Small,
    /// A small core outside the L3.
    Slow,
}

/// What the kernel's `intel_hfi` has done with Thread Director's table.
#[derive(Clone, Copy)]
pub(crate) enum Hfi {
    Unused,
    Stopped,
    Running,
    /// It runs while this group of generic netlink has a listener, as with the real driver.
    OnDemand {
        group: u32,
    },
}

/// AMD's assignable bandwidth monitoring counters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Abmc {
    Absent,
    Off,
    /// As Linux 7.2 boots, with no counter assigned.
    On,
}

/// A facility that is switched off has no registers: its number here is 0.
#[derive(Clone, Copy)]
pub(crate) struct Spec {
    /// Whether the emulator models the caches, in place of the programs' profiles.
    pub(crate) emulated: bool,
    pub(crate) vendor: Vendor,
    /// EAX of CPUID's leaf 1.
    pub(crate) signature: u32,
    pub(crate) mhz: u32,
    pub(crate) counters: u32,
    extra_counters: u32,
    /// The number of big CPUs, which come first; 0 if the processor is not hybrid.
    pub(crate) big: u32,
    first_slow: u32,
    pub(crate) thread_classes: u32,
    pub(crate) hfi: Hfi,
    pub(crate) zero_scores: bool,
    pub(crate) ways: u32,
    /// In the cache of CPU 0, and in the others.
    way_bytes: [u64; 2],
    /// The NUMA nodes of each cache.
    pub(crate) snc: NonZeroU32,
    pub(crate) snc_sharing: bool,
    pub(crate) masks: u32,
    pub(crate) throttles: u32,
    pub(crate) limit_bits: u32,
    pub(crate) rmids: u32,
    /// The bytes that CPUID states for one step of an occupancy or traffic counter.
    pub(crate) monitor_unit: u32,
    /// The width of a traffic counter.
    pub(crate) traffic_bits: u32,
    /// What would undo the error of the highest RMIDs' traffic counts.
    pub(crate) miscount: Option<TrafficCorrection>,
    pub(crate) abmc: Abmc,
    pub(crate) sparse_masks: bool,
    pub(crate) shareable: WayMask,
    pub(crate) widen: bool,
    pub(crate) counts_occupancy: bool,
    pub(crate) counts_traffic: bool,
    pub(crate) peak_mbps: u32,
    pub(crate) core_mbps: u32,
    pub(crate) near_wrap: bool,
    pub(crate) noise_percent: u32,
    pub(crate) seed: u64,
}

fn within(name: &str, value: u32, range: RangeInclusive<u32>) -> Result<u32> {
    if !range.contains(&value) {
        let (min, max) = range.into_inner();
        pr_err!("{name} is {value}, but must be from {min} to {max}\n");
        return Err(ERANGE);
    }
    Ok(value)
}

macro_rules! checked {
    ($name:ident, $range:expr) => {
        within(stringify!($name), parameter(&parameters::$name), $range)?
    };
}

macro_rules! flag {
    ($name:ident) => {
        checked!($name, 0..=1) == 1
    };
}

impl Spec {
    /// Logs the parameter that is out of range, if one is.
    pub(crate) fn from_parameters() -> Result<Self> {
        let emulated = emulator::geometry();
        if emulated.is_some() && (flag!(amd) || parameter(&parameters::big) > 0) {
            pr_err!(
                "the emulator's caches are those of an Intel processor with one type of core\n"
            );
            return Err(EINVAL);
        }
        let stated = emulator::Geometry {
            ways: checked!(ways, 1..=WayMask::LIMIT),
            way_bytes: u64::from(checked!(way_kb, 64..=1 << 16)) << 10,
            mhz: checked!(mhz, 100..=10_000),
        };
        let &emulator::Geometry {
            ways,
            way_bytes,
            mhz,
        } = emulated.as_ref().unwrap_or(&stated);
        let classes = checked!(classes, 1..=MAX_CLASSES as u32);
        let throttles = match checked!(throttles, 0..=classes) {
            0 => classes,
            some => some,
        };
        let rmids = checked!(rmids, 1..=4096);
        let counts_occupancy = flag!(cache_monitoring);
        let counts_traffic = flag!(bandwidth_monitoring);
        let big = checked!(big, 0..=nr_cpu_ids());
        let not_big = if big == 0 { 0 } else { nr_cpu_ids() - big };
        let has_director = big > 0 && !flag!(amd);
        let or = |value, default| if value == 0 { default } else { value };
        let (signature, monitor_unit, traffic_bits) = match (flag!(amd), &emulated) {
            (true, _) => (ZEN_4, 64, 44),
            (false, Some(_)) => (0, 4096, 24),
            (false, None) => (0, 81_920, 24),
        };
        let other_way_bytes = match u64::from(checked!(other_way_kb, 0..=1 << 16)) << 10 {
            0 => way_bytes,
            bytes => bytes,
        };
        let max_nodes = if flag!(amd) || emulated.is_some() {
            1
        } else {
            8
        };
        let mut spec = Self {
            emulated: emulated.is_some(),
            vendor: if flag!(amd) {
                Vendor::Amd
            } else {
                Vendor::Intel
            },
            signature: or(parameter(&parameters::signature), signature),
            mhz,
            counters: checked!(counters, 0..=64),
            extra_counters: checked!(extra_counters, 0..=64),
            big,
            first_slow: nr_cpu_ids() - checked!(slow, 0..=not_big),
            thread_classes: checked!(thread_classes, 0..=8) * u32::from(has_director),
            hfi: match checked!(hfi, 0..=3) {
                0 => Hfi::Unused,
                1 => Hfi::Stopped,
                2 => Hfi::Running,
                _ => Hfi::OnDemand {
                    group: Socket::open()?.group_id(c"thermal", c"event")?,
                },
            },
            zero_scores: flag!(zero_scores),
            ways,
            way_bytes: [way_bytes, other_way_bytes],
            snc: NonZeroU32::new(checked!(snc, 1..=max_nodes)).ok_or(ERANGE)?,
            snc_sharing: flag!(snc_sharing),
            limit_bits: checked!(limit_bits, 1..=24),
            monitor_unit: or(checked!(monitor_unit, 0..=1 << 24), monitor_unit),
            traffic_bits: or(checked!(traffic_bits, 0..=62), traffic_bits).max(24),
            miscount: None,
            abmc: match checked!(abmc, 0..=2 * u32::from(flag!(amd))) {
                0 => Abmc::Absent,
                1 => Abmc::Off,
                _ => Abmc::On,
            },
            sparse_masks: flag!(sparse_masks) || flag!(amd),
            masks: classes * checked!(cache_allocation, 0..=1),
            throttles: throttles * checked!(bandwidth_allocation, 0..=1),
            rmids: rmids * u32::from(counts_occupancy || counts_traffic),
            shareable: WayMask(checked!(shareable, 0..=WayMask::span(0, ways).0)),
            widen: flag!(widen),
            counts_occupancy,
            counts_traffic,
            peak_mbps: checked!(peak_mbps, 100..=10_000_000),
            core_mbps: checked!(core_mbps, 100..=1_000_000),
            near_wrap: flag!(near_wrap),
            noise_percent: checked!(noise, 0..=10),
            seed: parameter(&parameters::seed),
        };
        spec.miscount = spec.find_miscount();
        Ok(spec)
    }

    /// The table of that erratum is Corral's.
    fn find_miscount(&self) -> Option<TrafficCorrection> {
        let cpuid = |leaf, subleaf| cpuid::answer(self, 0, leaf, subleaf);
        let options = RdtOptions::default().with(b"rdt=mbmtotal");
        Capabilities::decode(&cpuid, options, 1)
            .monitoring
            .ok()?
            .correction
    }

    /// The generation of an AMD processor, where Hygon's are Zen 1; 0 for Intel.
    pub(crate) fn zen(&self) -> u32 {
        let family = (self.signature >> 8 & 0xf) + (self.signature >> 20 & 0xff);
        // The upper half of the model number.
        match (self.vendor, family, self.signature >> 16 & 0xf) {
            (Vendor::Intel, ..) => 0,
            (_, 0x17, 3 | 4 | 6..) => 2,
            (_, 0x19, 0 | 2..=5) => 3,
            (_, 0x19, _) => 4,
            (_, 0x1a.., _) => 5,
            _ => 1,
        }
    }

    /// The size of a way of the whole cache of `cpu`.
    pub(crate) fn way_bytes(&self, cpu: u32) -> u64 {
        let cache = |cpu| {
            CpuId::from_u32(cpu)
                .and_then(cpu::topology)
                .map(|place| (place.cache, place.socket))
        };
        self.way_bytes[usize::from(cache(cpu) != cache(0))]
    }

    /// The node of `cpu` within its cache. The CPUs take turns.
    pub(crate) fn node_in_cache(&self, cpu: u32) -> u32 {
        cpu % self.snc
    }

    pub(crate) fn kind(&self, cpu: u32) -> Kind {
        match cpu {
            _ if self.big == 0 || cpu < self.big => Kind::Big,
            _ if cpu < self.first_slow => Kind::Small,
            _ => Kind::Slow,
        }
    }

    /// AMD's kinds of core have one PMU.
    pub(crate) fn has_two_pmus(&self) -> bool {
        self.big > 0 && self.vendor == Vendor::Intel
    }

    pub(crate) fn counters_of(&self, kind: Kind) -> u32 {
        self.counters + self.extra_counters * u32::from(self.has_two_pmus() && kind == Kind::Big)
    }

    pub(crate) fn all_ways(&self) -> WayMask {
        WayMask::span(0, self.ways)
    }

    pub(crate) fn classes(&self) -> u32 {
        self.masks.max(self.throttles)
    }
}
