// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a parallel loop can run over.

use super::ParIter;
use std::ops::Range;

/// Items that can be cut in two anywhere.
pub trait Source: Send + Sized {
    /// The type of an item.
    type Item;

    /// The number of items.
    fn length(&self) -> usize;
    /// Splits into the items before `index`, and the rest.
    fn split(self, index: usize) -> (Self, Self);
    /// Iterates over the items in order.
    fn items(self) -> impl Iterator<Item = Self::Item>;
}

/// Makes a parallel loop of a range, a slice or another [`Source`].
pub trait IntoParallelIterator: Source {
    /// The loop over its items.
    fn into_par_iter(self) -> ParIter<Self> {
        ParIter::new(self)
    }
}

impl<S: Source> IntoParallelIterator for S {}

/// Parallel loops over a slice.
pub trait ParallelSlice<T> {
    /// A loop over the items.
    fn par_iter(&self) -> ParIter<&[T]>
    where
        T: Sync;
    /// A loop that may change the items.
    fn par_iter_mut(&mut self) -> ParIter<&mut [T]>
    where
        T: Send;
    /// A loop over chunks of `size` items, the last perhaps shorter. Panics if `size` is 0.
    fn par_chunks(&self, size: usize) -> ParIter<Chunks<'_, T>>
    where
        T: Sync;
    /// As [`Self::par_chunks`], with chunks that may be changed.
    fn par_chunks_mut(&mut self, size: usize) -> ParIter<ChunksMut<'_, T>>
    where
        T: Send;
}

impl<T> ParallelSlice<T> for [T] {
    fn par_iter(&self) -> ParIter<&[T]>
    where
        T: Sync,
    {
        ParIter::new(self)
    }

    fn par_iter_mut(&mut self) -> ParIter<&mut [T]>
    where
        T: Send,
    {
        ParIter::new(self)
    }

    fn par_chunks(&self, size: usize) -> ParIter<Chunks<'_, T>>
    where
        T: Sync,
    {
        assert!(size != 0, "the size of a chunk must not be 0");
        ParIter::new(Chunks(self, size))
    }

    fn par_chunks_mut(&mut self, size: usize) -> ParIter<ChunksMut<'_, T>>
    where
        T: Send,
    {
        assert!(size != 0, "the size of a chunk must not be 0");
        ParIter::new(ChunksMut(self, size))
    }
}

impl Source for Range<usize> {
    type Item = usize;

    fn length(&self) -> usize {
        self.len()
    }

    fn split(self, index: usize) -> (Self, Self) {
        (self.start..self.start + index, self.start + index..self.end)
    }

    fn items(self) -> impl Iterator<Item = usize> {
        self
    }
}

macro_rules! slices {
    ($chunks:ident, $bound:ident, $split_at:ident, $iter:ident, $pieces:ident $(, $mut:tt)?) => {
        impl<'a, T: $bound> Source for &'a $($mut)? [T] {
            type Item = &'a $($mut)? T;

            fn length(&self) -> usize {
                self.len()
            }

            fn split(self, index: usize) -> (Self, Self) {
                self.$split_at(index)
            }

            fn items(self) -> impl Iterator<Item = Self::Item> {
                self.$iter()
            }
        }

        /// A slice in pieces of one size.
        pub struct $chunks<'a, T>(&'a $($mut)? [T], usize);

        impl<'a, T: $bound> Source for $chunks<'a, T> {
            type Item = &'a $($mut)? [T];

            fn length(&self) -> usize {
                self.0.len().div_ceil(self.1)
            }

            fn split(self, index: usize) -> (Self, Self) {
                let middle = index.saturating_mul(self.1).min(self.0.len());
                let (left, right) = self.0.$split_at(middle);
                (Self(left, self.1), Self(right, self.1))
            }

            fn items(self) -> impl Iterator<Item = Self::Item> {
                self.0.$pieces(self.1)
            }
        }
    };
}
slices!(Chunks, Sync, split_at, iter, chunks);
slices!(ChunksMut, Send, split_at_mut, iter_mut, chunks_mut, mut);

/// Items with their indices.
pub struct Enumerate<S>(pub(super) usize, pub(super) S);

impl<S: Source> Source for Enumerate<S> {
    type Item = (usize, S::Item);

    fn length(&self) -> usize {
        self.1.length()
    }

    fn split(self, index: usize) -> (Self, Self) {
        let (left, right) = self.1.split(index);
        (Self(self.0, left), Self(self.0 + index, right))
    }

    fn items(self) -> impl Iterator<Item = Self::Item> {
        (self.0..).zip(self.1.items())
    }
}
