// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One group's cache and memory: its mode, and whether one more loop fits.

use super::{Entry, Parameters, Phase};
use core::cell::Cell;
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
        if phase.beacon.reuses {
            Self::Reuse
        } else {
            Self::Stream
        }
    }
}

/// What is kept of a group from one decision to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct DomainState {
    pub(super) mode: Mode,
    /// Loops have been late here, so until then none is believed to be about to end.
    no_overlap_until_ns: u64,
}

/// The paper's three cases of overlap, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// Once the loops that are about to end have done so.
    Soon,
    Now,
}

/// A loop that has a share of the domain.
struct RunningLoop {
    mode: Mode,
    demand: u64,
    end_ns: u64,
}

/// The cache and the memory of one group, during one decision.
pub(super) struct Domain<'a> {
    pub(super) group: &'a Group,
    pub(super) state: DomainState,
    cache_bytes: u64,
    /// Where the memory of its socket saturates.
    peak_mbps: u64,
    /// The traffic of the streams in all groups of that socket.
    socket_mbps: &'a Cell<u64>,
    running: List<RunningLoop>,
}

impl<'a> Domain<'a> {
    pub(super) fn new(
        view: &View,
        group: &'a Group,
        socket_mbps: &'a Cell<u64>,
        state: DomainState,
        parameters: &Parameters,
    ) -> Self {
        let stated = |value: u64| (value != 0).then_some(value);
        let cache_bytes = stated(parameters.cache_kb.saturating_mul(1024));
        let peak_mbps = stated(parameters.peak_mbps).or(view.peak_mbps.map(u64::from));
        Self {
            group,
            state,
            cache_bytes: cache_bytes
                .or(group.cache_bytes)
                .or(view.cache_bytes)
                .unwrap_or(u64::MAX),
            peak_mbps: peak_mbps.unwrap_or(u64::MAX),
            socket_mbps,
            running: List::new(),
        }
    }

    /// What has delayed a loop may well delay the next one too.
    pub(super) fn note_lateness(&mut self, phase: &Phase, now_ns: u64, parameters: &Parameters) {
        if now_ns > phase.end_ns().saturating_add(phase.overlap_ns(parameters)) {
            let until_ns = now_ns.saturating_add(phase.beacon.duration_ns);
            self.state.no_overlap_until_ns = self.state.no_overlap_until_ns.max(until_ns);
        }
    }

    pub(super) fn has(&self, cpu: Cpu) -> bool {
        self.group.cpus.contains(cpu)
    }

    pub(super) fn runs(&self, phase: &Phase) -> bool {
        phase.cpu().is_some_and(|cpu| self.has(cpu))
    }

    pub(super) fn cpu(&self) -> Cpu {
        self.group.cpus.iter().next().unwrap_or_default()
    }

    pub(super) fn is_allowed_for(&self, thread: &Thread) -> bool {
        self.group.cpus.overlaps(&thread.allowed)
    }

    pub(super) fn loops(&self) -> usize {
        self.running.len()
    }

    /// A thread would rather stay where its data are, and otherwise go where most CPUs are left.
    pub(super) fn preference(&self, entry: &Entry<'_>) -> (bool, usize) {
        let left = (self.group.cpus.count() as usize).saturating_sub(self.loops());
        (left > 0 && self.has(entry.thread.cpu), left)
    }

    fn capacity(&self, mode: Mode) -> u64 {
        match mode {
            Mode::Stream => self.peak_mbps,
            Mode::Reuse | Mode::Free => self.cache_bytes,
        }
    }

    /// What the loops of other groups take of the capacity.
    fn taken_elsewhere(&self, mode: Mode) -> u64 {
        if mode != Mode::Stream {
            return 0;
        }
        let own = self.running.iter().filter(|running| running.mode == mode);
        own.fold(self.socket_mbps.get(), |rest, running| {
            rest.saturating_sub(running.demand)
        })
    }

    /// A loop that wants more than there is gets all of it.
    fn demand(&self, phase: &Phase) -> u64 {
        phase.demand.min(self.capacity(Mode::of(phase)))
    }

    pub(super) fn charge(&mut self, phase: &Phase) -> Result {
        if self.state.mode == Mode::Free {
            self.state.mode = Mode::of(phase);
        }
        if Mode::of(phase) == Mode::Stream {
            self.socket_mbps
                .set(self.socket_mbps.get().saturating_add(self.demand(phase)));
        }
        self.running.push(RunningLoop {
            mode: Mode::of(phase),
            demand: self.demand(phase),
            end_ns: phase.end_ns(),
        })
    }

    /// Says whether it has gone from one kind of loop to the other.
    pub(super) fn choose_mode(&mut self, entries: &[Entry<'_>], parameters: &Parameters) -> bool {
        let (mut streams, mut reusers, mut reused_bytes) = (0u32, 0u32, 0u64);
        let waiting = entries.iter().filter(|entry| entry.is_waiting());
        for entry in waiting.filter(|entry| self.is_allowed_for(entry.thread)) {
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
        let streams_press = reaches(streams, parameters.stream_percent);
        let reusers_press =
            reused_bytes >= self.cache_bytes && reaches(reusers, parameters.reuse_percent);
        let (other, waiting, others_press) = match self.state.mode {
            Mode::Free => return false,
            Mode::Reuse => (Mode::Stream, reusers, streams_press),
            Mode::Stream => (Mode::Reuse, streams, reusers_press),
        };
        let runs = |mode| self.running.iter().any(|running| running.mode == mode);
        // A mode is not left under pressure before it has had its turn.
        let is_over = if runs(self.state.mode) {
            others_press && !runs(other)
        } else {
            waiting == 0
        };
        let has_others = runs(other) || streams.saturating_add(reusers) > waiting;
        if is_over {
            self.state.mode = if has_others { other } else { Mode::Free };
        }
        is_over && has_others
    }

    pub(super) fn fit(&self, phase: &Phase, now_ns: u64, parameters: &Parameters) -> Fit {
        let mode = Mode::of(phase);
        if ![mode, Mode::Free].contains(&self.state.mode) {
            return Fit::No;
        }
        let overlap_ns = phase.overlap_ns(parameters);
        // A loop that has outlived its forecast is not expected to end soon.
        let ends_soon = |running: &RunningLoop| {
            (1..=overlap_ns).contains(&running.end_ns.saturating_sub(now_ns))
        };
        let elsewhere = self.taken_elsewhere(mode);
        let fits_beside = |stays: &dyn Fn(&RunningLoop) -> bool| {
            let (mut total, mut cpus) = (
                self.demand(phase).saturating_add(elsewhere),
                self.group.cpus.count(),
            );
            for running in self.running.iter().filter(|running| stays(running)) {
                if running.mode != mode {
                    return false;
                }
                total = total.saturating_add(running.demand);
                cpus = cpus.saturating_sub(1);
            }
            total <= self.capacity(mode) && cpus > 0
        };
        // A loop that has begun cannot be suspended, so only one overlap is allowed at a time.
        let held = self.running.iter().map(|running| running.demand);
        let may_overlap = now_ns >= self.state.no_overlap_until_ns
            && held.fold(elsewhere, u64::saturating_add) <= self.capacity(mode);
        if fits_beside(&|_| true) {
            Fit::Now
        } else if may_overlap && fits_beside(&|running| !ends_soon(running)) {
            Fit::Soon
        } else {
            Fit::No
        }
    }
}
