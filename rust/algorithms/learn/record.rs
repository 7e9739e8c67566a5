// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is known of one application, and when to sweep it.

use super::{counts::Counts, estimate::Estimate, phase::PhaseDetector, sweep::Sweep};
use crate::{busy::Busy, domains::Domains};
use core::iter;
use corral_policy::{Cache, Fixed, Profile, Result, Sample, Thread, View};

/// A newcomer is not swept before it has had this much CPU time.
const WARM_UP_NS: u64 = 50_000_000;
/// The pause after a sweep. It grows fourfold with each further one,
const FIRST_PAUSE_NS: u64 = 125_000_000;
/// this many times at most.
const MAX_GROWTHS: u32 = 4;
/// Linux moves new threads about, so a newcomer may lose this many sweeps without a pause.
const FREE_ATTEMPTS: u32 = 3;
/// New curves replace the old if they differ by this factor in some slowdown,
const NEW_SLOWDOWN: Fixed = Fixed::ratio(104, 100);
/// or by this one in the bandwidth with one way,
const NEW_BANDWIDTH: Fixed = Fixed::ratio(3, 2);
/// unless that changes by less than this part of the peak.
const NEGLIGIBLE_BANDWIDTH: Fixed = Fixed::ratio(1, 50);
/// A sample shows its size if the occupancy changed by less than this many ways,
const STEADY_WAYS: Fixed = Fixed::ratio(1, 2);
/// or by fewer lines than this part of its misses.
const STEADY_MISSES: Fixed = Fixed::ratio(1, 4);

#[derive(Default)]
pub(super) struct Record {
    pub(super) profile: Option<Profile>,
    /// How many profiles it has had.
    pub(super) version: u64,
    /// Since when it has been waiting for the end of a sweep.
    pub(super) queued_ns: Option<u64>,
    /// It is not queued before this time.
    pub(super) paused_until_ns: u64,
    /// The sweeps since it last went for a long time without one.
    recent_sweeps: u32,
    pub(super) estimate: Estimate,
    phase: PhaseDetector,
    /// The ways that it held at the end of the last sample.
    last_ways: Option<Fixed>,
}

/// The thread that stands for all of an application, and its cache. That is its oldest busy thread,
/// of those that are runnable if any is.
pub(super) fn reference<'a>(
    view: &'a View,
    domains: &Domains,
    busy: &Busy<'a>,
) -> Option<(&'a Thread, &'a Cache)> {
    let runnable = busy.threads.iter().filter(|thread| thread.runnable);
    let mut threads = runnable.chain(&busy.threads);
    threads.find_map(|&thread| Some((thread, view.caches.get(domains.of(thread)?)?)))
}

impl Record {
    /// Takes in the samples of the reference `thread`, and queues the application if it has warmed up
    /// or entered another phase. `sweep` is the one under way on its `cache`, of whichever subject.
    pub(super) fn observe(
        &mut self,
        now_ns: u64,
        busy: &Busy<'_>,
        (thread, cache): (&Thread, &Cache),
        mut sweep: Option<&mut Sweep>,
    ) -> Result {
        self.estimate.add_traffic(now_ns, busy.app);
        let may_queue = self.queued_ns.is_none() && now_ns >= self.paused_until_ns;
        let samples = busy.app.samples.iter();
        for sample in samples.filter(|sample| sample.thread == thread.id) {
            let held = sample.occupancy_bytes.zip(cache.way_bytes);
            let held = held.map(|(bytes, way_bytes)| Fixed::ratio(bytes, way_bytes));
            // Without a monitor, only the subject's mask says how much it holds.
            let ways = held.or_else(|| sweep.as_ref()?.size_of(busy.app.id, sample));
            let earlier_ways = core::mem::replace(&mut self.last_ways, ways);
            let Some(counts) = Counts::of(sample) else {
                continue;
            };
            let steady_ways = steady_ways(earlier_ways.zip(ways), &counts, cache);
            self.estimate.add_to_usual(counts);
            let is_telling = !self.estimate.stalls.has_cheap_misses(&counts);
            let steady_ways = steady_ways.filter(|_| is_telling);
            if let Some(sweep) = &mut sweep {
                // Only a sweep varies the misses enough to show their cost, and it lifts all caps.
                if is_telling {
                    self.estimate.stalls.add(&counts);
                }
                sweep.add(now_ns, busy.app.id, sample, counts, steady_ways);
            }
            // Lines that a newcomer loaded before it had a monitor are not in its occupancy.
            let is_swept = self.profile.is_some() && self.queued_ns.is_none();
            if let Some(ways) = steady_ways.filter(|_| sweep.is_some() || is_swept) {
                self.estimate.miss_ratios.add(counts, ways)?;
            }
            let profile = self.profile.as_ref();
            let change = profile.and_then(|profile| self.phase.add(counts, ways, profile));
            if let Some(change) = change.filter(|_| may_queue) {
                self.estimate.doubt(change, ways.unwrap_or_default());
                self.queued_ns = Some(now_ns);
            }
        }
        if may_queue && self.profile.is_none() && self.estimate.usual.run_time_ns >= WARM_UP_NS {
            self.queued_ns = Some(now_ns);
        }
        Ok(())
    }

