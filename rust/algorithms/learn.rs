// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Learns the curves of running programs from their counters.
//!
//! As in LFOC+, a new application warms up and joins a queue, and each cache *sweeps* one
//! application at a time through partitions of several sizes. But a real program changes its phase
//! between two sizes, and a new mask does not act at once. So the curves do not come from its speed
//! at each step:
//!
//! - Each sample counts for the size that the application really held, by its monitor. That goes
//!   for the others on the cache too, and for the time after the sweep, so the curves keep
//!   improving around the size that the application has.
//! - The samples of a size give the part of the references that miss there.
//! - A regression over the sweeps gives the cycles that a miss costs.
//! - The curves follow from those two and the application's usual rate of references.
//!
//! Only busy threads count. A new thread is busy if it is runnable, but one that wakes from a long
//! sleep must first run for a quarter of a period or be runnable at both its ends. An application
//! without busy threads keeps its curves, and adds nothing to the cost of a decision.
//!
//! An application is swept again when it misses in a phase that its sweep did not see, and the curves
//! promise no gain from more cache. It is learnt afresh when its references or misses have been off
//! by a factor of two for 800 ms. The pause between its sweeps grows from 125 ms to 32 s.

mod counts;
mod estimate;
mod miss_ratio;
mod phase;
mod publish;
mod record;
mod schedule;
mod stalls;
mod sweep;
#[cfg(test)]
mod tests;

use crate::{
    busy::{Busy, BusyTracker},
    domains::Domains,
    Class, Member, Partition,
};
use corral_policy::{
    Application, Assessment, Cache, Counting, Fixed, Length, List, PerApplication, PerCache,
    PerfEvent, Profile, Result, Sample, View, Window,
};
use record::Record;
use schedule::Schedule;
use sweep::{Progress, Sweep};

/// The window of an application whose curves are known.
const WATCH: Window = Window::of(Length::RunTimeNs(50_000_000));
/// That of all applications on a cache that is being swept. It ends at the first or second tick.
const SHORT: Window = Window::of(Length::RunTimeNs(3_000_000));
/// The time between decisions while a cache is being swept. It holds a tick for a new mask to
/// take hold, one for the occupancy to follow and two samples,
const STEP_NS: u64 = 16_500_000;
/// and this much for each busy application, since the decision takes its time.
const STEP_NS_PER_APPLICATION: u64 = 120_000;
/// LFOC+'s misses per 1,000 cycles from which a program may be streaming. They are a third of a
/// core's share of the bandwidth on its machine, which has this many cores to a socket.
const LFOC_STREAMING_THRESHOLD: u32 = 10;
const LFOC_CORES: u32 = 20;
/// How long a policy puts off moving threads, at most, for those that are still being learnt.
const SETTLE_TIMEOUT_NS: u64 = 2_000_000_000;

/// What a policy that learns must count. A newcomer's samples are urgent, so that it is noticed
/// and queued without waiting for the period.
pub const COUNTING: Counting = Counting::everywhere(
    &[
        PerfEvent::Instructions,
        PerfEvent::Cycles,
        PerfEvent::CacheMisses,
        PerfEvent::CacheReferences,
    ],
    Window {
        urgent: true,
        ..WATCH
    },
);

/// The parameters of a policy that bear on learning.
pub struct Settings {
    /// The misses per 1,000 cycles from which a program may be streaming; 0 to derive them.
    pub streaming_threshold: u32,
    /// The samples to take at each size.
    pub sampling_windows: u32,
}

/// A busy application whose curves are known.
pub struct Program<'a> {
    /// The application and its busy threads.
    pub busy: &'a Busy<'a>,
    /// Its curves.
    pub profile: &'a Profile,
    /// The class that follows from them.
    pub class: Class,
    /// Changes whenever the profile does.
    pub version: u64,
}

impl<'a> Program<'a> {
    /// The program on a cache where it has that many `threads`.
    pub fn member(&self, threads: u32) -> Member<'a> {
        Member {
            profile: self.profile,
            class: self.class,
            threads,
        }
    }
}

/// The figures that every learning policy publishes.
#[derive(Clone, Copy, Default)]
pub struct LearnerStats {
    /// The sweeps that were completed.
    pub samplings: u64,
    /// The sweeps that were given up.
    pub aborted_samplings: u64,
    /// The busy applications that are light.
    pub light: u64,
    /// Those that are streaming.
    pub streaming: u64,
    /// Those that are sensitive.
    pub sensitive: u64,
    /// Those whose curves are not known yet.
    pub unclassified: u64,
}

/// The statistics of a policy with a field `learner`: its own, and then the [`LearnerStats`].
#[macro_export]
macro_rules! learner_statistics {
    ($($own:expr),* $(,)?) => {
        &[
            $($own,)*
            ("samplings", |this| this.learner.stats.samplings),
            ("aborted_samplings", |this| this.learner.stats.aborted_samplings),
            ("light", |this| this.learner.stats.light),
            ("streaming", |this| this.learner.stats.streaming),
            ("sensitive", |this| this.learner.stats.sensitive),
            ("unclassified", |this| this.learner.stats.unclassified),
        ]
    };
}

