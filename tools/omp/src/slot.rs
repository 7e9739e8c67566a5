// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calling thread's slot in the page.

use crate::device::DeviceHandle;
use corral::{sys::preserve_errno, Slot};
use corral_policy::CoreType;
use std::{cell::Cell, ptr};

/// The master's priority for a big core. Workers state none, so any value ranks above them.
const MASTER_PRIORITY: u8 = 1;

thread_local! {
    static OWN: Cell<Option<OwnSlot>> = const { Cell::new(None) };
}

/// A thread's slot, if it could get one.
#[derive(Clone, Copy)]
pub(crate) struct OwnSlot {
    /// The page that the slot is in. A forked child has a new one, and claims another slot.
    device: &'static DeviceHandle,
    slot: Option<Slot<'static>>,
    wants_big_core: bool,
}

impl OwnSlot {
    /// Asks the kernel only at a thread's first call.
    pub(crate) fn get(device: &'static DeviceHandle) -> Self {
        let known = OWN.get().filter(|own| ptr::eq(own.device, device));
        known.unwrap_or_else(|| {
            let own = Self {
                device,
                slot: preserve_errno(|| device.claim_slot()),
                wants_big_core: false,
            };
            OWN.set(Some(own));
            own
        })
    }

    /// Asks for a big core before the process's other threads, as this one runs the serial code.
    pub(crate) fn request_big_core(mut self) {
        if let (Some(slot), false) = (self.slot, self.wants_big_core) {
            slot.set_big_core_priority(MASTER_PRIORITY);
            preserve_errno(|| self.device.notify());
            self.wants_big_core = true;
            OWN.set(Some(self));
        }
    }

    /// Small if the kernel has not said.
    pub(crate) fn core_type(&self) -> CoreType {
        match self.slot.and_then(|slot| slot.core_type()) {
            Some(corral::CoreType::Big) => CoreType::Big,
            Some(corral::CoreType::Small) | None => CoreType::Small,
        }
    }
}