    /// Takes the curves that the samples now give, if they are the first or differ from the last.
    pub(super) fn revise(&mut self, cache: &Cache) -> Result {
        let Some(new) = self.estimate.profile(cache.ways)? else {
            return Ok(());
        };
        if self
            .profile
            .as_ref()
            .is_none_or(|old| differs(old, &new, cache))
        {
            self.profile = Some(new);
            self.version = self.version.saturating_add(1);
        }
        Ok(())
    }

    /// Leaves the queue. Sweeps disturb everybody, so no program may cause one after another.
    pub(super) fn end_sweep(&mut self, now_ns: u64) {
        let pause_ns = |sweeps: u32| FIRST_PAUSE_NS << sweeps.min(MAX_GROWTHS).saturating_mul(2);
        let rested_ns = self.paused_until_ns.saturating_add(pause_ns(MAX_GROWTHS));
        if self.profile.is_some() && now_ns > rested_ns {
            self.recent_sweeps = 0;
        }
        if self.profile.is_some() || self.recent_sweeps >= FREE_ATTEMPTS {
            self.paused_until_ns = now_ns.saturating_add(pause_ns(self.recent_sweeps));
        }
        self.recent_sweeps = self.recent_sweeps.saturating_add(1);
        self.queued_ns = None;
        self.phase = PhaseDetector::after_sweep(
            &self.estimate.usual,
            &self.estimate.miss_ratios.seen_at_largest(),
        );
    }
}

/// The size that a sample shows, given the ways held at its start and end. A new mask only governs
/// fills: the misses that load more ways, or the hits in ways that are lost, belong to no size.
fn steady_ways(ways: Option<(Fixed, Fixed)>, counts: &Counts, cache: &Cache) -> Option<Fixed> {
    let (start, end) = ways?;
    let change = (end - start).abs();
    let lines = change.of(cache.way_bytes.unwrap_or(u64::MAX)) / Sample::LINE_BYTES;
    let is_steady = change < STEADY_WAYS || lines < STEADY_MISSES.of(counts.misses);
    is_steady.then(|| (start + end) / Fixed::whole(2))
}

fn differs(old: &Profile, new: &Profile, cache: &Cache) -> bool {
    let exceeds = |one: Fixed, other: Fixed, factor| one.max(other) > one.min(other) * factor;
    let mut slowdowns = iter::zip(old.slowdown.values(), new.slowdown.values());
    let (old_mbps, new_mbps) = (old.bandwidth_mbps.at(1), new.bandwidth_mbps.at(1));
    let negligible_mbps = NEGLIGIBLE_BANDWIDTH * Fixed::whole(cache.peak_mbps.unwrap_or(0));
    old.ways() != new.ways()
        || slowdowns.any(|(&old, &new)| exceeds(old, new, NEW_SLOWDOWN))
        || (exceeds(old_mbps, new_mbps, NEW_BANDWIDTH)
            && (old_mbps - new_mbps).abs() > negligible_mbps)
}
