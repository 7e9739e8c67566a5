// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Holds back the loops that would not fit, as their beacons announce them, while cores have other
//! work.
//!
//! After G. Mururu, C. Chen, C. Porter, S. Pande and A. Gavrilovska, "Compiler-Guided Throughput
//! Scheduling for Many-core Machines". A thread waits only inside its beacon, so where they suspend
//! the running loops at a change of mode, this lets those end.
//!
//! # Modes
//!
//! Each group of CPUs has a mode, which its first beacon sets. An admitted loop is kept in its
//! group until it completes. Reuse mode ends when no reuse loop is left, or when the waiting
//! streams reach `stream_percent` of the group's CPUs. Stream mode ends when no stream is left, or
//! when the waiting reuse loops reach `reuse_percent` of the CPUs and would fill the cache.
//!
//! A loop that was admitted by `overlap_percent`, or whose beacon is only *expected*, is watched if
//! there are counters. A stream is then charged its measured traffic. If the IPC of a reuse loop
//! falls by a fifth, the newest watched one is taken to have filled the cache, and no more are
//! admitted; the paper suspends it. Since an overlap cannot be taken back, a group allows one at a
//! time, and none for a while after a loop there has been late by more than `overlap_percent`.
//!
//! A core counts as idle if only threads that a waiting one outranks have used it.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod domain;
mod idle;
mod phase;

pub use domain::Mode;

use core::cell::Cell;
use corral_policy::{find, if_affordable, prelude::*, GroupId, ThreadId};
use domain::{Domain, DomainState, Fit};
use idle::IdleCpus;
use phase::{Phase, Stage};

const MS: u64 = 1_000_000;
/// The longest time to a decision that [`Plan::follow_up`] has asked for.
pub const FOLLOW_UP_NS: u64 = 100 * MS;

corral_policy::parameters! {
    /// The settings of [`Beacons`].
    pub struct Parameters {
        /// The longest that a thread waits in a beacon.
        max_wait_ms: u64 = 30_000, number(0, 3_600_000);
        /// How long a core may idle before a loop that does not fit takes it.
        idle_ms: u64 = 20, number(0, 60_000);
        /// The same for a core that a batch is starting a job for.
        start_ms: u64 = 1000, number(0, 60_000);
        /// The cache of one group; 0 asks the processor.
        cache_kb: u64 = 0, number(0, 1 << 30);
        /// A smaller loop stays in its core's own cache, so it never waits and takes no share.
        light_kb: u64 = 256, number(0, 1 << 30);
        /// Where the memory of one socket saturates, in MB/s; 0 is the machine's figure.
        peak_mbps: u64 = 0, number(0, 10_000_000);
        /// A loop that ends within this part of a new one does not keep it out.
        overlap_percent: u64 = 10, number(0, 100);
        /// This many waiting streams, as a part of a group's CPUs, end its reuse mode.
        stream_percent: u32 = 90, number(1, 1000);
        /// This many waiting reuse loops end its stream mode, if they would fill the cache.
        reuse_percent: u32 = 10, number(1, 1000);
        /// A loop that has taken this many times its forecast loses its share.
        overrun: u64 = 20, number(1, 1000);
    }
}

/// The policy of `corral_beacon`.
#[derive(Default)]
pub struct Beacons {
    /// Those of the threads that are in a beacon, in order of id. Such a thread is always awake.
    phases: List<(ThreadId, Phase)>,
    domain_states: PerGroup<DomainState>,
    idle_cpus: IdleCpus,
    totals: Totals,
    /// A fresh instance, as for a recording, cannot tell how long a thread has waited already.
    has_decided: bool,
}

#[derive(Default)]
struct Totals {
    waiting: u64,
    admitted: u64,
    light: u64,
    for_idle_cores: u64,
    overdue: u64,
    overruns: u64,
    corrections: u64,
    mode_changes: u64,
}

fn increment(count: &mut u64) {
    *count = count.saturating_add(1);
}

/// A thread in a beacon, during one decision.
struct Entry<'a> {
    thread: &'a Thread,
    phase: Phase,
}

impl Entry<'_> {
    fn is_waiting(&self) -> bool {
        self.phase.stage == Stage::Waiting
    }
}

impl Policy for Beacons {
    type Parameters = Parameters;

