// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is known of one application, and when to sample it.

use super::{counts::Counts, history::History, Settings, WATCH};
use crate::{busy::Busy, domains::Domains, Class};
use corral_policy::{Cache, Fixed, Profile, Result, Thread, View};

/// A newcomer is ignored for this many windows,
const WARM_UP_WINDOWS: u32 = 3;
/// or for this much CPU time, since the slowest programs need the cache most.
const WARM_UP_NS: u64 = 150_000_000;
/// The pause after the first sweep that was of no use. It doubles with each further one,
const FIRST_PAUSE_NS: u64 = 250_000_000;
/// this many times at most.
const MAX_DOUBLINGS: u32 = 7;
/// Linux moves new threads about, so a newcomer may lose this many sweeps without a pause.
const FREE_ATTEMPTS: u32 = 3;

#[derive(Default)]
pub(super) struct Record {
    pub(super) profile: Option<Profile>,
    /// How many profiles it has had.
    pub(super) version: u64,
    /// Since when it has been waiting for the end of a sweep.
    pub(super) queued_ns: Option<u64>,
    /// It is not queued before this time.
    pub(super) paused_until_ns: u64,
    /// The sweeps in a row that were lost, or found the same class.
    futile_sweeps: u32,
    history: History,
}

/// The thread that stands for all of an application, which is its oldest busy one, and its cache.
pub(super) fn reference<'a>(
    view: &'a View,
    domains: &Domains,
    busy: &Busy<'a>,
) -> Option<(&'a Thread, &'a Cache)> {
    (busy.threads.iter()).find_map(|&thread| Some((thread, view.caches.get(domains.of(thread)?)?)))
}

impl Record {
    /// Queues the application if it has warmed up, or seems to have entered another phase.
    pub(super) fn observe(
        &mut self,
        view: &View,
        domains: &Domains,
        busy: &Busy<'_>,
        settings: &Settings,
    ) -> Result {
        let Some((thread, cache)) = reference(view, domains, busy) else {
            return Ok(());
        };
        let samples = busy.app.samples.iter();
        let samples =
            samples.filter(|sample| sample.thread == thread.id && sample.tag == WATCH.tag);
        let ways = occupied_ways(busy, cache);
        for counts in samples.filter_map(Counts::of) {
            self.history.add(counts, ways)?;
        }

        let is_due = match &self.profile {
            None => {
                let recent = self.history.sum();
                recent.windows >= WARM_UP_WINDOWS || recent.run_time_ns >= WARM_UP_NS
            }
            Some(profile) => self
                .history
                .contradicts(profile, settings.streaming_threshold),
        };
        if is_due && view.now_ns >= self.paused_until_ns {
            self.queued_ns.get_or_insert(view.now_ns);
        }
        Ok(())
    }

    /// Takes the result of a sweep.
    pub(super) fn learn(&mut self, profile: Profile, now_ns: u64, settings: &Settings) {
        let class = |profile| Class::of(profile, settings.streaming_threshold);
        let is_new_class = self.profile.as_ref().map(class) != Some(class(&profile));
        self.start_over(now_ns);
        if is_new_class {
            (self.futile_sweeps, self.paused_until_ns) = (0, now_ns);
        }
        self.profile = Some(profile);
        self.version = self.version.saturating_add(1);
    }

    /// Leaves the queue. Sweeps disturb everybody, so no program may cause one after another.
    pub(super) fn start_over(&mut self, now_ns: u64) {
        let pause_ns = FIRST_PAUSE_NS << self.futile_sweeps.min(MAX_DOUBLINGS);
        if self.profile.is_some() || self.futile_sweeps >= FREE_ATTEMPTS {
            self.paused_until_ns = now_ns.saturating_add(pause_ns);
        }
        self.futile_sweeps = self.futile_sweeps.saturating_add(1);
        self.queued_ns = None;
        self.history = History::default();
    }
}

/// The ways that an application holds of `cache`. Occupancy is summed over all caches, so it says
/// nothing of one that spans several.
fn occupied_ways(busy: &Busy<'_>, cache: &Cache) -> Option<Fixed> {
    let stays = busy
        .threads
        .iter()
        .all(|thread| cache.cpus.contains(thread.cpu));
    stays.then_some(Fixed::ratio(busy.app.occupancy_bytes?, cache.way_bytes?))
}
