// SPDX-License-Identifier: GPL-2.0

//! The registers of Intel RDT and AMD PQoS. Each method acts on the current CPU or its cache.

use crate::processor::{
    msr::{DELAY_0, L3_MASK_0, L3_QOS_EXT_CFG, LIMIT_0, PQR_ASSOC, QM_CTR, QM_EVTSEL},
    CpuInfo, Throttling,
};
use corral_policy::WayMask;
use kernel::{cpu::CpuId, prelude::*};
use kernel_ext::cpu;

const OCCUPANCY: u64 = 1;
const TOTAL_TRAFFIC: u64 = 2;
const ERROR_OR_UNAVAILABLE: u64 = 3 << 62;
const ABMC_ON: u64 = 1;

/// The registers of one class of service.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class {
    pub(super) ways: WayMask,
    /// In the unit of the processor's [`Throttling`]; `None` is no limit.
    pub(super) throttle: Option<u32>,
}

impl CpuInfo {
    /// Whether the processor can allocate or monitor its caches.
    pub(super) fn has_rdt(&self) -> bool {
        self.capabilities.allocation.is_ok() || self.capabilities.monitoring.is_ok()
    }

    pub(super) fn classes(&self) -> u32 {
        let allocation = self.capabilities.allocation;
        allocation.map_or(0, |allocation| allocation.classes)
    }

    /// What every class holds after a reset.
    pub(super) fn default_class(&self) -> Class {
        let allocation = self.capabilities.allocation;
        Class {
            ways: WayMask::span(0, allocation.map_or(0, |allocation| allocation.ways)),
            throttle: None,
        }
    }

    /// The throttle register of `class`, and its value for no limit.
    fn throttle_of(&self, class: u32) -> Option<(u32, u32)> {
        match self.capabilities.throttling.ok()? {
            throttling if class >= throttling.classes() => None,
            Throttling::Delay { .. } => Some((DELAY_0 + class, 0)),
            Throttling::Absolute { unlimited, .. } => Some((LIMIT_0 + class, unlimited)),
        }
    }

    pub(super) fn read_class(&self, closid: u32) -> Result<Class> {
        let ways = WayMask(self.ops.read_msr(L3_MASK_0 + closid)? as u32);
        let throttle = match self.throttle_of(closid) {
            Some((register, off)) => {
                Some(self.ops.read_msr(register)? as u32).filter(|&value| value != off)
            }
            None => None,
        };
        Ok(Class { ways, throttle })
    }

    pub(super) fn write_class(&self, closid: u32, class: Class) -> Result {
        let masked = self.ops.write_msr(L3_MASK_0 + closid, class.ways.0.into());
        let throttled = self.throttle_of(closid).map_or(Ok(()), |(register, off)| {
            let value = class.throttle.unwrap_or(off);
            self.ops.write_msr(register, value.into())
        });
        masked.and(throttled)
    }

    /// Says whose class and monitor the code that runs from now on uses.
    pub(super) fn associate(&self, closid: u32, rmid: u32) -> Result {
        let value = u64::from(closid) << 32 | u64::from(rmid);
        self.ops.write_msr(PQR_ASSOC, value)
    }

    /// Whether the traffic of every RMID is counted at the moment. The caller may sleep.
    pub(super) fn traffic_monitoring(&self) -> Result<(), &'static str> {
        let monitoring = self.capabilities.monitoring?;
        monitoring.traffic_bits?;
        // Linux 7.2 turns the mode on at boot, and resctrl can switch it on any kernel. Both do so
        // on all CPUs.
        let read = || cpu::run_on(CpuId::current(), || self.ops.read_msr(L3_QOS_EXT_CFG))?;
        if monitoring.has_abmc && read().is_ok_and(|config| config & ABMC_ON != 0) {
            return Err(
                "Linux has turned assignable counters on; booting with rdt=!abmc prevents that",
            );
        }
        Ok(())
    }

    /// This and the next take a physical RMID; see [`crate::processor::Monitoring::physical_rmid`].
    pub(super) fn occupancy_bytes(&self, rmid: u32) -> Option<u64> {
        let monitoring = self.capabilities.monitoring.ok()?;
        monitoring.occupancy.ok()?;
        let units = self.read_monitor(rmid, OCCUPANCY)?;
        Some(units.saturating_mul(monitoring.unit_bytes.into()))
    }

    /// The traffic of `rmid` since it read `last`, which this brings up to date. A monitor that
    /// is unavailable starts again from an unknown count.
    pub(super) fn traffic_bytes(&self, rmid: u32, last: &mut Option<u64>) -> Option<u64> {
        let monitoring = self.capabilities.monitoring.ok()?;
        let range = (1u64 << monitoring.traffic_bits.ok()?) - 1;
        let before = core::mem::replace(last, self.read_monitor(rmid, TOTAL_TRAFFIC));
        Some(monitoring.traffic_bytes(rmid, (*last)?.wrapping_sub(before?) & range))
    }

    fn read_monitor(&self, rmid: u32, event: u64) -> Option<u64> {
        let selector = u64::from(rmid) << 32 | event;
        self.ops.write_msr(QM_EVTSEL, selector).ok()?;
        let value = self.ops.read_msr(QM_CTR).ok()?;
        (value & ERROR_OR_UNAVAILABLE == 0).then_some(value)
    }
}
