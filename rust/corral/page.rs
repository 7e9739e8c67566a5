// SPDX-License-Identifier: GPL-2.0

//! The memory that a process shares with the kernel, which the manual calls the page.
//!
//! The process can write any byte of it at any time. So each hint is read once and clamped, and
//! nothing that the kernel writes is ever read back.

mod fields;
mod slot;

pub(crate) use fields::Reply;
pub(crate) use slot::{Slot, Slots};

use crate::users::Charge;
use core::mem::offset_of;
use corral_uapi::{self as uapi, corral_page_header as Header, corral_page_slot as RawSlot};
use kernel::{
    mm::virt::VmaNew,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{Relaxed, Release},
        Arc,
    },
};
use kernel_ext::shared_memory::SharedMemory;

/// One mapping: a header, and then slots.
pub(crate) struct Area {
    memory: SharedMemory,
    /// `None` if the file was opened with privilege.
    charge: Option<Charge>,
}

impl Area {
    /// Makes one that fills `vma`.
    pub(crate) fn map(vma: &VmaNew, charge: Option<Charge>) -> Result<Arc<Self>> {
        let memory = SharedMemory::new((vma.end() - vma.start()) / PAGE_SIZE)?;
        let area = Self { memory, charge };
        area.store(offset_of!(Header, magic), uapi::CORRAL_PAGE_MAGIC);
        area.store(offset_of!(Header, version), uapi::CORRAL_ABI_VERSION);
        area.store(offset_of!(Header, slots), area.slots() as u32);
        area.memory.map(vma)?;
        Ok(Arc::new(area, GFP_KERNEL_ACCOUNT)?)
    }

    pub(crate) fn slots(&self) -> usize {
        (self.memory.size() - size_of::<Header>()) / size_of::<RawSlot>()
    }

    /// The slot `index`, if `area` has one.
    pub(crate) fn slot(area: &Arc<Self>, index: usize) -> Option<Slot> {
        (index < area.slots()).then(|| Slot {
            area: area.clone(),
            start: size_of::<Header>() + index * size_of::<RawSlot>(),
        })
    }

    fn store(&self, offset: usize, value: u32) {
        if let Some(word) = self.memory.u32_at(offset) {
            word.store(value, Release);
        }
    }

    /// A hint of at most `max`, where zero means that it is not stated.
    fn stated(&self, offset: usize, max: u32) -> Option<u32> {
        let value = self.memory.u32_at(offset)?.load(Relaxed);
        (value != 0).then_some(value.min(max))
    }

    fn load_u64(&self, offset: usize, max: u64) -> u64 {
        let word = self.memory.u64_at(offset);
        word.map_or(0, |word| word.load(Relaxed).min(max))
    }
}
