// SPDX-License-Identifier: GPL-2.0

//! An [`Affinity`] at rest. Its masks are most of a thread's record, so they are kept only as wide
//! as the machine.

use super::Affinity;
use corral_policy::{Cpu, CpuSet};
use kernel::{alloc::Flags, cpu::nr_cpu_ids, prelude::*};

const MASKS: usize = 3;
const OWN: usize = 0;
const REQUESTED: usize = 1;
const IMPOSED: usize = 2;

pub(crate) struct Packed {
    /// The first word of each mask, then the second of each, and so on.
    words: KBox<[[u64; MASKS]]>,
    has_requested: bool,
    is_imposed: bool,
    touched: bool,
    changes: u64,
}

impl Packed {
    /// Allocates an empty one; follow this with [`Packed::set`].
    pub(crate) fn new(flags: Flags) -> Result<Self> {
        let width = nr_cpu_ids().min(Cpu::LIMIT).div_ceil(u64::BITS) as usize;
        let words = KBox::pin_slice(|_| Ok::<_, Error>([0; MASKS]), width, flags)?;
        Ok(Self {
            words: Pin::into_inner(words),
            has_requested: false,
            is_imposed: false,
            touched: false,
            changes: 0,
        })
    }

    pub(crate) fn get(&self) -> Affinity {
        Affinity {
            own: self.own(),
            requested: self.requested(),
            imposed: self.is_imposed.then(|| self.mask(IMPOSED)),
            touched: self.touched,
            changes: self.changes,
        }
    }

    /// Out of line, so that the unpacked copy is not in its caller's frame.
    #[inline(never)]
    pub(crate) fn update<R>(&mut self, change: impl FnOnce(&mut Affinity) -> R) -> R {
        let mut affinity = self.get();
        let result = change(&mut affinity);
        self.set(&affinity);
        result
    }

    pub(crate) fn own(&self) -> CpuSet {
        self.mask(OWN)
    }

    /// The own mask, if the kernel's may be an imposed one. An unborn child has the `inherited`
    /// one, unless it has been given another since.
    pub(crate) fn hidden_own(&self, inherited: Option<CpuSet>) -> Option<CpuSet> {
        if self.is_imposed {
            Some(self.own())
        } else if self.changes == 0 {
            inherited
        } else {
            None
        }
    }

    pub(crate) fn requested(&self) -> Option<CpuSet> {
        self.has_requested.then(|| self.mask(REQUESTED))
    }

    pub(crate) fn is_imposed(&self) -> bool {
        self.is_imposed
    }

    /// Whether a thread that no plan places needs nothing done, with the CPUs `active`.
    pub(crate) fn is_at_rest(&self, active: &CpuSet) -> bool {
        !self.is_imposed && self.own().overlaps(active)
    }

    pub(crate) fn is_touched(&self) -> bool {
        self.touched
    }

    fn mask(&self, which: usize) -> CpuSet {
        let mut mask = CpuSet::EMPTY;
        for (word, stored) in mask.0.iter_mut().zip(self.words.iter()) {
            *word = stored[which];
        }
        mask
    }

    pub(crate) fn set(&mut self, affinity: &Affinity) {
        for (index, stored) in self.words.iter_mut().enumerate() {
            let word = |mask: Option<&CpuSet>| mask.and_then(|mask| mask.0.get(index).copied());
            stored[OWN] = word(Some(&affinity.own)).unwrap_or(0);
            stored[REQUESTED] = word(affinity.requested.as_ref()).unwrap_or(0);
            stored[IMPOSED] = word(affinity.imposed.as_ref()).unwrap_or(0);
        }
        self.has_requested = affinity.requested.is_some();
        self.is_imposed = affinity.imposed.is_some();
        (self.touched, self.changes) = (affinity.touched, affinity.changes);
    }
}
