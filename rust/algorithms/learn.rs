// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Learns the curves of running programs from their counters, as LFOC+ does.
//!
//! A new application warms up and joins a queue. Each cache *sweeps* one application at a time
//! through a growing partition, and its curves follow from what its reference thread did at each
//! size. From then on it is watched, and queued again when it stops behaving as they say.

mod counts;
mod history;
mod publish;
mod record;
mod smooth;
mod sweep;

use crate::{
    busy::{Busy, BusyTracker},
    domains::Domains,
    Class, Member,
};
use corral_policy::{
    Application, Assessment, Counting, Length, List, PerApplication, PerCache, PerfEvent, Profile,
    Result, View, Window,
};
use record::Record;
use sweep::{Progress, Sweep};

/// The window of an application whose curves are known.
const WATCH: Window = Window::of(Length::Instructions(100_000_000));
/// How long a policy puts off moving threads, at most, for those that are still being learnt.
const SETTLE_TIMEOUT_NS: u64 = 2_000_000_000;

/// What a policy that learns must count. A newcomer's samples are urgent, so that it is noticed
/// and queued without waiting for the period.
pub const COUNTING: Counting = Counting::everywhere(
    &[
        PerfEvent::Instructions,
        PerfEvent::Cycles,
        PerfEvent::CacheMisses,
    ],
    Window {
        urgent: true,
        ..WATCH
    },
);

/// The parameters of a policy that bear on learning.
pub struct Settings {
    /// The misses per 1,000 cycles from which a program may be streaming.
    pub streaming_threshold: u32,
    /// The samples to take at each size.
    pub sampling_windows: u32,
    /// Whether to go on sweeping a program that is plainly streaming.
    pub full_curves: bool,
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
        for busy in busy.iter().filter(|busy| busy.app.profile.is_none()) {
            let record = self.records.entry(busy.app.id)?;
            record.observe(view, &domains, busy, settings)?;
        }
        self.advance_sweeps(view, &busy, settings)?;
        self.start_sweeps(view, &domains, &busy)?;
        self.count_classes(view, &busy, settings);
        Ok((domains, busy))
    }

    fn advance_sweeps(&mut self, view: &View, busy: &[Busy<'_>], settings: &Settings) -> Result {
        for cache in &view.caches {
            let slot = self.sweeps.entry(cache.id)?;
            let Some(mut sweep) = slot.take() else {
                continue;
            };
            let subject = busy.binary_search_by_key(&sweep.app, |busy| busy.app.id);
            let subject = subject.ok().and_then(|index| busy.get(index));
            let (record, stats) = (self.records.get_mut(sweep.app), &mut self.stats);
            match (
                sweep.advance(view.now_ns, cache, subject, settings)?,
                record,
            ) {
                (Progress::Going, _) => *slot = Some(sweep),
                (Progress::Done(profile), Some(record)) => {
                    record.learn(profile, view.now_ns, settings);
                    stats.samplings = stats.samplings.saturating_add(1);
                }
                (_, record) => {
                    record
                        .into_iter()
                        .for_each(|record| record.start_over(view.now_ns));
                    stats.aborted_samplings = stats.aborted_samplings.saturating_add(1);
                }
            }
        }
        Ok(())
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
            if let Some((thread, cache)) = record::reference(view, domains, busy) {
                let sweep = self.sweeps.entry(cache.id)?;
                sweep.get_or_insert_with(|| Sweep::new(busy.app.id, thread.id, view.now_ns));
            }
        }
        Ok(())
    }

    fn count_classes(&mut self, view: &View, busy: &[Busy<'_>], settings: &Settings) {
        let (mut light, mut streaming, mut sensitive, mut unclassified) = (0u64, 0, 0, 0);
        for busy in busy {
            let count = match self.program(busy, settings).map(|program| program.class) {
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
    pub fn programs<'a>(
        &'a self,
        busy: &'a [Busy<'a>],
        settings: &Settings,
    ) -> Result<List<Program<'a>>> {
        List::collect(busy.iter().filter_map(|busy| self.program(busy, settings)))
    }

    fn program<'a>(&'a self, busy: &'a Busy<'a>, settings: &Settings) -> Option<Program<'a>> {
        let profile = self.profile(busy)?;
        Some(Program {
            busy,
            profile,
            class: Class::of(profile, settings.streaming_threshold),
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
    pub fn assess(&self, app: &Application, streaming_threshold: u32) -> Assessment {
        let record = self.records.get(app.id);
        let profile = app.profile.as_ref().or_else(|| record?.profile.as_ref());
        Assessment::of_class(match profile {
            Some(profile) => Some(Class::of(profile, streaming_threshold).name()),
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

    fn sweep(&self, view: &View, domain: usize) -> Option<&Sweep> {
        self.sweeps.get(view.caches.get(domain)?.id)?.as_ref()
    }
}
