// SPDX-License-Identifier: GPL-2.0

//! The processor that the module's parameters describe.

use crate::{emulator, module_parameters as parameters};
use core::ops::RangeInclusive;
use corral::policy::WayMask;
use kernel::{cpu::nr_cpu_ids, prelude::*};
use kernel_ext::compat::parameter;

/// As many registers as lie between the first throttle and the next range.
pub(crate) const MAX_CLASSES: usize = 64;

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
}

/// A facility that is switched off has no registers: its number here is 0.
#[derive(Clone, Copy)]
pub(crate) struct Spec {
    /// Whether the emulator models the caches, in place of the programs' profiles.
    pub(crate) emulated: bool,
    pub(crate) vendor: Vendor,
    pub(crate) mhz: u32,
    pub(crate) counters: u32,
    /// The number of big CPUs, which come first; 0 if the processor is not hybrid.
    pub(crate) big: u32,
    first_slow: u32,
    pub(crate) thread_classes: u32,
    pub(crate) hfi: Hfi,
    pub(crate) zero_scores: bool,
    pub(crate) ways: u32,
    pub(crate) way_bytes: u64,
    pub(crate) masks: u32,
    pub(crate) throttles: u32,
    pub(crate) rmids: u32,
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
        let rmids = checked!(rmids, 1..=1024);
        let counts_occupancy = flag!(cache_monitoring);
        let counts_traffic = flag!(bandwidth_monitoring);
        let big = checked!(big, 0..=nr_cpu_ids());
        let not_big = if big == 0 { 0 } else { nr_cpu_ids() - big };
        let has_director = big > 0 && !flag!(amd);
        Ok(Self {
            emulated: emulated.is_some(),
            vendor: if flag!(amd) {
                Vendor::Amd
            } else {
                Vendor::Intel
            },
            mhz,
            counters: checked!(counters, 0..=64),
            big,
            first_slow: nr_cpu_ids() - checked!(slow, 0..=not_big),
            thread_classes: checked!(thread_classes, 0..=8) * u32::from(has_director),
            hfi: match checked!(hfi, 0..=2) {
                0 => Hfi::Unused,
                1 => Hfi::Stopped,
                _ => Hfi::Running,
            },
            zero_scores: flag!(zero_scores),
            ways,
            way_bytes,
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
        })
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
        self.counters + 2 * u32::from(self.has_two_pmus() && kind == Kind::Big)
    }

    pub(crate) fn all_ways(&self) -> WayMask {
        WayMask::span(0, self.ways)
    }

    pub(crate) fn classes(&self) -> u32 {
        self.masks.max(self.throttles)
    }

    /// The width of a traffic counter.
    pub(crate) fn traffic_bits(&self) -> u32 {
        match self.vendor {
            Vendor::Intel => 24,
            Vendor::Amd => 44,
        }
    }

    /// The bytes that one step of an occupancy or traffic counter stands for.
    pub(crate) fn monitor_unit(&self) -> u64 {
        match self.vendor {
            Vendor::Intel if self.emulated => 4096,
            Vendor::Intel => 81_920,
            Vendor::Amd => 64,
        }
    }
}
