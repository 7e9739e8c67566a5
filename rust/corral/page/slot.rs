// SPDX-License-Identifier: GPL-2.0

//! The parts of pages that belong to one thread.

use super::{
    fields::{gate_request, merge},
    Area,
};
use core::mem::offset_of;
use corral_policy::{CoreType, ThreadHints};
use corral_uapi::{self as uapi, corral_page_slot as RawSlot};
use kernel::{prelude::*, sync::Arc, task::Task};
use kernel_ext::memcg;

type SlotArray = [Option<Slot>; uapi::CORRAL_MAX_OPEN_PAGES as usize];

/// A thread's slots, one at most in each page, in the order in which those were opened. Its
/// methods work in any context.
#[derive(Default)]
pub(crate) struct Slots(Option<KBox<SlotArray>>);

impl Slots {
    /// Allocates, at the cost of `task`, only if any were `found`.
    pub(crate) fn new(task: &Task, found: &mut dyn Iterator<Item = Slot>) -> Result<Self> {
        let mut found = found.fuse();
        let slots: SlotArray = core::array::from_fn(|_| found.next());
        if slots[0].is_none() {
            return Ok(Self::default());
        }
        let slots = memcg::charge(task, |flags| KBox::new(slots, flags))?;
        Ok(Self(Some(slots)))
    }

    fn iter(&self) -> impl Iterator<Item = &Slot> {
        let slots = self.0.as_deref().map_or(&[][..], |slots| slots);
        slots.iter().map_while(Option::as_ref)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let mut pairs = self.iter().zip(other.iter());
        self.iter().count() == other.iter().count() && pairs.all(|(one, other)| one.is(other))
    }

    /// Whether all are in pages that were opened with privilege.
    pub(crate) fn are_privileged(&self) -> bool {
        self.iter().all(|slot| slot.area.charge.is_none())
    }

    pub(crate) fn set_core_type(&self, core_type: Option<CoreType>) {
        self.iter().for_each(|slot| slot.set_core_type(core_type));
    }

    /// Has those that are not `kept` say that their core type is unknown.
    pub(crate) fn abandon_all_but(&self, kept: &Self) {
        for slot in self.iter() {
            if !kept.iter().any(|kept| kept.is(slot)) {
                slot.set_core_type(None);
            }
        }
    }

    /// Each hint is that of the first slot that states it.
    pub(crate) fn hints(&self) -> ThreadHints {
        let hints = self.iter().map(Slot::hints);
        hints.reduce(merge).unwrap_or_default()
    }

    /// The serial number with which the thread asks to pass a plan's gate, if it does.
    pub(crate) fn gate_request(&self) -> Option<u32> {
        gate_request(&self.hints())
    }
}

/// One thread's part of a page. Its methods work in any context.
pub(crate) struct Slot {
    pub(super) area: Arc<Area>,
    pub(super) start: usize,
}

impl Slot {
    pub(crate) fn clear(&self) {
        for offset in (0..size_of::<RawSlot>()).step_by(size_of::<u32>()) {
            self.area.store(self.start + offset, 0);
        }
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.area, &other.area) && self.start == other.start
    }

    fn set_core_type(&self, core_type: Option<CoreType>) {
        let value = match core_type {
            None => uapi::CORRAL_CORE_UNKNOWN,
            Some(CoreType::Big) => uapi::CORRAL_CORE_BIG,
            Some(CoreType::Small) => uapi::CORRAL_CORE_SMALL,
        };
        let offset = self.start + offset_of!(RawSlot, core_type);
        self.area.store(offset, value);
    }
}
