// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads numbers, texts and collections from bytes that nobody vouches for.

use super::Owned;
use crate::{Cpu, CpuSet, Fixed, List, PerfEvent, Point, Profile, TextFile};
use alloc::{string::String, vec::Vec};
use core::fmt;

/// The memory that one record may take once it is read.
const MAX_DECODED_BYTES: usize = 256 << 20;
/// The different lists of counted events in one recording, and the length of each.
const MAX_EVENT_LISTS: usize = 256;
const MAX_EVENTS_IN_LIST: usize = 64;
/// The number that `layout.rs` gives a question.
const QUESTION_TAG: u64 = 3;

/// Why bytes are not a record. It prints as the end of a sentence about that record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage(pub(super) &'static str);

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

const TOO_LARGE: Damage = Damage("would take too much memory");
const OUT_OF_RANGE: Damage = Damage("has a number out of range");
const SHORT: Damage = Damage("ends in the middle of a value");

pub(super) fn require(holds: bool, fault: &'static str) -> Result<(), Damage> {
    holds.then_some(()).ok_or(Damage(fault))
}

/// Reads the records of one recording.
pub struct Decoder {
    version: u32,
    /// Samples and plans point to static lists, so each different one is leaked once.
    event_lists: Vec<&'static [PerfEvent]>,
}

impl Decoder {
    /// For a recording whose header names `version`.
    pub fn new(version: u32) -> Self {
        Self {
            version,
            event_lists: Vec::new(),
        }
    }

    /// The run and the record in the `body` of a frame.
    pub fn decode(&mut self, body: &[u8]) -> Result<(u64, Owned), Damage> {
        let mut reader = self.reader(body);
        let (run, record): (u64, Owned) = reader.read()?;
        require(reader.rest.is_empty(), "has bytes after its last field")?;
        record.check()?;
        Ok((run, record))
    }

    /// Whether `body` begins as a question does. This spares the cost of decoding its view.
    pub fn is_question(&mut self, body: &[u8]) -> bool {
        matches!(
            self.reader(body).read::<(u64, u64)>(),
            Ok((_, QUESTION_TAG))
        )
    }

    fn reader<'a>(&'a mut self, body: &'a [u8]) -> Reader<'a> {
        Reader {
            rest: body,
            allowance: MAX_DECODED_BYTES,
            last_cpus: CpuSet::EMPTY,
            decoder: self,
        }
    }
}

pub(super) struct Reader<'a> {
    rest: &'a [u8],
    allowance: usize,
    last_cpus: CpuSet,
    decoder: &'a mut Decoder,
}

impl Reader<'_> {
    pub(super) fn read<T: Decode>(&mut self) -> Result<T, Damage> {
        T::decode(self)
    }

    pub(super) fn read_since<T: Decode + Default>(&mut self, version: u32) -> Result<T, Damage> {
        if self.decoder.version >= version {
            self.read()
        } else {
            Ok(T::default())
        }
    }

    /// The length of something whose items take at least a byte each.
    fn length(&mut self) -> Result<usize, Damage> {
        let length = usize::try_from(self.read::<u64>()?).ok();
        length
            .filter(|&length| length <= self.rest.len())
            .ok_or(SHORT)
    }

    /// Reads `length` items into the start of `array`.
    fn fill<T: Decode>(&mut self, array: &mut [T], length: usize) -> Result<(), Damage> {
        for item in array.get_mut(..length).ok_or(OUT_OF_RANGE)? {
            *item = self.read()?;
        }
        Ok(())
    }
}

pub(super) trait Decode: Sized {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage>;
}

impl Decode for u64 {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        let mut number = 0;
        for shift in [0, 7, 14, 21, 28, 35, 42, 49, 56, 63] {
            let (byte, rest) = from.rest.split_first().ok_or(SHORT)?;
            from.rest = rest;
            let bits = Self::from(byte & 0x7f);
            require(bits.leading_zeros() >= shift, OUT_OF_RANGE.0)?;
            number |= bits << shift;
            if byte & 0x80 == 0 {
                return Ok(number);
            }
        }
        Err(OUT_OF_RANGE)
    }
}

macro_rules! narrowed {
    ($($type:ty = $narrow:expr;)*) => {$(
        impl Decode for $type {
            fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
                let narrow: fn(u64) -> Option<Self> = $narrow;
                narrow(from.read()?).ok_or(OUT_OF_RANGE)
            }
        }
    )*};
}
narrowed! {
    bool = |number| (number <= 1).then_some(number == 1);
    u8 = |number| number.try_into().ok();
    i8 = |number| u8::try_from(number).ok().map(|byte| byte as i8);
    u32 = |number| number.try_into().ok();
    Cpu = |number| Cpu::new(number.try_into().ok()?);
    Fixed = |number| Some(Fixed::from_bits(number as i64));
}

impl Decode for CpuSet {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        let words = from.length()?;
        if words > 0 {
            let mut cpus = Self::EMPTY;
            from.fill(&mut cpus.0, words)?;
            from.last_cpus = cpus;
        }
        Ok(from.last_cpus)
    }
}

impl Decode for String {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        let length = from.length()?;
        require(length <= TextFile::MOST_BYTES, "has too long a text")?;
        let (bytes, rest) = from.rest.split_at_checked(length).ok_or(SHORT)?;
        from.rest = rest;
        let text = core::str::from_utf8(bytes);
        text.map_or(Err(Damage("has a text that is not UTF-8")), |text| {
            Ok(text.into())
        })
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        from.read::<bool>()?.then(|| from.read()).transpose()
    }
}

impl<T: Decode, const N: usize> Decode for [Option<T>; N] {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        let (mut array, length) = ([const { None }; N], from.length()?);
        from.fill(&mut array, length).map(|()| array)
    }
}

impl<T: Decode> Decode for List<T> {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        let (mut list, length) = (Self::new(), from.length()?);
        if length > 0 {
            // A vector makes room for no fewer.
            let bytes = length.max(4).saturating_mul(size_of::<T>());
            from.allowance = from.allowance.checked_sub(bytes).ok_or(TOO_LARGE)?;
            list.reserve(length).map_err(|_| TOO_LARGE)?;
        }
        for _ in 0..length {
            list.push(from.read()?).map_err(|_| TOO_LARGE)?;
        }
        Ok(list)
    }
}

impl<A: Decode, B: Decode> Decode for (A, B) {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        Ok((from.read()?, from.read()?))
    }
}

impl Decode for &'static [PerfEvent] {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        let (mut events, length) = ([PerfEvent::Cycles; MAX_EVENTS_IN_LIST], from.length()?);
        from.fill(&mut events, length)?;
        let events = events.get(..length).unwrap_or_default();
        let known = &mut from.decoder.event_lists;
        if let Some(same) = known.iter().find(|list| **list == events) {
            return Ok(same);
        }
        require(
            known.len() < MAX_EVENT_LISTS,
            "counts yet another list of events, after 256",
        )?;
        let events = events.to_vec().leak();
        known.push(events);
        Ok(events)
    }
}

impl Decode for Profile {
    fn decode(from: &mut Reader<'_>) -> Result<Self, Damage> {
        let points: List<Point> = from.read()?;
        let profile = Self::new(points.iter().copied());
        profile.map_err(|_| Damage("has an impossible profile"))
    }
}