    const SUBSCRIPTIONS: Subscriptions = Subscriptions::HINTS;
    const COUNTING: Counting = Counting::everywhere(
        &[
            PerfEvent::Instructions,
            PerfEvent::Cycles,
            PerfEvent::CacheMisses,
        ],
        Window::of(Length::RunTimeNs(20 * MS)),
    );
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("waiting", |this| this.totals.waiting),
        ("admitted", |this| this.totals.admitted),
        ("admitted_light", |this| this.totals.light),
        ("admitted_for_idle_cores", |this| this.totals.for_idle_cores),
        ("admitted_overdue", |this| this.totals.overdue),
        ("overruns", |this| this.totals.overruns),
        ("corrections", |this| this.totals.corrections),
        ("mode_changes", |this| this.totals.mode_changes),
    ];

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        let mut entries = self.read_beacons(view, parameters)?;
        self.domain_states.refresh(view)?;
        let mut sockets = List::collect(
            view.groups
                .iter()
                .map(|group| (group.location.socket, Cell::new(0))),
        )?;
        sockets.sort_and_dedup_by_key(|(socket, _)| *socket);
        let mut domains = List::new();
        for group in &view.groups {
            let state = *self.domain_states.entry(group.id)?;
            if let Some(traffic) = find(&sockets, group.location.socket) {
                domains.push(Domain::new(view, group, traffic, state, parameters))?;
            }
        }
        self.correct(&mut entries, &domains);
        for entry in &entries {
            if let Some(domain) = domains.iter_mut().find(|domain| domain.runs(&entry.phase)) {
                domain.charge(&entry.phase)?;
                domain.note_lateness(&entry.phase, view.now_ns, parameters);
            }
        }
        let admitted_before = self.totals.admitted;
        self.admit_overdue(view, &mut entries, &mut domains, parameters)?;
        // A thread that is left waiting for lack of steps is still covered by the other two rules.
        let fitted = self.admit_fitting(view, &mut entries, &mut domains, parameters, budget);
        if_affordable(fitted)?;
        let woken = self.totals.admitted.saturating_sub(admitted_before) as usize;
        self.fill_idle_cores(view, &mut entries, &mut domains, parameters, woken)?;
        self.has_decided = true;
        self.commit(view, &entries, &domains, plan)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        let phase_of = |thread: &Thread| self.phase_of(thread);
        Assessment::of_class(app.busiest_thread().and_then(phase_of).map(Phase::class))
    }
}

impl Beacons {
    /// The mode that `group` was left in.
    pub fn mode(&self, group: GroupId) -> Mode {
        self.domain_states
            .get(group)
            .map_or(Mode::Free, |state| state.mode)
    }

    /// The loop that `thread` was in at the last decision, if it is still in a beacon.
    fn phase_of(&self, thread: &Thread) -> Option<Phase> {
        thread.hints.beacon?;
        find(&self.phases, thread.id).copied()
    }

