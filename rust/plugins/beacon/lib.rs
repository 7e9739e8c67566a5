// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Holds back the loops that would not fit, as their beacons announce them, while cores have other
//! work.
//!
//! After G. Mururu, C. Chen, C. Porter, S. Pande and A. Gavrilovska, "Compiler-Guided Throughput
//! Scheduling for Many-core Machines". A thread waits only inside its beacon, so where they suspend
//! the running loops at a change of mode, this lets those end.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod idle;
mod phase;
mod site;

pub use site::Mode;

use corral_policy::{
    Application, Assessment, Budget, Counting, Length, List, PerGroup, PerThread, PerfEvent, Plan,
    Policy, Result, Statistic, Subscriptions, View, Window,
};
use idle::Idleness;
use phase::{Phase, Stage};
use site::{Fit, Memory, Site};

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
        /// Where the memory of one group saturates, in MB/s.
        peak_mbps: u64 = 40_000, number(1, 10_000_000);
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
    phases: PerThread<Option<Phase>>,
    memories: PerGroup<Memory>,
    idleness: Idleness,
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

fn bump(count: &mut u64) {
    *count = count.saturating_add(1);
}

/// A thread in a beacon, during one decision.
struct Entry<'a> {
    thread: &'a corral_policy::Thread,
    phase: Phase,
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
        let mut entries = self.listen(view, parameters)?;
        self.memories.refresh(view)?;
        let mut sites = List::new();
        for group in &view.groups {
            sites.push(Site::new(
                view,
                group,
                *self.memories.entry(group.id)?,
                parameters,
            ))?;
        }
        self.correct(&mut entries, &sites);
        for entry in &entries {
            if let Some(site) = entry
                .phase
                .cpu()
                .and_then(|cpu| sites.iter_mut().find(|it| it.has(cpu)))
            {
                site.hold(&entry.phase)?;
                site.note_lateness(&entry.phase, view.now_ns, parameters);
            }
        }
        let admitted_before = self.totals.admitted;
        self.admit_overdue(view, &mut entries, &mut sites, parameters)?;
        // Who is left waiting for lack of steps is still bound by the other two rules.
        corral_policy::if_affordable(self.admit_fitting(
            view,
            &mut entries,
            &mut sites,
            parameters,
            budget,
        ))?;
        let woken = self.totals.admitted.saturating_sub(admitted_before) as usize;
        self.fill_idle_cores(view, &mut entries, &mut sites, parameters, woken)?;
        self.has_decided = true;
        self.commit(view, &entries, &sites, plan)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        let phase = app.busiest_thread().and_then(|it| *self.phases.get(it.id)?);
        Assessment::of_class(phase.map(|it| it.class()))
    }
}

impl Beacons {
    /// The mode that `group` was left in.
    pub fn mode(&self, group: corral_policy::GroupId) -> Mode {
        self.memories.get(group).map_or(Mode::Free, |it| it.mode)
    }

