// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shares each cache and memory among the loops that fit, as their beacons announce them, and keeps
//! the other loops out of their way.
//!
//! After G. Mururu, C. Chen, C. Porter, S. Pande and A. Gavrilovska, "Compiler-Guided Throughput
//! Scheduling for Many-core Machines". Their scheduler leaves no core idle, and has no cache
//! allocation.
//!
//! A loop that fits has a *share*, and stays in its group of CPUs. One that does not fit waits, or
//! *overflows*: it runs without a share.
//!
//! | File | Job |
//! |---|---|
//! | `phase` | One loop, and how it has fared. |
//! | `domain` | Whether one more loop fits in a group. |
//! | `mode` | Which kind of loop a group admits, if its cache cannot be partitioned. |
//! | `capacity` | How much a cache really holds, by the misses of its loops. |
//! | `slowdown` | What a loop loses without room, by the times of those that have ended. |
//! | `idle` | What other work there is for the cores. |
//! | `schedule` | Who has a share, who overflows and who waits. |

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod capacity;
mod domain;
mod idle;
mod mode;
mod phase;
mod schedule;
mod slowdown;

pub use mode::Mode;

use core::cell::Cell;
use corral_policy::{find, if_affordable, prelude::*, GroupId, ThreadId};
use domain::{Domain, DomainState};
use idle::IdleCpus;
use phase::{Phase, Stage};
use schedule::Schedule;
use slowdown::Slowdown;

const MS: u64 = 1_000_000;
/// The longest time to a decision that [`Plan::follow_up`] has asked for.
pub const FOLLOW_UP_NS: u64 = 100 * MS;

corral_policy::parameters! {
    /// The settings of [`Beacons`].
    pub struct Parameters {
        /// The longest that a loop waits in all, in its beacon and suspended.
        max_wait_ms: u64 = 30_000, number(0, 3_600_000);
        /// How long a core may idle before a loop takes it that would slow the others.
        idle_ms: u64 = 20, number(0, 60_000);
        /// The same for a core that a batch is starting a job for.
        start_ms: u64 = 1000, number(0, 60_000);
        /// The cache that loops may fill in one group; 0 asks the processor.
        cache_kb: u64 = 0, number(0, 1 << 30);
        /// A smaller loop stays in its core's own cache, so it never waits and takes no share; 0 asks
        /// the processor.
        light_kb: u64 = 0, number(0, 1 << 30);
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
        /// The cache ways for streams and for loops that do not fit; 0 partitions no cache.
        overflow_ways: u32 = 1, number(0, 31);
    }
}

/// The policy of `corral_beacon`.
#[derive(Default)]
pub struct Beacons {
    /// Those of the threads that are in a beacon, in order of id. Such a thread is always awake.
    phases: List<(ThreadId, Phase)>,
    domain_states: PerGroup<DomainState>,
    idle_cpus: IdleCpus,
    slowdown: Slowdown,
    totals: Totals,
    decided_ns: Option<u64>,
}

#[derive(Default)]
struct Totals {
    waiting: u64,
    admitted: u64,
    light: u64,
    for_idle_cores: u64,
    overdue: u64,
    suspended: u64,
    overruns: u64,
    corrections: u64,
    mode_changes: u64,
}

