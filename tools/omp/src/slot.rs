// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calling thread's slot in the page.

use crate::link::Link;
use corral::{unnoticed, Slot};
use corral_policy::CoreType;
use std::{cell::Cell, ptr};

/// Above the workers, which state none.
const MASTER_PRIORITY: u8 = 1;

thread_local! {
    static OWN: Cell<Option<OwnSlot>> = const { Cell::new(None) };
}

/// A thread's slot, if it could get one.
#[derive(Clone, Copy)]
pub(crate) struct OwnSlot {
    /// A forked child has another.
    link: &'static Link,
    slot: Option<Slot<'static>>,
    is_favoured: bool,
}

impl OwnSlot {
    /// Asks the kernel only at a thread's first call.
    pub(crate) fn get(link: &'static Link) -> Self {
        let known = OWN.get().filter(|own| ptr::eq(own.link, link));
        known.unwrap_or_else(|| {
            let own = Self {
                link,
                slot: unnoticed(|| link.claim_slot()),
                is_favoured: false,
            };
            OWN.set(Some(own));
            own
        })
    }

    /// Asks for a big core before the process's other threads, as this one runs the serial code.
    pub(crate) fn favour(mut self) {
        if let (Some(slot), false) = (self.slot, self.is_favoured) {
            slot.set_big_core_priority(MASTER_PRIORITY);
            unnoticed(|| self.link.notify());
            self.is_favoured = true;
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