/// Learns and keeps the curves of every application that has been busy, also while it sleeps.
#[derive(Default)]
pub struct Learner {
    busy: BusyTracker,
    records: PerApplication<Record>,
    sweeps: PerCache<Option<Sweep>>,
    /// Since when some busy application has been waiting for its curves.
    learning_since_ns: Option<u64>,
    schedule: Schedule,
    /// The highest clock rate that any application has run at.
    gigahertz: Fixed,
    streaming_threshold: u32,
    /// As of the last [`Learner::observe`].
    pub stats: LearnerStats,
}

impl Learner {
    /// Takes in the samples of `view`, and advances, ends and starts sweeps. Returns the caches
    /// and the busy applications.
    pub fn observe<'a>(
        &mut self,
        view: &'a View,
        settings: &Settings,
    ) -> Result<(Domains, List<Busy<'a>>)> {
        let (domains, busy) = (Domains::caches(view)?, self.busy.update(view)?);
        self.records.refresh_awake(view)?;
        self.sweeps.refresh(view)?;
        let learnt = || {
            let unknown = busy.iter().filter(|busy| busy.app.profile.is_none());
            unknown.filter_map(|busy| Some((busy, record::reference(view, &domains, busy)?)))
        };
        for (busy, (thread, cache)) in learnt() {
            let record = self.records.entry(busy.app.id)?;
            let sweep = self.sweeps.entry(cache.id)?.as_mut();
            record.observe(view.now_ns, busy, (thread, cache), sweep)?;
            self.gigahertz = self.gigahertz.max(record.estimate.usual.gigahertz());
        }
        let has_ended_sweep = self.advance_sweeps(view, &domains, &busy, settings)?;
        self.start_sweeps(view, &domains, &busy)?;
        if has_ended_sweep {
            self.schedule.end_sweep(view.now_ns);
        }
        let is_due = !self.is_sweeping() && self.schedule.take_revision(view.now_ns);
        if view.window_ends || is_due {
            for (busy, (_, cache)) in learnt() {
                let record = self.records.entry(busy.app.id)?;
                if record.profile.is_some() && record.queued_ns.is_none() {
                    record.revise(cache)?;
                }
            }
        }
        self.streaming_threshold = match settings.streaming_threshold {
            0 => self
                .derive_streaming_threshold(view)
                .unwrap_or(LFOC_STREAMING_THRESHOLD),
            stated => stated,
        };
        self.count_classes(view, &busy);
        let is_learnt = |id| {
            self.records
                .get(id)
                .is_some_and(|record| record.profile.is_some())
        };
        self.schedule
            .watch_for_restarts(view.now_ns, &busy, is_learnt)?;
        Ok((domains, busy))
    }

    /// Whether an application may be between two processes, so that a plan without it would not last.
    pub fn awaits_restart(&self) -> bool {
        self.schedule.awaits_restart()
    }

    /// A third of a core's share of the bandwidth. A few cores cannot use it all, so their share is
    /// no larger than on LFOC+'s machine.
    fn derive_streaming_threshold(&self, view: &View) -> Option<u32> {
        let first = view
            .caches
            .first()
            .filter(|_| self.gigahertz > Fixed::ZERO)?;
        let caches = view
            .caches
            .iter()
            .filter(|cache| cache.socket == first.socket);
        let cores = caches.flat_map(|cache| cache.cpus.iter());
        let cores = cores
            .filter(|&cpu| !view.sibling_cpus.contains(cpu))
            .count() as u32;
        let share = Fixed::whole(first.peak_mbps?) / Fixed::whole(cores.max(LFOC_CORES));
        let mbps_per_miss = self.gigahertz * Fixed::ratio(Sample::LINE_BYTES, 1);
        Some((share / Fixed::whole(3) / mbps_per_miss).round().max(1))
    }

    /// Returns whether a sweep has ended.
    fn advance_sweeps(
        &mut self,
        view: &View,
        domains: &Domains,
        busy: &[Busy<'_>],
        settings: &Settings,
    ) -> Result<bool> {
        let mut has_ended = false;
        for cache in &view.caches {
            let slot = self.sweeps.entry(cache.id)?;
            let Some(sweep) = slot else {
                continue;
            };
            let subject = busy.binary_search_by_key(&sweep.app, |busy| busy.app.id);
            let reference = subject
                .ok()
                .and_then(|index| record::reference(view, domains, busy.get(index)?));
            let mut record = self.records.get_mut(sweep.app);
            let progress = match (reference, &record) {
                (Some((thread, own)), Some(record)) if own.id == cache.id => {
                    sweep.advance(view.now_ns, cache, thread, &record.estimate, settings)
                }
                _ => Progress::Lost,
            };
            let count = match (progress, &mut record) {
                (Progress::Going, _) => continue,
                (Progress::Done, Some(record)) => {
                    record.revise(cache)?;
                    &mut self.stats.samplings
                }
                _ => &mut self.stats.aborted_samplings,
            };
            *count = count.saturating_add(1);
            (*slot, has_ended) = (None, true);
            if let Some(record) = record {
                record.end_sweep(view.now_ns);
            }
        }
        Ok(has_ended)
    }

    /// Gives each free cache the application that has waited for it longest.
    fn start_sweeps(&mut self, view: &View, domains: &Domains, busy: &[Busy<'_>]) -> Result {
        let queued = |busy| Some((self.record(busy)?.queued_ns?, busy));
        let mut queue = List::collect(busy.iter().filter_map(queued))?;
        queue.sort_by_key(|&(since_ns, busy)| (since_ns, busy.app.id));
        // An application stays in the queue during its sweep, and its threads may be anywhere.
        let subjects = self
            .sweeps
            .iter()
            .filter_map(|(_, sweep)| Some(sweep.as_ref()?.app));
        let mut subjects = List::collect(subjects)?;
        subjects.sort_by_key(|&app| app);
        queue.retain(|(_, busy)| subjects.binary_search(&busy.app.id).is_err());

        for (_, busy) in &queue {
            if let Some((_, cache)) = record::reference(view, domains, busy) {
                let sweep = self.sweeps.entry(cache.id)?;
                sweep.get_or_insert_with(|| Sweep::new(busy.app.id, cache, view.now_ns));
            }
        }
        Ok(())
    }

    fn count_classes(&mut self, view: &View, busy: &[Busy<'_>]) {
        let (mut light, mut streaming, mut sensitive, mut unclassified) = (0u64, 0, 0, 0);
        for busy in busy {
            let count = match self.program(busy).map(|program| program.class) {
                Some(Class::Light) => &mut light,
                Some(Class::Streaming) => &mut streaming,
                Some(Class::Sensitive) => &mut sensitive,
                None => &mut unclassified,
            };
            *count = count.saturating_add(1);
        }
        self.stats = LearnerStats {
            light,
            streaming,
            sensitive,
            unclassified,
            ..self.stats
        };

        let is_queued = |busy| {
            self.record(busy)
                .is_some_and(|record| record.queued_ns.is_some())
        };
        let learning = unclassified > 0 || busy.iter().any(is_queued);
        self.learning_since_ns = learning.then(|| self.learning_since_ns.unwrap_or(view.now_ns));
    }

    /// Those of the `busy` applications whose curves are known.
    pub fn programs<'a>(&'a self, busy: &'a [Busy<'a>]) -> Result<List<Program<'a>>> {
        List::collect(busy.iter().filter_map(|busy| self.program(busy)))
    }

    fn program<'a>(&'a self, busy: &'a Busy<'a>) -> Option<Program<'a>> {
        let profile = self.profile(busy)?;
        Some(Program {
            busy,
            profile,
            class: Class::of(profile, self.streaming_threshold),
            version: self.record(busy)?.version,
        })
    }

    fn profile<'a>(&'a self, busy: &Busy<'a>) -> Option<&'a Profile> {
        (busy.app.profile.as_ref()).or(self.record(busy)?.profile.as_ref())
    }

    fn record(&self, busy: &Busy<'_>) -> Option<&Record> {
        self.records.get(busy.app.id)
    }

    /// The class of `app`, or that it is waiting for its first sweep to end.
    pub fn assess(&self, app: &Application) -> Assessment {
        let record = self.records.get(app.id);
        let profile = app.profile.as_ref().or_else(|| record?.profile.as_ref());
        Assessment::of_class(match profile {
            Some(profile) => Some(Class::of(profile, self.streaming_threshold).name()),
            None => record
                .and_then(|record| record.queued_ns)
                .map(|_| "learning"),
        })
    }

    /// Whether some busy application is waiting for its curves.
    pub fn is_learning(&self) -> bool {
        self.learning_since_ns.is_some()
    }

    /// Whether enough is known to move threads. A move on partial knowledge could not be put
    /// right until the migration period is over.
    pub fn is_settled(&self, view: &View) -> bool {
        (self.learning_since_ns)
            .is_none_or(|since_ns| view.now_ns.saturating_sub(since_ns) >= SETTLE_TIMEOUT_NS)
    }

    /// Whether the cache with that index is in sampling mode.
    pub fn is_sampling(&self, view: &View, domain: usize) -> bool {
        self.sweep(view, domain).is_some()
    }

    /// How to divide `cache` between its `members`. A sweep overrides that, so then it is not asked.
    pub fn divide_unless_swept(
        &self,
        members: &[Member<'_>],
        cache: &Cache,
        divide: impl FnOnce() -> Result<Partition>,
    ) -> Result<Partition> {
        match self.sweeps.get(cache.id) {
            Some(Some(_)) => Partition::shared(members.len(), cache.ways),
            _ => divide(),
        }
    }

    fn is_sweeping(&self) -> bool {
        self.sweeps.iter().any(|(_, sweep)| sweep.is_some())
    }

    fn sweep(&self, view: &View, domain: usize) -> Option<&Sweep> {
        self.sweeps.get(view.caches.get(domain)?.id)?.as_ref()
    }
}
