// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A vector that reports failed allocations, over the storage of its host.

use crate::{Error, Result};
use core::{
    mem,
    ops::{Deref, DerefMut},
};

#[cfg(MODULE)]
use kernel::alloc::{flags, Flags, KVVec as Storage};

#[cfg(not(MODULE))]
use alloc::vec::Vec as Storage;

/// A growable array of at most [`List::MOST_BYTES`]. It dereferences to a slice.
#[derive(Debug)]
pub struct List<T>(Storage<T>);

impl<T> List<T> {
    /// The size of all its items together. Beyond that, it is out of memory.
    pub const MOST_BYTES: usize = 64 << 20;

    /// An empty list, which allocates nothing.
    pub const fn new() -> Self {
        Self(Storage::new())
    }

    /// A list of `items`.
    pub fn collect(items: impl IntoIterator<Item = T>) -> Result<Self> {
        let items = items.into_iter();
        let mut list = Self::new();
        list.reserve(items.size_hint().0)?;
        // With `try_for_each`, the symbols of some iterators grow too long for objtool.
        for item in items {
            list.push(item)?;
        }
        Ok(list)
    }

    /// Makes room for `additional` more items.
    pub fn reserve(&mut self, additional: usize) -> Result {
        let length = self.len().saturating_add(additional);
        let bytes = length.saturating_mul(size_of::<T>().max(1));
        if bytes > Self::MOST_BYTES {
            return Err(Error::OutOfMemory);
        }
        if length <= self.0.capacity() {
            return Ok(());
        }
        #[cfg(MODULE)]
        let reserved = self.0.reserve(additional, flags_for(bytes));
        #[cfg(not(MODULE))]
        let reserved = self.0.try_reserve(additional);
        reserved.map_err(|_| Error::OutOfMemory)
    }

    /// Appends `item`.
    pub fn push(&mut self, item: T) -> Result {
        self.reserve(1)?;
        #[cfg(MODULE)]
        self.0
            .push_within_capacity(item)
            .map_err(|_| Error::OutOfMemory)?;
        #[cfg(not(MODULE))]
        self.0.push(item);
        Ok(())
    }

    /// Inserts `item` before `index`, or at the end if there is no such item.
    pub fn insert(&mut self, index: usize, item: T) -> Result {
        self.reserve(1)?;
        let index = index.min(self.len());
        #[cfg(MODULE)]
        self.0
            .insert_within_capacity(index, item)
            .map_err(|_| Error::OutOfMemory)?;
        #[cfg(not(MODULE))]
        self.0.insert(index, item);
        Ok(())
    }

    /// Takes the last item.
    pub fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    /// Takes the item at `index`, if there is one, and closes the gap.
    pub fn remove(&mut self, index: usize) -> Option<T> {
        #[cfg(MODULE)]
        let removed = self.0.remove(index).ok();
        #[cfg(not(MODULE))]
        let removed = (index < self.len()).then(|| self.0.remove(index));
        removed
    }

    /// Drops the items that `keep` rejects.
    pub fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        #[cfg(MODULE)]
        self.0.retain(keep);
        #[cfg(not(MODULE))]
        self.0.retain_mut(keep);
    }

    /// As [`List::retain`], but without a look at the items before `start`.
    pub fn retain_from(&mut self, start: usize, keep: impl Fn(&T) -> bool) {
        let mut kept = start;
        for index in start..self.len() {
            if self.get(index).is_some_and(&keep) {
                swap(self, kept, index);
                kept = kept.saturating_add(1);
            }
        }
        self.0.truncate(kept);
    }

    /// Drops every item and keeps the memory.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Sorts by `key`; equal items may swap. A heapsort, because the slice's own sort recurses.
    pub fn sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        if self.is_sorted_by_key(&key) {
            return;
        }
        for root in (0..self.len() / 2).rev() {
            sift_down(self, root, &key);
        }
        for end in (1..self.len()).rev() {
            swap(self, 0, end);
            sift_down(self.get_mut(..end).unwrap_or_default(), 0, &key);
        }
    }

    /// Sorts by `key`, and keeps one item for each key.
    pub fn sort_and_dedup_by_key<K: Ord + Copy>(&mut self, key: impl Fn(&T) -> K) {
        self.sort_by_key(&key);
        let mut last = None;
        self.retain(|item| last.replace(key(item)) != Some(key(item)));
    }
}

/// No program is killed for the sake of a large list, which may be that of a runaway plugin.
#[cfg(MODULE)]
fn flags_for(bytes: usize) -> Flags {
    const LARGE_BYTES: usize = 1 << 20;
    if bytes < LARGE_BYTES {
        return flags::GFP_KERNEL;
    }
    flags::GFP_KERNEL | flags::__GFP_NOWARN | kernel_ext::gfp::__GFP_NORETRY
}

fn sift_down<T, K: Ord>(heap: &mut [T], mut parent: usize, key: &impl Fn(&T) -> K) {
    // A missing child is `None`, which is less than any key.
    let sinking = heap.get(parent).map(key);
    loop {
        let left = parent.saturating_mul(2).saturating_add(1);
        let right = left.saturating_add(1);
        let (of_left, of_right) = (heap.get(left).map(key), heap.get(right).map(key));
        let (child, largest) = if of_right > of_left {
            (right, of_right)
        } else {
            (left, of_left)
        };
        if largest <= sinking {
            return;
        }
        swap(heap, parent, child);
        parent = child;
    }
}

pub(crate) fn swap<T>(items: &mut [T], earlier: usize, later: usize) {
    if let Some([one, .., other]) = items.get_mut(earlier..=later) {
        mem::swap(one, other);
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: PartialEq> PartialEq for List<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = core::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
