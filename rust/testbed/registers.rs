// SPDX-License-Identifier: GPL-2.0

//! The masks and throttles of one cache, and the values that they refuse.

use crate::spec::{Spec, Vendor, MAX_CLASSES};
use corral::policy::WayMask;
use kernel::prelude::*;

/// Intel's throttles are delays in percent.
pub(crate) const INTEL_MAX_DELAY: u32 = 90;
const INTEL_DELAY_STEP: u32 = 100 - INTEL_MAX_DELAY;

/// AMD's are limits in eighths of a GB/s. The bit above them lifts the limit.
const AMD_STEP_MBPS: u32 = 125;

/// What a throttle lets through, in MB/s.
pub(crate) enum Limit {
    None,
    EachCore(u32),
    WholeClass(u32),
}

/// A class beyond those of a facility keeps the reset value, and so is not restricted by it.
#[derive(PartialEq)]
pub(crate) struct Controls {
    masks: [WayMask; MAX_CLASSES],
    throttles: [u32; MAX_CLASSES],
}

impl Controls {
    /// The values after a reset.
    pub(crate) fn new(spec: &Spec) -> Self {
        let open = match spec.vendor {
            Vendor::Intel => 0,
            Vendor::Amd => 1 << spec.limit_bits,
        };
        Self {
            masks: [spec.all_ways(); MAX_CLASSES],
            throttles: [open; MAX_CLASSES],
        }
    }

    pub(crate) fn mask(&self, class: u32) -> WayMask {
        self.masks.get(class as usize).copied().unwrap_or_default()
    }

    pub(crate) fn throttle(&self, class: u32) -> u32 {
        self.throttles.get(class as usize).copied().unwrap_or(0)
    }

    pub(crate) fn limit(&self, spec: &Spec, class: u32) -> Limit {
        match (spec.vendor, self.throttle(class)) {
            (Vendor::Intel, 0) => Limit::None,
            (Vendor::Amd, value) if value >> spec.limit_bits != 0 => Limit::None,
            (Vendor::Intel, delay) => Limit::EachCore(spec.core_mbps * (100 - delay) / 100),
            (Vendor::Amd, eighths) => Limit::WholeClass(eighths * AMD_STEP_MBPS),
        }
    }

    pub(crate) fn set_mask(&mut self, spec: &Spec, class: u32, value: u64) -> Result {
        let mut mask = WayMask(value.try_into().map_err(|_| EIO)?);
        // AMD's processors take any subset, even the empty one.
        let well_formed = spec.vendor == Vendor::Amd
            || (mask.0 != 0 && (spec.sparse_masks || mask.is_contiguous()));
        if !well_formed || mask.0 & !spec.all_ways().0 != 0 {
            return Err(EIO);
        }
        if spec.widen && mask.overlaps(spec.shareable) {
            mask.0 |= spec.shareable.0;
        }
        *self.masks.get_mut(class as usize).ok_or(EIO)? = mask;
        Ok(())
    }

    pub(crate) fn set_throttle(&mut self, spec: &Spec, class: u32, value: u64) -> Result {
        let value: u32 = value.try_into().map_err(|_| EIO)?;
        let supported = match spec.vendor {
            Vendor::Intel => value <= INTEL_MAX_DELAY && value % INTEL_DELAY_STEP == 0,
            Vendor::Amd => value < 2 << spec.limit_bits,
        };
        if !supported {
            return Err(EIO);
        }
        *self.throttles.get_mut(class as usize).ok_or(EIO)? = value;
        Ok(())
    }
}
