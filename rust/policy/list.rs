// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A vector that reports failed allocations, over the storage of its host.

use crate::{Error, Result};
use core::ops::{Deref, DerefMut};

#[cfg(MODULE)]
use kernel::alloc::{flags::GFP_KERNEL, KVVec as Storage};

#[cfg(not(MODULE))]
use alloc::vec::Vec as Storage;

/// A growable array. It dereferences to a slice.
#[derive(Debug)]
pub struct List<T>(Storage<T>);

impl<T> List<T> {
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
        #[cfg(MODULE)]
        let reserved = self.0.reserve(additional, GFP_KERNEL);
        #[cfg(not(MODULE))]
        let reserved = self.0.try_reserve(additional);
        reserved.map_err(|_| Error::OutOfMemory)
    }

    /// Appends `item`.
    pub fn push(&mut self, item: T) -> Result {
        self.insert(self.len(), item)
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

    /// Drops the items that `keep` rejects.
    pub fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        #[cfg(MODULE)]
        self.0.retain(keep);
        #[cfg(not(MODULE))]
        self.0.retain_mut(keep);
    }

    /// Drops every item and keeps the memory.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Sorts by `key`; equal items may swap. A heapsort, because the slice's own sort recurses.
    pub fn sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        for root in (0..self.len() / 2).rev() {
            sift_down(self, root, &key);
        }
        for end in (1..self.len()).rev() {
            self.swap(0, end);
            sift_down(self.get_mut(..end).unwrap_or_default(), 0, &key);
        }
    }
}

fn sift_down<T, K: Ord>(heap: &mut [T], mut parent: usize, key: &impl Fn(&T) -> K) {
    loop {
        // A missing child is `None`, which is less than any key.
        let key_at = |index: usize| heap.get(index).map(key);
        let left = parent.saturating_mul(2).saturating_add(1);
        let right = left.saturating_add(1);
        let child = if key_at(right) > key_at(left) {
            right
        } else {
            left
        };
        if key_at(child) <= key_at(parent) {
            return;
        }
        heap.swap(parent, child);
        parent = child;
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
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
