// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sets of CPUs. This is a stable interface to the set that the plugins use.

use corral_policy::Cpu;
use corral_uapi::corral_cpus;
use std::{fmt, io, str::FromStr};

/// A set of CPUs. It prints and parses as a list such as `0-3,8`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuSet(corral_policy::CpuSet);

impl CpuSet {
    /// The CPUs in rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().map(Cpu::number)
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        Cpu::new(cpu).is_some_and(|cpu| self.0.contains(cpu))
    }

    /// The CPUs that are in either set.
    pub fn union(&self, other: &Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The CPUs that are in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The number of CPUs.
    pub fn len(&self) -> usize {
        self.0.count() as usize
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bitmap: CPU n is bit n % 64 of word n / 64.
    pub fn words(&self) -> &[u64] {
        &self.0 .0
    }
}

impl From<corral_cpus> for CpuSet {
    fn from(cpus: corral_cpus) -> Self {
        Self(corral_policy::CpuSet(cpus.words))
    }
}

/// Numbers from `CORRAL_MAX_CPUS` up are left out.
impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(cpus.into_iter().filter_map(Cpu::new).collect())
    }
}

impl FromStr for CpuSet {
    type Err = io::Error;

    fn from_str(list: &str) -> io::Result<Self> {
        let ranges = list.trim();
        // A comma may follow the last range.
        let without_comma = ranges.strip_suffix(',').filter(|rest| !rest.is_empty());
        let parsed = corral_policy::CpuSet::parse(without_comma.unwrap_or(ranges));
        parsed.map(Self).map_err(|_| {
            let reason = format!("{list:?} is not a list of CPUs");
            io::Error::new(io::ErrorKind::InvalidData, reason)
        })
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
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
        assert_eq!("1,2,".parse::<CpuSet>().unwrap().to_string(), "1-2");
    }

    #[test]
    fn malformed_lists_are_refused() {
        for list in ["x", "3-1", "1-", ",1", ",", "1024", "0-4294967295"] {
            assert!(list.parse::<CpuSet>().is_err(), "{list}");
        }
    }
}
