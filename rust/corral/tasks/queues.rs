// SPDX-License-Identifier: GPL-2.0

//! Bounded queues from the hooks to the plugins: one for each CPU and slot.

use crate::slot::PluginSlot;
use corral_policy::List;
use kernel::prelude::*;
use kernel_ext::{new_raw_spinlock, percpu::PerCpu, raw_spinlock::RawSpinLock};

/// Each queue holds `LENGTH` items.
pub(crate) struct PerCpuQueue<T, const LENGTH: usize>(PerCpu<RawSpinLock<[Queue<T>; 2]>>);

struct Queue<T> {
    items: KVec<T>,
    dropped: u64,
}

impl<T: Copy, const LENGTH: usize> PerCpuQueue<T, LENGTH> {
    pub(super) fn new() -> Result<Self> {
        let queue = |_| Queue {
            items: KVec::new(),
            dropped: 0,
        };
        let queues = |_| new_raw_spinlock!(PluginSlot::ALL.map(queue), c"corral::PerCpuQueue");
        Ok(Self(PerCpu::new(queues)?))
    }

    /// Makes sure that `slot` has queues, which it then keeps.
    pub(super) fn allocate(&self, slot: PluginSlot) -> Result {
        for queues in self.0.iter() {
            if queues.lock()[slot as usize].items.capacity() == 0 {
                let items = KVec::with_capacity(LENGTH, GFP_KERNEL)?;
                queues.lock()[slot as usize].items = items;
            }
        }
        Ok(())
    }

    pub(super) fn clear(&self, slot: PluginSlot) {
        for queues in self.0.iter() {
            let queue = &mut queues.lock()[slot as usize];
            queue.items.clear();
            queue.dropped = 0;
        }
    }

    /// Queues what `make` returns under the queue's lock. Says whether that left it half full.
    pub(super) fn post(&self, slot: PluginSlot, make: impl FnOnce() -> T) -> bool {
        let queue = &mut self.0.local().lock()[slot as usize];
        let fits = queue.items.push_within_capacity(make()).is_ok();
        queue.dropped += u64::from(!fits);
        fits && queue.items.len() == LENGTH / 2
    }

    /// Appends the items of `slot` to `into`. Returns how many were lost.
    pub(super) fn collect(
        &self,
        slot: PluginSlot,
        spare: &mut KVec<T>,
        into: &mut List<T>,
    ) -> Result<u64> {
        spare.reserve(LENGTH, GFP_KERNEL)?;
        let mut dropped = 0;
        for queues in self.0.iter() {
            {
                let queue = &mut queues.lock()[slot as usize];
                core::mem::swap(&mut queue.items, spare);
                dropped += core::mem::take(&mut queue.dropped);
            }
            for item in spare.drain_all() {
                dropped += u64::from(into.push(item).is_err());
            }
        }
        Ok(dropped)
    }
}
