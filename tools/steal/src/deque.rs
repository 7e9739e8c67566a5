// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A worker's deque, whose items are two pointers. `tests/loom.rs` checks it.
//!
//! This is Chase and Lev's, with the orderings of Lê, Pop, Cohen and Zappa Nardelli. Each `join`
//! pushes and pops once, so that path sets the cost of a spawn. The deque of `crossbeam` spends
//! most of it in an `mfence`, which [`full_fence`] avoids.

use crate::sync::{
    atomic::{AtomicIsize, AtomicPtr, AtomicUsize, Ordering::*},
    full_fence,
};
use crossbeam_utils::CachePadded;
use std::{array, cell::Cell, sync::OnceLock};

pub(crate) type Item = [*mut (); 2];
type Slot = [AtomicPtr<()>; 2];

/// Memory runs out before a deque has doubled this often.
const MAX_RINGS: usize = 48;

/// The items from `top`, the oldest, to below `bottom`. Any thread may steal.
pub(crate) struct Deque {
    top: CachePadded<AtomicIsize>,
    bottom: CachePadded<AtomicIsize>,
    /// Each is twice as long as the one before. A thief may still read an old one, so all are kept.
    rings: [OnceLock<Box<[Slot]>>; MAX_RINGS],
    /// The index of the ring in use.
    newest: AtomicUsize,
    first_slots: usize,
    is_owned: OnceLock<()>,
}

/// The end of a [`Deque`] at which one thread pushes and pops.
pub(crate) struct Owner<'a> {
    deque: &'a Deque,
    ring: Cell<&'a [Slot]>,
}

#[inline]
fn slot(ring: &[Slot], index: isize) -> &Slot {
    &ring[index as usize & (ring.len() - 1)]
}

#[inline]
fn read(ring: &[Slot], index: isize) -> Item {
    let [first, second] = slot(ring, index);
    [first.load(Relaxed), second.load(Relaxed)]
}

#[inline]
fn write(ring: &[Slot], index: isize, item: Item) {
    let [first, second] = slot(ring, index);
    first.store(item[0], Relaxed);
    second.store(item[1], Relaxed);
}

impl Deque {
    /// It has room for at least `slots` items before it grows.
    pub(crate) fn new(slots: usize) -> Self {
        Self {
            top: CachePadded::default(),
            bottom: CachePadded::default(),
            rings: array::from_fn(|_| OnceLock::new()),
            newest: AtomicUsize::new(0),
            first_slots: slots.next_power_of_two(),
            is_owned: OnceLock::new(),
        }
    }

    /// Only the first call returns the owner's end.
    pub(crate) fn owner(&self) -> Option<Owner<'_>> {
        self.is_owned.set(()).ok().map(|()| Owner {
            deque: self,
            ring: Cell::new(self.ring(0)),
        })
    }

    fn ring(&self, index: usize) -> &[Slot] {
        let slots = 0..self.first_slots << index;
        self.rings[index].get_or_init(|| slots.map(|_| Slot::default()).collect())
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        let top = self.top.load(Acquire);
        (self.bottom.load(Acquire) - top).max(0) as usize
    }

    /// Takes the oldest item, unless there is none or another thread takes it first.
    pub(crate) fn steal(&self) -> Option<Item> {
        let top = self.top.load(Acquire);
        // Pairs with the fence in `pop`.
        full_fence();
        if top >= self.bottom.load(Acquire) {
            return None;
        }
        // If the owner is reusing the slot, `top` has moved on, and what is read here is dropped.
        let item = read(self.ring(self.newest.load(Acquire)), top);
        self.take_oldest(top).then_some(item)
    }

    fn take_oldest(&self, top: isize) -> bool {
        let taken = self.top.compare_exchange(top, top + 1, SeqCst, Relaxed);
        taken.is_ok()
    }
}

impl Owner<'_> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.deque.len()
    }

    /// Returns whether the deque was empty.
    #[inline]
    pub(crate) fn push(&self, item: Item) -> bool {
        let Deque { top, bottom, .. } = self.deque;
        let (end, start) = (bottom.load(Relaxed), top.load(Acquire));
        if (end - start) as usize >= self.ring.get().len() {
            self.grow(start, end);
        }
        write(self.ring.get(), end, item);
        bottom.store(end + 1, Release);
        end == start
    }

    #[cold]
    fn grow(&self, start: isize, end: isize) {
        let next = self.deque.newest.load(Relaxed) + 1;
        let new = self.deque.ring(next);
        let old = self.ring.replace(new);
        (start..end).for_each(|index| write(new, index, read(old, index)));
        self.deque.newest.store(next, Release);
    }

    /// Takes the newest item.
    #[inline]
    pub(crate) fn pop(&self) -> Option<Item> {
        let Deque { top, bottom, .. } = self.deque;
        let last = bottom.load(Relaxed) - 1;
        bottom.store(last, Release);
        // Either a thief sees that the item is gone, or this sees that the thief has got to it.
        full_fence();
        let first = top.load(Relaxed);
        if first >= last {
            let has_won = first == last && self.deque.take_oldest(last);
            bottom.store(last + 1, Release);
            if !has_won {
                return None;
            }
        }
        Some(read(self.ring.get(), last))
    }
}