    /// The threads that are in a beacon, oldest first.
    fn read_beacons<'a>(
        &mut self,
        view: &'a View,
        parameters: &Parameters,
    ) -> Result<List<Entry<'a>>> {
        let mut entries = List::new();
        for thread in view.awake_threads() {
            if let Some(phase) = Phase::current(self.phase_of(thread), thread, view.now_ns) {
                entries.push(Entry { thread, phase })?;
            }
        }
        entries.sort_by_key(|entry| entry.thread.id);
        for sample in view.awake_applications().flat_map(|app| &app.samples) {
            let index = entries.binary_search_by_key(&sample.thread, |entry| entry.thread.id);
            if let Some(entry) = index.ok().and_then(|index| entries.get_mut(index)) {
                entry.phase.measure(sample);
            }
        }
        for Entry { phase, .. } in entries.iter_mut() {
            if phase.exempt_if_light(parameters) {
                increment(&mut self.totals.admitted);
                increment(&mut self.totals.light);
            }
            if phase.expire(view.now_ns, parameters) {
                increment(&mut self.totals.overruns);
            }
        }
        entries.sort_by_key(|entry| (entry.phase.announced_ns, entry.thread.id));
        Ok(entries)
    }

    /// If the reuse loops of a cache have slowed down, the last one that was let in on a doubtful
    /// forecast is taken to have filled it.
    fn correct(&mut self, entries: &mut [Entry<'_>], domains: &[Domain<'_>]) {
        for index in 0..entries.len() {
            let entry = entries.get_mut(index);
            let slowed = entry.and_then(|entry| entry.phase.take_slowdown());
            let Some(domain) = slowed.and_then(|cpu| domains.iter().find(|domain| domain.has(cpu)))
            else {
                continue;
            };
            let phases = entries.iter_mut().map(|entry| &mut entry.phase);
            let watched = phases
                .filter(|phase| phase.is_watched && phase.beacon.reuses && domain.runs(phase));
            if let Some(phase) = watched.max_by_key(|phase| phase.began_ns) {
                (phase.demand, phase.is_watched) = (u64::MAX, false);
                increment(&mut self.totals.corrections);
            }
        }
    }

    fn admit(&mut self, entry: &mut Entry<'_>, domain: &mut Domain<'_>, now_ns: u64) -> Result {
        entry.phase.begin(domain.cpu(), now_ns);
        increment(&mut self.totals.admitted);
        domain.charge(&entry.phase)
    }

    fn admit_overdue(
        &mut self,
        view: &View,
        entries: &mut [Entry<'_>],
        domains: &mut [Domain<'_>],
        parameters: &Parameters,
    ) -> Result {
        let max_wait_ns = parameters.max_wait_ms.saturating_mul(MS);
        let timeout_ns = max_wait_ns.saturating_sub(FOLLOW_UP_NS);
        for entry in entries.iter_mut().filter(|entry| entry.is_waiting()) {
            let waited_ns = view.now_ns.saturating_sub(entry.phase.announced_ns);
            // One that may use none of Corral's CPUs has nothing to wait for.
            if self.has_decided && waited_ns < timeout_ns && !entry.thread.allowed.is_empty() {
                continue;
            }
            increment(&mut self.totals.overdue);
            let allowed = domains
                .iter_mut()
                .filter(|domain| domain.is_allowed_for(entry.thread));
            match allowed.max_by_key(|domain| domain.preference(entry)) {
                Some(domain) => self.admit(entry, domain, view.now_ns)?,
                None => entry.phase.stage = Stage::Uncounted,
            }
        }
        Ok(())
    }

    fn admit_fitting(
        &mut self,
        view: &View,
        entries: &mut [Entry<'_>],
        domains: &mut [Domain<'_>],
        parameters: &Parameters,
        budget: &mut Budget,
    ) -> Result {
        for domain in domains.iter_mut() {
            budget.spend(entries.len())?;
            if domain.choose_mode(entries, parameters) {
                increment(&mut self.totals.mode_changes);
            }
        }
        for entry in entries.iter_mut().filter(|entry| entry.is_waiting()) {
            let mut best = None;
            for domain in domains
                .iter_mut()
                .filter(|domain| domain.is_allowed_for(entry.thread))
            {
                budget.spend(domain.loops().saturating_add(1))?;
                let fit = domain.fit(&entry.phase, view.now_ns, parameters);
                let score = (fit, domain.preference(entry));
                if fit != Fit::No && best.as_ref().is_none_or(|(best, _)| score > *best) {
                    best = Some((score, domain));
                }
            }
            if let Some(((fit, _), domain)) = best {
                entry.phase.is_watched |= fit == Fit::Soon;
                self.admit(entry, domain, view.now_ns)?;
            }
        }
        Ok(())
    }

    /// `woken` threads have just been admitted, and are about to take as many.
    fn fill_idle_cores(
        &mut self,
        view: &View,
        entries: &mut [Entry<'_>],
        domains: &mut [Domain<'_>],
        parameters: &Parameters,
        woken: usize,
    ) -> Result {
        let idle = self.idle_cpus.update(view, entries, parameters)?;
        let mut idle: CpuSet = idle.iter().skip(woken).collect();
        // Reuse loops first, as in the paper.
        for reuses in [true, false] {
            let is_due =
                |entry: &&mut Entry<'_>| entry.is_waiting() && entry.phase.beacon.reuses == reuses;
            for entry in entries.iter_mut().filter(is_due) {
                let Some(cpu) = (idle & entry.thread.allowed).iter().next() else {
                    continue;
                };
                if let Some(domain) = domains.iter_mut().find(|domain| domain.has(cpu)) {
                    idle.remove(cpu);
                    increment(&mut self.totals.for_idle_cores);
                    self.admit(entry, domain, view.now_ns)?;
                    self.idle_cpus = IdleCpus::default();
                }
            }
        }
        Ok(())
    }

    fn commit(
        &mut self,
        view: &View,
        entries: &[Entry<'_>],
        domains: &[Domain<'_>],
        plan: &mut Plan,
    ) -> Result {
        plan.gate_beacons();
        for domain in domains {
            *self.domain_states.entry(domain.group.id)? = domain.state;
        }
        self.phases = List::collect(entries.iter().map(|entry| (entry.thread.id, entry.phase)))?;
        self.phases.sort_by_key(|&(id, _)| id);
        for &Entry { thread, phase } in entries {
            if phase.stage != Stage::Waiting {
                plan.admit(thread.id, phase.beacon.serial)?;
            }
            let domain = domains.iter().find(|domain| domain.runs(&phase));
            if let Some(domain) =
                domain.filter(|domain| domains.len() > 1 && domain.is_allowed_for(thread))
            {
                plan.confine_thread(thread.id, domain.group.cpus)?;
            }
        }
        self.totals.waiting = 0;
        for app in view.awake_applications() {
            let threads = app.awake_threads().iter();
            let phases = threads.filter_map(|thread| self.phase_of(thread));
            let held = phases.filter(|phase| phase.stage == Stage::Waiting).count();
            if held > 0 {
                plan.report_held(app.id, held as u32)?;
                plan.follow_up();
                self.totals.waiting = self.totals.waiting.saturating_add(held as u64);
            }
        }
        let mut phases = entries.iter().map(|entry| &entry.phase);
        if !phases.any(|phase| phase.is_watched && phase.stage != Stage::Uncounted) {
            plan.count_only(&[]);
        }
        Ok(())
    }
}
