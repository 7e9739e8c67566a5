// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CPU numbers and sets of them.

use core::{fmt, iter, ops};

const WORDS: usize = 16;

/// The number of a CPU, below [`Cpu::LIMIT`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cpu(u16);

impl Cpu {
    /// How many CPUs Corral can tell apart.
    pub const LIMIT: u32 = WORDS as u32 * u64::BITS;

    /// The CPU with this number, if it is below the limit.
    #[inline]
    pub fn new(number: u32) -> Option<Self> {
        (number < Self::LIMIT).then_some(Self(number as u16))
    }

    /// The kernel's number for this CPU.
    #[inline]
    pub fn number(self) -> u32 {
        self.0.into()
    }

    #[inline]
    fn word_and_bit(self) -> (usize, u64) {
        (usize::from(self.0 / 64), 1 << (self.0 % 64))
    }
}

/// A set of CPUs. `&` intersects and `|` unites.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct CpuSet(pub [u64; WORDS]);

/// Why text is not a CPU list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuListError {
    /// It is not of the form `0-3,8`.
    Malformed,
    /// It names a CPU beyond [`Cpu::LIMIT`].
    TooLarge,
}

impl CpuSet {
    /// No CPUs.
    pub const EMPTY: Self = Self([0; WORDS]);
    /// Every CPU number.
    pub const ALL: Self = Self([u64::MAX; WORDS]);

    /// Parses a list such as `0-3,8`. The empty list is the empty set.
    pub fn parse(list: &str) -> Result<Self, CpuListError> {
        let number = |text: &str| match crate::parameters::parse_number(text.trim_ascii()) {
            Some(number) if number < Cpu::LIMIT.into() => Ok(number as u16),
            Some(_) => Err(CpuListError::TooLarge),
            None => Err(CpuListError::Malformed),
        };
        let mut set = Self::EMPTY;
        for range in list.split(',').filter(|_| !list.is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (number(first)?, number(last)?);
            if first > last {
                return Err(CpuListError::Malformed);
            }
            (first..=last).for_each(|cpu| set.insert(Cpu(cpu)));
        }
        Ok(set)
    }

    /// Adds `cpu`.
    #[inline]
    pub fn insert(&mut self, cpu: Cpu) {
        let (index, bit) = cpu.word_and_bit();
        if let Some(word) = self.0.get_mut(index) {
            *word |= bit;
        }
    }

    /// Takes `cpu` out.
    #[inline]
    pub fn remove(&mut self, cpu: Cpu) {
        let (index, bit) = cpu.word_and_bit();
        if let Some(word) = self.0.get_mut(index) {
            *word &= !bit;
        }
    }

    /// Whether `cpu` is in the set.
    #[inline]
    pub fn contains(&self, cpu: Cpu) -> bool {
        let (index, bit) = cpu.word_and_bit();
        self.0.get(index).is_some_and(|word| word & bit != 0)
    }

    /// The number of CPUs.
    pub fn count(&self) -> u32 {
        // The kernel is built without a popcount instruction, and most words are empty.
        let [first, rest @ ..] = &self.0;
        if rest.iter().fold(0, |union, word| union | word) == 0 {
            return first.count_ones();
        }
        let used = self.0.iter().filter(|&&word| word != 0);
        used.map(|word| word.count_ones()).sum()
    }

    /// Whether there is no CPU in the set.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    /// Whether every CPU is also in `other`.
    pub fn is_within(&self, other: &Self) -> bool {
        self.without(*other).is_empty()
    }

    /// Whether some CPU is also in `other`.
    pub fn overlaps(&self, other: &Self) -> bool {
        iter::zip(&self.0, &other.0).any(|(ours, theirs)| ours & theirs != 0)
    }

    /// The set itself, unless it is empty.
    #[inline]
    pub fn non_empty(self) -> Option<Self> {
        (!self.is_empty()).then_some(self)
    }

    /// The CPUs in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = Cpu> + '_ {
        let mut words = self.0.iter().copied().enumerate();
        let (mut index, mut rest) = (0, 0u64);
        iter::from_fn(move || {
            if rest == 0 {
                (index, rest) = words.find(|&(_, word)| word != 0)?;
            }
            let cpu = Cpu(((index as u16) << 6) | rest.trailing_zeros() as u16);
            rest &= rest.wrapping_sub(1);
            Some(cpu)
        })
    }

    /// The set without the CPUs of `other`.
    #[inline]
    pub fn without(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & !theirs)
    }

    #[inline]
    fn combine(mut self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        iter::zip(&mut self.0, other.0).for_each(|(ours, theirs)| *ours = operation(*ours, theirs));
        self
    }
}

impl ops::BitAnd for CpuSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & theirs)
    }
}

impl ops::BitOr for CpuSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours | theirs)
    }
}

impl ops::BitOrAssign for CpuSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        iter::zip(&mut self.0, &other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }
}

impl FromIterator<Cpu> for CpuSet {
    fn from_iter<I: IntoIterator<Item = Cpu>>(cpus: I) -> Self {
        let mut set = Self::EMPTY;
        cpus.into_iter().for_each(|cpu| set.insert(cpu));
        set
    }
}

/// The union of the sets.
impl FromIterator<CpuSet> for CpuSet {
    fn from_iter<I: IntoIterator<Item = CpuSet>>(sets: I) -> Self {
        let mut union = Self::EMPTY;
        sets.into_iter().for_each(|set| union |= set);
        union
    }
}

/// Prints the list that [`CpuSet::parse`] reads.
impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut numbers = self.iter().map(Cpu::number).peekable();
        while let Some(first) = numbers.next() {
            let mut last = first;
            while let Some(next) = numbers.next_if_eq(&last.saturating_add(1)) {
                last = next;
            }
            write!(f, "{first}")?;
            if last != first {
                write!(f, "-{last}")?;
            }
            if numbers.peek().is_some() {
                f.write_str(",")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

/// What taker number `index` of `takers` gets of `total` CPUs or threads: an even share, with the
/// remainder going to the first takers, and at least one.
pub fn even_share(total: u32, takers: u32, index: u32) -> u32 {
    let share = total.checked_div(takers).unwrap_or(total);
    let gets_remainder = index < total.checked_rem(takers).unwrap_or(0);
    share.saturating_add(gets_remainder.into()).max(1)
}
