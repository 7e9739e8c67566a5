// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writes numbers, texts and collections.

use crate::{Cpu, CpuSet, Fixed, List};

/// Fills a buffer, and goes on counting past its end. So an empty buffer measures a value.
pub(super) struct Writer<'a> {
    buffer: &'a mut [u8],
    length: usize,
    last_cpus: CpuSet,
}

impl<'a> Writer<'a> {
    pub(super) fn new(buffer: &'a mut [u8]) -> Self {
        Self {
            buffer,
            length: 0,
            last_cpus: CpuSet::EMPTY,
        }
    }

    pub(super) fn length(&self) -> usize {
        self.length
    }

    fn byte(&mut self, byte: u8) {
        if let Some(place) = self.buffer.get_mut(self.length) {
            *place = byte;
        }
        self.length = self.length.saturating_add(1);
    }

    /// In LEB128.
    #[inline(never)]
    pub(super) fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }
}

pub(super) trait Encode {
    fn encode(&self, out: &mut Writer<'_>);
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Encode for $type {
            fn encode(&self, out: &mut Writer<'_>) {
                out.number((*self).into());
            }
        }
    )*};
}
numbers!(bool, u8, u32, u64);

impl Encode for i8 {
    fn encode(&self, out: &mut Writer<'_>) {
        (*self as u8).encode(out);
    }
}

impl Encode for Fixed {
    fn encode(&self, out: &mut Writer<'_>) {
        out.number(self.to_bits() as u64);
    }
}

impl Encode for Cpu {
    fn encode(&self, out: &mut Writer<'_>) {
        self.number().encode(out);
    }
}

/// Most threads have the set of the thread before them, which then takes one byte.
impl Encode for CpuSet {
    fn encode(&self, out: &mut Writer<'_>) {
        if *self == out.last_cpus {
            return out.number(0);
        }
        out.last_cpus = *self;
        let last_word = self.0.iter().rposition(|&word| word != 0);
        let words = self.0.get(..=last_word.unwrap_or(0));
        words.unwrap_or_default().encode(out);
    }
}

impl Encode for str {
    fn encode(&self, out: &mut Writer<'_>) {
        out.number(self.len() as u64);
        self.bytes().for_each(|byte| out.byte(byte));
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut Writer<'_>) {
        self.is_some().encode(out);
        if let Some(value) = self {
            value.encode(out);
        }
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self, out: &mut Writer<'_>) {
        out.number(self.len() as u64);
        for item in self {
            item.encode(out);
        }
    }
}

/// Without its trailing `None`s, so that the format does not depend on `N`.
impl<T: Encode, const N: usize> Encode for [Option<T>; N] {
    fn encode(&self, out: &mut Writer<'_>) {
        let last = self.iter().rposition(Option::is_some);
        let used = last.and_then(|last| self.get(..=last));
        used.unwrap_or_default().encode(out);
    }
}

impl<T: Encode> Encode for List<T> {
    fn encode(&self, out: &mut Writer<'_>) {
        (**self).encode(out);
    }
}

impl<A: Encode, B: Encode> Encode for (A, B) {
    fn encode(&self, out: &mut Writer<'_>) {
        self.0.encode(out);
        self.1.encode(out);
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, out: &mut Writer<'_>) {
        (**self).encode(out);
    }
}
