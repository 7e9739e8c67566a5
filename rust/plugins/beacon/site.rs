// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One group's cache and memory: its mode, and whether one more loop fits.

use super::{Entry, Parameters, Phase, Stage};
use corral_policy::{Cpu, Group, List, Result, Thread, View};

/// The kind of loop that a group admits. Streams would flush the data of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// No loop runs or waits.
    #[default]
    Free,
    /// Reuse loops, while their footprints fit in the cache.
    Reuse,
    /// Streams, while the memory keeps up.
    Stream,
}

impl Mode {
    fn of(phase: &Phase) -> Self {
        match phase.beacon.reuses {
            true => Self::Reuse,
            false => Self::Stream,
        }
    }
}

/// What is kept of a group from one decision to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Memory {
    pub(super) mode: Mode,
    /// Loops have been late here, so until then none is believed to be about to end.
    wary_until_ns: u64,
}

/// The paper's three cases of overlap, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// Once the loops that are about to end have done so.
    Soon,
    Now,
}

struct Tenant {
    mode: Mode,
    demand: u64,
    end_ns: u64,
}

pub(super) struct Site<'a> {
    pub(super) group: &'a Group,
    mode: Mode,
    wary_until_ns: u64,
    cache_bytes: u64,
    peak_mbps: u64,
    tenants: List<Tenant>,
}

impl<'a> Site<'a> {
    pub(super) fn new(
        view: &View,
        group: &'a Group,
        memory: Memory,
        parameters: &Parameters,
    ) -> Self {
        let stated = Some(parameters.cache_kb.saturating_mul(1024)).filter(|&it| it != 0);
        let cache = group.cpus.iter().next().and_then(|cpu| view.cache_of(cpu));
        let in_ways = cache.and_then(|it| it.way_bytes?.checked_mul(it.ways.into()));
        Self {
            group,
            mode: memory.mode,
            wary_until_ns: memory.wary_until_ns,
            cache_bytes: stated.or(in_ways).or(view.cache_bytes).unwrap_or(u64::MAX),
            peak_mbps: parameters.peak_mbps,
            tenants: List::new(),
        }
    }

    pub(super) fn memory(&self) -> Memory {
        Memory {
            mode: self.mode,
            wary_until_ns: self.wary_until_ns,
        }
    }

    /// What has delayed a loop may well delay the next one too.
    pub(super) fn note_lateness(&mut self, phase: &Phase, now_ns: u64, parameters: &Parameters) {
        if now_ns > phase.end_ns().saturating_add(phase.overlap_ns(parameters)) {
            let until_ns = now_ns.saturating_add(phase.beacon.duration_ns);
            self.wary_until_ns = self.wary_until_ns.max(until_ns);
        }
    }

    pub(super) fn has(&self, cpu: Cpu) -> bool {
        self.group.cpus.contains(cpu)
    }

    pub(super) fn cpu(&self) -> Cpu {
        self.group.cpus.iter().next().unwrap_or_default()
    }

    pub(super) fn suits(&self, thread: &Thread) -> bool {
        self.group.cpus.overlaps(&thread.allowed)
    }

    pub(super) fn loops(&self) -> usize {
        self.tenants.len()
    }

    /// A thread would rather stay where its data are, and otherwise go where most CPUs are left.
    pub(super) fn appeal(&self, entry: &Entry<'_>) -> (bool, usize) {
        let left = (self.group.cpus.count() as usize).saturating_sub(self.loops());
        (left > 0 && self.has(entry.thread.cpu), left)
    }

    fn capacity(&self, mode: Mode) -> u64 {
        match mode {
            Mode::Stream => self.peak_mbps,
            Mode::Reuse | Mode::Free => self.cache_bytes,
        }
    }

    /// A loop that wants more than there is gets all of it.
    fn demand(&self, phase: &Phase) -> u64 {
        phase.demand.min(self.capacity(Mode::of(phase)))
    }

    pub(super) fn hold(&mut self, phase: &Phase) -> Result {
        if self.mode == Mode::Free {
            self.mode = Mode::of(phase);
        }
        self.tenants.push(Tenant {
            mode: Mode::of(phase),
            demand: self.demand(phase),
            end_ns: phase.end_ns(),
        })
    }

    /// Says whether it has gone from one kind of loop to the other.
    pub(super) fn choose_mode(&mut self, entries: &[Entry<'_>], parameters: &Parameters) -> bool {
        let (mut streams, mut reusers, mut reused_bytes) = (0u32, 0u32, 0u64);
        for entry in entries
            .iter()
            .filter(|it| it.phase.stage == Stage::Waiting && self.suits(it.thread))
        {
            if entry.phase.beacon.reuses {
                reusers = reusers.saturating_add(1);
                reused_bytes = reused_bytes.saturating_add(entry.phase.demand);
            } else {
                streams = streams.saturating_add(1);
            }
        }
        let cpus = self.group.cpus.count();
        let reaches =
            |count: u32, percent| count.saturating_mul(100) >= cpus.saturating_mul(percent);
        let (other, waiting, others_press) = match self.mode {
            Mode::Free => return false,
            Mode::Reuse => (
                Mode::Stream,
                reusers,
                reaches(streams, parameters.stream_percent),
            ),
            Mode::Stream => {
                let would_fill = reused_bytes >= self.cache_bytes;
                (
                    Mode::Reuse,
                    streams,
                    would_fill && reaches(reusers, parameters.reuse_percent),
                )
            }
        };
        let runs = |mode| self.tenants.iter().any(|it| it.mode == mode);
        // A mode is not left under pressure before it has had its turn.
        let is_over = match runs(self.mode) {
            true => others_press && !runs(other),
            false => waiting == 0,
        };
        let has_others = runs(other) || streams.saturating_add(reusers) > waiting;
        if is_over {
            self.mode = if has_others { other } else { Mode::Free };
        }
        is_over && has_others
    }

    pub(super) fn fit(&self, phase: &Phase, now_ns: u64, parameters: &Parameters) -> Fit {
        let mode = Mode::of(phase);
        if ![mode, Mode::Free].contains(&self.mode) {
            return Fit::No;
        }
        let overlap_ns = phase.overlap_ns(parameters);
        // Of one that has outlived its forecast, nothing is known.
        let ends_soon = |it: &Tenant| {
            it.end_ns
                .checked_sub(now_ns)
                .is_some_and(|ns| ns > 0 && ns <= overlap_ns)
        };
        let fits_beside = |stays: &dyn Fn(&Tenant) -> bool| {
            let (mut total, mut cpus) = (self.demand(phase), self.group.cpus.count());
            for tenant in self.tenants.iter().filter(|it| stays(it)) {
                if tenant.mode != mode {
                    return false;
                }
                total = total.saturating_add(tenant.demand);
                cpus = cpus.saturating_sub(1);
            }
            total <= self.capacity(mode) && cpus > 0
        };
        // A loop that has begun cannot be suspended, so one bet on a forecast is open at a time.
        let held = self.tenants.iter().map(|it| it.demand);
        let may_bet = now_ns >= self.wary_until_ns
            && held.fold(0, u64::saturating_add) <= self.capacity(mode);
        if fits_beside(&|_| true) {
            Fit::Now
        } else if may_bet && fits_beside(&|it| !ends_soon(it)) {
            Fit::Soon
        } else {
            Fit::No
        }
    }
}
