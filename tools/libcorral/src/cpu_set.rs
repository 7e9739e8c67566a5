// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sets of CPUs, and the kernel's list format for them.

use corral_uapi::{corral_cpus, CORRAL_MAX_CPUS};
use std::{array, fmt, io, str::FromStr};

const WORDS: usize = CORRAL_MAX_CPUS as usize / 64;

/// A set of CPUs. It prints and parses as a list such as `0-3,8`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuSet([u64; WORDS]);

impl CpuSet {
    /// The CPUs in rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        let used = (0..WORDS as u32).filter(|&word| self.0[word as usize] != 0);
        (used.flat_map(|word| word * 64..(word + 1) * 64)).filter(|&cpu| self.contains(cpu))
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        (self.0.get(cpu as usize / 64)).is_some_and(|word| word & (1 << (cpu % 64)) != 0)
    }

    /// The CPUs that are in either set.
    pub fn union(&self, other: &Self) -> Self {
        Self(array::from_fn(|word| self.0[word] | other.0[word]))
    }

    /// The CPUs that are in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(array::from_fn(|word| self.0[word] & other.0[word]))
    }

    /// The number of CPUs.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bitmap: CPU n is bit n % 64 of word n / 64.
    pub fn words(&self) -> &[u64] {
        &self.0
    }
}

impl From<corral_cpus> for CpuSet {
    fn from(cpus: corral_cpus) -> Self {
        Self(cpus.words)
    }
}

/// Numbers from `CORRAL_MAX_CPUS` up are left out.
impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut set = Self::default();
        for cpu in cpus.into_iter().filter(|&cpu| cpu < CORRAL_MAX_CPUS) {
            set.0[cpu as usize / 64] |= 1 << (cpu % 64);
        }
        set
    }
}

impl FromStr for CpuSet {
    type Err = io::Error;

    fn from_str(list: &str) -> io::Result<Self> {
        let invalid = || {
            let reason = format!("{list:?} is not a list of CPUs");
            io::Error::new(io::ErrorKind::InvalidData, reason)
        };
        let mut set = Self::default();
        for range in list.trim().split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let first: u32 = first.parse().map_err(|_| invalid())?;
            let last: u32 = last.parse().map_err(|_| invalid())?;
            if first > last || last >= CORRAL_MAX_CPUS {
                return Err(invalid());
            }
            set = set.union(&(first..=last).collect());
        }
        Ok(set)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cpus = self.iter().peekable();
        let mut separator = "";
        while let Some(first) = cpus.next() {
            let mut last = first;
            while cpus.next_if_eq(&(last + 1)).is_some() {
                last += 1;
            }
            write!(f, "{separator}{first}")?;
            if last > first {
                write!(f, "-{last}")?;
            }
            separator = ",";
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_survive_a_round_trip() {
        for (list, len) in [("", 0), ("5", 1), ("0-3,8", 5), ("62-65,1023", 5)] {
            let set: CpuSet = format!("{list}\n").parse().unwrap();
            assert_eq!((set.to_string().as_str(), set.len()), (list, len));
        }
    }

    #[test]
    fn malformed_lists_are_refused() {
        for list in ["x", "3-1", "1-", ",1", "1024", "0-4294967295"] {
            assert!(list.parse::<CpuSet>().is_err(), "{list}");
        }
    }
}
