// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The plugins' estimates for an application, and the resources that they have given it.

use crate::{Allotment, CpuSet};
use corral_uapi::{self as uapi, corral_cache, corral_details};
use std::{io, num::NonZeroU32, time::Duration};

/// The part of an application's state that [`crate::Device::details`] reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// The class into which a plugin sorts it.
    pub class: Option<String>,
    /// Its estimated speed on a big core over that on a small one.
    pub speedup: Option<f64>,
    /// Its speedup over one thread divided by its threads, if the plugin goes by that.
    pub efficiency: Option<f64>,
    /// How often Corral has taken a runnable thread of it off its CPU.
    pub moves: u64,
    /// The last of those times.
    pub last_move: Option<Move>,
    /// The union of the CPUs on which the plan keeps single threads of it.
    pub thread_cpus: CpuSet,
    /// Where its runnable threads were at the last decision.
    pub running_cpus: CpuSet,
    /// Its limits on each cache that has any for it, in order of cache.
    pub allotments: Vec<Allotment>,
    /// How much of the last-level caches it holds.
    pub occupancy_bytes: Option<u64>,
    /// Its recent memory traffic in MB/s.
    pub bandwidth_mbps: Option<u32>,
    /// The CPU time of its threads since they joined it, up to the last decision of a plugin.
    pub cpu_time: Duration,
    /// The time that they have waited for a CPU.
    pub wait_time: Duration,
    /// The part of `cpu_time` in which they were ready to yield to a lender.
    pub borrowed_time: Duration,
    /// The part of `cpu_time` on cores that they had taken back from a borrower.
    pub taken_back_time: Duration,
}

/// A thread's move from one CPU to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// How long ago it was.
    pub age: Duration,
    /// The CPU that it left.
    pub from: u32,
    /// The CPU that it came to.
    pub to: u32,
}

/// A last-level cache that Corral is partitioning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    /// The processor's id of it. Ids are sparse.
    pub id: u32,
    /// How many ways it has, from 1 to 32.
    pub ways: u32,
    /// The size of one way, if it is known.
    pub way_bytes: Option<u64>,
    /// Those of Corral's CPUs that use it.
    pub cpus: CpuSet,
}

impl From<&corral_cache> for Cache {
    fn from(raw: &corral_cache) -> Self {
        Self {
            id: raw.id,
            ways: raw.ways,
            way_bytes: Some(raw.way_bytes).filter(|&bytes| bytes != 0),
            cpus: raw.cpus.into(),
        }
    }
}

impl Details {
    /// Calls `query` with rising values of `first_cache`, until it has all the allotments.
    pub(crate) fn gather(query: impl Fn(u32) -> io::Result<corral_details>) -> io::Result<Self> {
        let mut raw = query(0)?;
        let mut details = Self::without_allotments(&raw);
        loop {
            let used = raw.allotments.iter().filter(|entry| entry.mask != 0);
            details.allotments.extend(used.map(|entry| Allotment {
                cache: entry.cache,
                mask: entry.mask,
                cap_mbps: NonZeroU32::new(entry.cap_mbps),
            }));
            let last = details.allotments.last();
            match last.and_then(|last| last.cache.checked_add(1)) {
                Some(next) if raw.flags & uapi::CORRAL_DETAILS_MORE != 0 => raw = query(next)?,
                _ => return Ok(details),
            }
        }
    }

    fn without_allotments(raw: &corral_details) -> Self {
        let class = raw.class_name.split(|&byte| byte == 0).next();
        let class = class.filter(|name| !name.is_empty());
        let one = f64::from(uapi::CORRAL_FRACTION_ONE);
        let fraction = |fixed| (fixed != 0).then(|| f64::from(fixed) / one);
        let has = |flag| raw.flags & flag != 0;
        Self {
            class: class.map(|name| String::from_utf8_lossy(name).into()),
            speedup: fraction(raw.speedup),
            efficiency: fraction(raw.efficiency),
            moves: raw.moves,
            last_move: (raw.moves != 0).then_some(Move {
                age: Duration::from_nanos(raw.last_move_age_ns),
                from: raw.last_move_from,
                to: raw.last_move_to,
            }),
            thread_cpus: raw.thread_cpus.into(),
            running_cpus: raw.running_cpus.into(),
            allotments: Vec::new(),
            occupancy_bytes: has(uapi::CORRAL_DETAILS_OCCUPANCY).then_some(raw.occupancy_bytes),
            bandwidth_mbps: has(uapi::CORRAL_DETAILS_BANDWIDTH).then_some(raw.bandwidth_mbps),
            cpu_time: Duration::from_nanos(raw.run_ns),
            wait_time: Duration::from_nanos(raw.wait_ns),
            borrowed_time: Duration::from_nanos(raw.borrowed_ns),
            taken_back_time: Duration::from_nanos(raw.taken_back_ns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allotments_are_gathered_from_any_number_of_caches() {
        for count in [0, 1, 8, 9, 24] {
            let ids = || (0..count).map(|index| index * 16);
            let details = Details::gather(|first_cache| {
                let mut raw = corral_details::default();
                let mut wanted = ids().filter(|&id| id >= first_cache);
                for (slot, id) in raw.allotments.iter_mut().zip(&mut wanted) {
                    (slot.cache, slot.mask) = (id, 3);
                }
                raw.flags = wanted.next().map_or(0, |_| uapi::CORRAL_DETAILS_MORE);
                Ok(raw)
            });
            let found = details.unwrap().allotments;
            assert!(found.iter().map(|entry| entry.cache).eq(ids()), "{found:?}");
        }
    }

    #[test]
    fn zero_is_a_reading_only_with_its_flag() {
        let read = |flags| {
            Details::without_allotments(&corral_details {
                flags,
                ..Default::default()
            })
        };
        assert_eq!(read(0), Details::default());
        let known = read(uapi::CORRAL_DETAILS_BANDWIDTH);
        assert_eq!(known.bandwidth_mbps, Some(0));
        assert_eq!(known.occupancy_bytes, None);
    }
}
