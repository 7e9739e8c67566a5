// SPDX-License-Identifier: GPL-2.0

//! The registers of Intel RDT and AMD PQoS. Each method acts on the current CPU or its cache.

use super::{capabilities::MOST_CLASSES, Capabilities, Processor, Throttling};
use corral_policy::WayMask;
use kernel::{prelude::*, sync::Arc};

const QM_EVTSEL: u32 = 0xc8d;
const QM_CTR: u32 = 0xc8e;
const PQR_ASSOC: u32 = 0xc8f;
const L3_MASK_0: u32 = 0xc90;
const DELAY_0: u32 = 0xd50;
const LIMIT_0: u32 = 0xc000_0200;

const OCCUPANCY: u64 = 1;
const TOTAL_TRAFFIC: u64 = 2;
const ERROR_OR_UNAVAILABLE: u64 = 3 << 62;

pub(super) fn is_writable(register: u32) -> bool {
    let per_class = |first: u32| (first..first + MOST_CLASSES).contains(&register);
    matches!(register, QM_EVTSEL | PQR_ASSOC)
        || [L3_MASK_0, DELAY_0, LIMIT_0].into_iter().any(per_class)
}

/// The registers of one class of service.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Class {
    pub(crate) ways: WayMask,
    /// In the unit of the processor's [`Throttling`]; `None` is no limit.
    pub(crate) throttle: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct Registers {
    processor: Arc<dyn Processor>,
    pub(crate) capabilities: Capabilities,
}

impl Registers {
    pub(crate) fn new(processor: Arc<dyn Processor>) -> Self {
        let capabilities = Capabilities::decode(&|leaf, subleaf| processor.cpuid(leaf, subleaf));
        Self {
            processor,
            capabilities,
        }
    }

    /// Whether there is any of them.
    pub(crate) fn exist(&self) -> bool {
        self.capabilities.allocation.is_ok() || self.capabilities.monitoring.is_ok()
    }

    pub(crate) fn classes(&self) -> u32 {
        self.capabilities.allocation.map_or(0, |it| it.classes)
    }

    /// What every class holds after a reset.
    pub(crate) fn default_class(&self) -> Class {
        Class {
            ways: WayMask::span(0, self.capabilities.allocation.map_or(0, |it| it.ways)),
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

    pub(crate) fn read_class(&self, number: u32) -> Result<Class> {
        let ways = WayMask(self.processor.read_msr(L3_MASK_0 + number)? as u32);
        let throttle = match self.throttle_of(number) {
            Some((register, off)) => {
                Some(self.processor.read_msr(register)? as u32).filter(|&value| value != off)
            }
            None => None,
        };
        Ok(Class { ways, throttle })
    }

    pub(crate) fn write_class(&self, number: u32, class: Class) -> Result {
        let masked = (self.processor).write_msr(L3_MASK_0 + number, class.ways.0.into());
        let throttled = self.throttle_of(number).map_or(Ok(()), |(register, off)| {
            (self.processor).write_msr(register, class.throttle.unwrap_or(off).into())
        });
        masked.and(throttled)
    }

    /// Says whose class and monitor the code that runs from now on uses.
    pub(crate) fn associate(&self, class: u32, monitor: u32) -> Result {
        (self.processor).write_msr(PQR_ASSOC, u64::from(class) << 32 | u64::from(monitor))
    }

    pub(crate) fn occupancy_bytes(&self, monitor: u32) -> Option<u64> {
        let monitoring = self
            .capabilities
            .monitoring
            .ok()
            .filter(|it| it.occupancy)?;
        let units = self.read_monitor(monitor, OCCUPANCY)?;
        Some(units.saturating_mul(monitoring.unit_bytes.into()))
    }

    /// The traffic of `monitor` since it read `last`, which this brings up to date. A monitor that
    /// is unavailable starts again from an unknown count.
    pub(crate) fn traffic_bytes(&self, monitor: u32, last: &mut Option<u64>) -> Option<u64> {
        let monitoring = self.capabilities.monitoring.ok()?;
        let range = (1u64 << monitoring.traffic_bits?) - 1;
        let before = core::mem::replace(last, self.read_monitor(monitor, TOTAL_TRAFFIC));
        let units = (*last)?.wrapping_sub(before?) & range;
        Some(units.saturating_mul(monitoring.unit_bytes.into()))
    }

    fn read_monitor(&self, monitor: u32, event: u64) -> Option<u64> {
        (self
            .processor
            .write_msr(QM_EVTSEL, u64::from(monitor) << 32 | event))
        .ok()?;
        let value = self.processor.read_msr(QM_CTR).ok()?;
        (value & ERROR_OR_UNAVAILABLE == 0).then_some(value)
    }
}