/// A parameter, unless it is 0 and so leaves the value to the machine.
fn stated(value: u64) -> Option<u64> {
    (value != 0).then_some(value)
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
        &[PerfEvent::CacheReferences, PerfEvent::CacheMisses],
        Window::of(Length::RunTimeNs(8 * MS)),
    );
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("waiting", |this| this.totals.waiting),
        ("admitted", |this| this.totals.admitted),
        ("admitted_light", |this| this.totals.light),
        ("admitted_for_idle_cores", |this| this.totals.for_idle_cores),
        ("admitted_overdue", |this| this.totals.overdue),
        ("suspended", |this| this.totals.suspended),
        ("overruns", |this| this.totals.overruns),
        ("corrections", |this| this.totals.corrections),
        ("mode_changes", |this| this.totals.mode_changes),
        ("slowdown_percent", |this| this.slowdown.factor().of(100)),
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

        let mut schedule = Schedule {
            view,
            parameters,
            entries: &mut entries,
            domains: &mut domains,
            slowdown: self.slowdown.factor(),
            totals: &mut self.totals,
        };
        // A loop that is left waiting for lack of steps is still covered by the later rules.
        if_affordable(schedule.review(budget))?;
        schedule.renew_shares()?;
        if_affordable(schedule.grant_shares(budget))?;
        schedule.release_overdue();
        let usage = self.idle_cpus.update(view, schedule.entries, parameters)?;
        schedule.suspend_overflow(&usage);
        let idle = schedule.fill_idle_cores(&usage);
        self.commit(&mut entries, &domains, plan)?;

        // Where no core is idle, an overflowing loop gives its own to a new job.
        let gives_way = |phase: &Phase| {
            let is_full = |domain: &Domain<'_>| {
                domain.runs(phase)
                    && domain.state.to_drain == 0
                    && !idle.overlaps(&domain.group.cpus)
            };
            phase.overflows() && !phase.is_overdue(parameters) && domains.iter().any(is_full)
        };
        self.report_held(view, plan, |phase| {
            phase.stage == Stage::Waiting || gives_way(phase)
        })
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
            .map_or(Mode::Free, |state| state.turn.mode)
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
        let last_ns = self.decided_ns.replace(view.now_ns);
        let passed_ns = last_ns.map_or(0, |last_ns| view.now_ns.saturating_sub(last_ns));
        for (_, phase) in self.phases.iter_mut() {
            phase.spend(passed_ns);
        }
        let mut entries = List::new();
        for thread in view.awake_threads() {
            if let Some(phase) = Phase::current(self.phase_of(thread), thread, view.now_ns) {
                entries.push(Entry { thread, phase })?;
            }
        }
        entries.sort_by_key(|entry| entry.thread.id);
        let index_of = |entries: &[Entry<'_>], id| {
            let index = entries.binary_search_by_key(&id, |entry| entry.thread.id);
            index.ok()
        };
        for (id, known) in self.phases.iter_mut() {
            let entry = index_of(&entries, *id).and_then(|index| entries.get(index));
            if entry.is_none_or(|entry| entry.phase.beacon != known.beacon) {
                // A completion brings a decision, by which time the thread may have gone.
                known.add_cpu_time(passed_ns);
                self.slowdown.learn(known);
            }
        }
        for sample in view.awake_applications().flat_map(|app| &app.samples) {
            let index = index_of(&entries, sample.thread);
            if let Some(entry) = index.and_then(|index| entries.get_mut(index)) {
                entry.phase.measure(sample);
            }
        }
        let private_bytes = view.groups.iter().filter_map(|group| group.private_bytes);
        let light_bytes = stated(parameters.light_kb.saturating_mul(1024)).or(private_bytes.min());
        for Entry { phase, .. } in entries.iter_mut() {
            // A fresh instance, as for a recording, cannot tell how long a loop has waited already.
            if last_ns.is_none() {
                phase.waited_ns = u64::MAX;
            }
            if phase.exempt_if_light(light_bytes.unwrap_or(0)) {
                increment(&mut self.totals.light);
            }
            if phase.expire(parameters) {
                increment(&mut self.totals.overruns);
            }
        }
        entries.sort_by_key(|entry| (entry.phase.announced_ns, entry.thread.id));
        Ok(entries)
    }

    /// Asks for what has been decided about one loop.
    fn plan_loop(
        &mut self,
        entry: &mut Entry<'_>,
        domains: &[Domain<'_>],
        plan: &mut Plan,
    ) -> Result {
        let (runs, Entry { thread, phase }) = (!entry.is_waiting(), entry);
        if runs && !phase.has_begun {
            increment(&mut self.totals.admitted);
        } else if !runs && phase.was_running {
            increment(&mut self.totals.suspended);
        }
        (phase.has_begun, phase.was_running) = (phase.has_begun || runs, runs);
        if phase.has_begun {
            plan.admit(thread.id, phase.beacon.serial)?;
        }
        if phase.has_begun && !runs {
            plan.suspend(thread.id)?;
        }

        let Some(domain) = domains.iter().find(|domain| domain.runs(phase)) else {
            return Ok(());
        };
        phase.is_crowded = domain.crowds(phase);
        if domains.len() > 1 && domain.is_allowed_for(thread) {
            plan.confine_thread(thread.id, domain.group.cpus)?;
        }
        if let Some(ways) = domain.ways_for(phase) {
            let mut limits = thread.hints.limits().unwrap_or_default();
            limits.max_ways = Some(limits.max_ways.map_or(ways, |own| own.min(ways)));
            plan.limit_thread(thread.id, limits)?;
        }
        Ok(())
    }

    /// Tells each launcher for how many of its threads it may start other jobs.
    fn report_held(
        &self,
        view: &View,
        plan: &mut Plan,
        is_held: impl Fn(&Phase) -> bool,
    ) -> Result {
        for app in view.awake_applications() {
            let threads = app.awake_threads().iter();
            let phases = threads.filter_map(|thread| self.phase_of(thread));
            if let held @ 1.. = phases.filter(&is_held).count() {
                plan.report_held(app.id, held as u32)?;
            }
        }
        Ok(())
    }

    fn commit(
        &mut self,
        entries: &mut [Entry<'_>],
        domains: &[Domain<'_>],
        plan: &mut Plan,
    ) -> Result {
        plan.gate_beacons();
        for domain in domains {
            *self.domain_states.entry(domain.group.id)? = domain.state;
        }
        for entry in entries.iter_mut() {
            self.plan_loop(entry, domains, plan)?;
        }
        self.phases = List::collect(entries.iter().map(|entry| (entry.thread.id, entry.phase)))?;
        self.phases.sort_by_key(|&(id, _)| id);

        self.totals.waiting = entries.iter().filter(|entry| entry.is_waiting()).count() as u64;
        if self.totals.waiting > 0 || domains.iter().any(|domain| domain.overflowing > 0) {
            plan.follow_up();
        }
        // A lone loop is in nobody's way, whatever its misses.
        let heavy = entries.iter().filter(|entry| entry.phase.is_heavy());
        if heavy.count() < 2 {
            plan.count_only(&[]);
        }
        Ok(())
    }
}
