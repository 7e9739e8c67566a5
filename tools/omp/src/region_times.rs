// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a process spends its time: in which outermost region, or in serial code.
//!
//! Of regions that different threads run side by side, only the first is timed. It is the *lead*.

use crate::efficiency::TrialResults;
use corral::sys;
use std::{
    ptr,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

const MAX_SITES: usize = 128;
/// How many entries of the hash table are tried for a site.
const MAX_PROBES: usize = 8;

/// A region is brief if it has run this often, and never for this long.
const BRIEF_RUNS: u64 = 8;
const BRIEF_NS: u64 = 50_000_000;

/// One parallel construct of the program.
#[derive(Default)]
pub(crate) struct Site {
    /// The address of its body. It is 0 in an unused site, and in the overflow site.
    code: AtomicUsize,
    runs: AtomicU64,
    /// The time of the runs that have ended.
    ns: AtomicU64,
    was_long: Flag,
    /// It has had a loop in which threads can park.
    pub(crate) parks: Flag,
    /// Its team has been sized by the target.
    pub(crate) shrinks: Flag,
    pub(crate) results: TrialResults,
}

/// A flag that is written only until it is set, so that its cache line stays shared.
#[derive(Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    pub(crate) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self) {
        if !self.get() {
            self.0.store(true, Relaxed);
        }
    }
}

impl Site {
    /// False for the overflow site, which stands for many constructs.
    pub(crate) fn is_single(&self) -> bool {
        self.code.load(Relaxed) != 0
    }

    pub(crate) fn runs(&self) -> u64 {
        self.runs.load(Relaxed)
    }

    pub(crate) fn is_brief(&self) -> bool {
        self.runs() >= BRIEF_RUNS && !self.was_long.get()
    }
}

pub(crate) struct RegionTimes {
    /// A hash table, followed by the overflow site, which stands for all that found no entry.
    sites: Box<[Site]>,
    /// The address of the lead's site, or 0.
    lead: AtomicUsize,
    /// Twice the parallel time so far. While there is a lead, 1 is added and twice its start is
    /// taken off, so that one load tells the time.
    stopwatch: AtomicU64,
}

/// Times a region until it is dropped.
pub(crate) struct LeadTimer {
    region_times: &'static RegionTimes,
    pub(crate) site: &'static Site,
    since_ns: u64,
    is_exact: bool,
}

fn now_ns(is_exact: bool) -> u64 {
    if is_exact {
        sys::now_ns()
    } else {
        sys::coarse_now_ns()
    }
}

impl RegionTimes {
    pub(crate) fn new() -> Self {
        Self {
            sites: (0..=MAX_SITES).map(|_| Site::default()).collect(),
            lead: AtomicUsize::new(0),
            stopwatch: AtomicU64::new(0),
        }
    }

    /// The site of the region whose body is at `code`.
    pub(crate) fn site(&self, code: usize) -> &Site {
        let home = code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let mut candidates = (home..home + MAX_PROBES).map(|index| &self.sites[index % MAX_SITES]);
        let is_own = |site: &&Site| match site.code.load(Relaxed) {
            0 => match site.code.compare_exchange(0, code, Relaxed, Relaxed) {
                Ok(_) => true,
                Err(taken) => taken == code,
            },
            taken => taken == code,
        };
        candidates.find(is_own).unwrap_or(&self.sites[MAX_SITES])
    }

    /// Starts to time a run of `site`, unless there is a lead. An exact clock can be slow.
    pub(crate) fn lead(&'static self, site: &'static Site, is_exact: bool) -> Option<LeadTimer> {
        let address = ptr::from_ref(site) as usize;
        let exchanged = self.lead.compare_exchange(0, address, Relaxed, Relaxed);
        exchanged.ok()?;
        let since_ns = now_ns(is_exact);
        let start = 1u64.wrapping_sub(2 * since_ns);
        self.stopwatch.fetch_add(start, Relaxed);
        Some(LeadTimer {
            region_times: self,
            site,
            since_ns,
            is_exact,
        })
    }

    /// The time in leads until `now_ns`.
    pub(crate) fn parallel_ns(&self, now_ns: u64) -> u64 {
        let reading = self.stopwatch.load(Relaxed);
        (reading.wrapping_add((reading & 1) * 2 * now_ns) as i64 >> 1).max(0) as u64
    }

    /// Each site that has run since the last call, with its time. The lead gets the rest of
    /// `parallel_ns`.
    pub(crate) fn take_times(&self, parallel_ns: u64) -> Vec<(&Site, u64)> {
        let lead = self.lead.load(Relaxed);
        let sites = self.sites.iter();
        let mut times = Vec::from_iter(sites.map(|site| (site, site.ns.swap(0, Relaxed))));
        let rest = parallel_ns.saturating_sub(times.iter().map(|(_, ns)| ns).sum());
        times.retain_mut(|(site, ns)| {
            *ns += rest * u64::from(ptr::from_ref(*site) as usize == lead);
            *ns != 0
        });
        times
    }
}

impl Drop for LeadTimer {
    fn drop(&mut self) {
        let now_ns = now_ns(self.is_exact).max(self.since_ns);
        let ns = now_ns - self.since_ns;
        let stop = (2 * now_ns).wrapping_sub(1);
        self.region_times.stopwatch.fetch_add(stop, Relaxed);
        self.site.runs.fetch_add(1, Relaxed);
        self.site.ns.fetch_add(ns, Relaxed);
        if ns >= BRIEF_NS {
            self.site.was_long.set();
        }
        self.region_times.lead.store(0, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_construct_keeps_its_site_until_the_table_is_full() {
        let region_times = RegionTimes::new();
        let find_all =
            || Vec::from_iter((1..=4 * MAX_SITES).map(|index| region_times.site(index * 48)));
        let (first, again) = (find_all(), find_all());
        assert!(first.iter().zip(again).all(|(a, b)| ptr::eq(*a, b)));
        assert!(first[..MAX_PROBES].iter().all(|site| site.is_single()));
        assert!(first.iter().filter(|site| site.is_single()).count() <= MAX_SITES);
    }

    #[test]
    fn only_the_lead_is_timed() {
        let region_times: &RegionTimes = Box::leak(Box::new(RegionTimes::new()));
        let (site, other) = (region_times.site(16), region_times.site(32));
        let lead = region_times.lead(site, true).unwrap();
        assert!(region_times.lead(other, true).is_none());
        assert_eq!(region_times.parallel_ns(lead.since_ns + 700), 700);
        let times = region_times.take_times(700);
        assert!(matches!(times[..], [(found, 700)] if ptr::eq(found, site)));

        drop(lead);
        assert_eq!(region_times.parallel_ns(1 << 60), site.ns.load(Relaxed));
        assert!(region_times.lead(other, true).is_some());
    }
}