    /// The threads that are in a beacon, those who came first at the front.
    fn listen<'a>(&mut self, view: &'a View, parameters: &Parameters) -> Result<List<Entry<'a>>> {
        self.phases.refresh(view)?;
        let mut entries = List::new();
        for app in &view.applications {
            for thread in &app.threads {
                let known = self.phases.entry(thread.id)?;
                *known = Phase::follow(*known, thread, view.now_ns);
            }
            for sample in &app.samples {
                if let Some(Some(phase)) = self.phases.get_mut(sample.thread) {
                    phase.measure(sample);
                }
            }
            for thread in &app.threads {
                if let Some(mut phase) = *self.phases.entry(thread.id)? {
                    if phase.exempt_if_light(parameters) {
                        bump(&mut self.totals.admitted);
                        bump(&mut self.totals.light);
                    }
                    if phase.expire(view.now_ns, parameters) {
                        bump(&mut self.totals.overruns);
                    }
                    entries.push(Entry { thread, phase })?;
                }
            }
        }
        entries.sort_by_key(|it| (it.phase.announced_ns, it.thread.id));
        Ok(entries)
    }

    /// If the reuse loops of a cache have slowed down, the last one that was let in on a doubtful
    /// forecast is taken to have filled it.
    fn correct(&mut self, entries: &mut [Entry<'_>], sites: &[Site<'_>]) {
        for index in 0..entries.len() {
            let slowed = entries
                .get_mut(index)
                .and_then(|it| it.phase.take_slowdown());
            let Some(site) = slowed.and_then(|cpu| sites.iter().find(|it| it.has(cpu))) else {
                continue;
            };
            let is_here = |phase: &Phase| phase.cpu().is_some_and(|cpu| site.has(cpu));
            let suspects = entries.iter_mut().map(|it| &mut it.phase);
            let suspects = suspects.filter(|it| it.is_doubted && it.beacon.reuses && is_here(it));
            if let Some(phase) = suspects.max_by_key(|it| it.began_ns) {
                (phase.demand, phase.is_doubted) = (u64::MAX, false);
                bump(&mut self.totals.corrections);
            }
        }
    }

    fn admit(&mut self, entry: &mut Entry<'_>, site: &mut Site<'_>, now_ns: u64) -> Result {
        entry.phase.begin(site.cpu(), now_ns);
        bump(&mut self.totals.admitted);
        site.hold(&entry.phase)
    }

    fn admit_overdue(
        &mut self,
        view: &View,
        entries: &mut [Entry<'_>],
        sites: &mut [Site<'_>],
        parameters: &Parameters,
    ) -> Result {
        let patience_ns = parameters
            .max_wait_ms
            .saturating_mul(MS)
            .saturating_sub(FOLLOW_UP_NS);
        for entry in entries
            .iter_mut()
            .filter(|it| it.phase.stage == Stage::Waiting)
        {
            let waited_ns = view.now_ns.saturating_sub(entry.phase.announced_ns);
            // One that may use none of Corral's CPUs has nothing to wait for.
            if self.has_decided && waited_ns < patience_ns && !entry.thread.allowed.is_empty() {
                continue;
            }
            bump(&mut self.totals.overdue);
            match sites
                .iter_mut()
                .filter(|it| it.suits(entry.thread))
                .max_by_key(|it| it.appeal(entry))
            {
                Some(site) => self.admit(entry, site, view.now_ns)?,
                None => entry.phase.stage = Stage::Uncounted,
            }
        }
        Ok(())
    }

    fn admit_fitting(
        &mut self,
        view: &View,
        entries: &mut [Entry<'_>],
        sites: &mut [Site<'_>],
        parameters: &Parameters,
        budget: &mut Budget,
    ) -> Result {
        for site in sites.iter_mut() {
            budget.spend(entries.len())?;
            if site.choose_mode(entries, parameters) {
                bump(&mut self.totals.mode_changes);
            }
        }
        for entry in entries
            .iter_mut()
            .filter(|it| it.phase.stage == Stage::Waiting)
        {
            let mut best = None;
            for site in sites.iter_mut().filter(|it| it.suits(entry.thread)) {
                budget.spend(site.loops().saturating_add(1))?;
                let fit = site.fit(&entry.phase, view.now_ns, parameters);
                let worth = (fit, site.appeal(entry));
                if fit != Fit::No && best.as_ref().is_none_or(|(most, _)| worth > *most) {
                    best = Some((worth, site));
                }
            }
            if let Some(((fit, _), site)) = best {
                entry.phase.is_doubted |= fit == Fit::Soon;
                self.admit(entry, site, view.now_ns)?;
            }
        }
        Ok(())
    }

    /// `woken` threads have just been admitted, and are about to take as many.
    fn fill_idle_cores(
        &mut self,
        view: &View,
        entries: &mut [Entry<'_>],
        sites: &mut [Site<'_>],
        parameters: &Parameters,
        woken: usize,
    ) -> Result {
        let idle = self.idleness.lasting(view, entries, parameters)?;
        let mut idle: corral_policy::CpuSet = idle.iter().skip(woken).collect();
        // Reuse loops first, as in the paper.
        for reuses in [true, false] {
            let is_due = |it: &&mut Entry<'_>| {
                it.phase.stage == Stage::Waiting && it.phase.beacon.reuses == reuses
            };
            for entry in entries.iter_mut().filter(is_due) {
                let Some(cpu) = (idle & entry.thread.allowed).iter().next() else {
                    continue;
                };
                if let Some(site) = sites.iter_mut().find(|it| it.has(cpu)) {
                    idle = idle.without([cpu].into_iter().collect());
                    bump(&mut self.totals.for_idle_cores);
                    self.admit(entry, site, view.now_ns)?;
                    self.idleness = Idleness::default();
                }
            }
        }
        Ok(())
    }

    fn commit(
        &mut self,
        view: &View,
        entries: &[Entry<'_>],
        sites: &[Site<'_>],
        plan: &mut Plan,
    ) -> Result {
        plan.gate_beacons();
        for site in sites {
            *self.memories.entry(site.group.id)? = site.memory();
        }
        for &Entry { thread, phase } in entries {
            *self.phases.entry(thread.id)? = Some(phase);
            if phase.stage != Stage::Waiting {
                plan.admit(thread.id, phase.beacon.serial)?;
            }
            let site = phase
                .cpu()
                .and_then(|cpu| sites.iter().find(|it| it.has(cpu)));
            if let Some(site) = site.filter(|it| sites.len() > 1 && it.suits(thread)) {
                plan.confine_thread(thread.id, site.group.cpus)?;
            }
        }
        self.totals.waiting = 0;
        for app in &view.applications {
            let phases = app.threads.iter().filter_map(|it| *self.phases.get(it.id)?);
            let held = phases.filter(|it| it.stage == Stage::Waiting).count();
            if held > 0 {
                plan.report_held(app.id, held as u32)?;
                plan.follow_up();
                self.totals.waiting = self.totals.waiting.saturating_add(held as u64);
            }
        }
        if !entries
            .iter()
            .any(|it| it.phase.is_doubted && it.phase.stage != Stage::Uncounted)
        {
            plan.count_only(&[]);
        }
        Ok(())
    }
}
