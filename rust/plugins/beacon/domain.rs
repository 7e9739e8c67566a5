// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One group's cache and memory, and whether one more loop fits.

use super::{
    capacity::Capacity,
    mode::{Mode, Turn},
    stated, Entry, Parameters, Phase, Stage,
};
use core::cell::Cell;
use corral_policy::{Cpu, Fixed, Group, List, Result, Thread, View};

/// Pages fall on a cache's sets at random, so some sets overflow once this part of it is full.
const USABLE: Fixed = Fixed::ratio(3, 4);

/// What is kept of a group from one decision to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct DomainState {
    pub(super) turn: Turn,
    pub(super) capacity: Capacity,
    /// While the cache is given up to overflowing loops: how many more of them are to begin.
    pub(super) to_drain: u32,
}

/// The paper's three cases of overlap, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// Once the loops that are about to end have done so.
    Soon,
    Now,
}

/// What one loop has of the cache or the memory.
struct Share {
    kind: Mode,
    demand: u64,
    remaining_ns: u64,
}

/// The cache and the memory of one group, during one decision.
pub(super) struct Domain<'a> {
    pub(super) group: &'a Group,
    pub(super) state: DomainState,
    /// What there is for reuse loops.
    pub(super) cache_bytes: u64,
    /// The ways for all other loops, if the cache can be partitioned.
    overflow_ways: Option<u32>,
    /// Where the memory of its socket saturates.
    peak_mbps: u64,
    /// The traffic of the streams in all groups of that socket.
    socket_mbps: &'a Cell<u64>,
    shares: List<Share>,
    /// How many of those are of reuse loops.
    reusers: u32,
    /// How many loops run here without a share.
    pub(super) overflowing: u32,
}

impl<'a> Domain<'a> {
    pub(super) fn new(
        view: &View,
        group: &'a Group,
        socket_mbps: &'a Cell<u64>,
        state: DomainState,
        parameters: &Parameters,
    ) -> Self {
        let peak_mbps = stated(parameters.peak_mbps).or(view.peak_mbps.map(u64::from));
        let cache_bytes = stated(parameters.cache_kb.saturating_mul(1024));
        let whole_bytes = group.cache_bytes.or(view.cache_bytes);
        let cache_bytes = cache_bytes.or(whole_bytes.map(|bytes| USABLE.of(bytes)));

        let cache = group.cpus.iter().next().and_then(|cpu| view.cache_of(cpu));
        let ways = cache.map(|cache| cache.ways);
        let ways = ways.filter(|&ways| (1..ways).contains(&parameters.overflow_ways));
        let overflow_part = ways.map_or(Fixed::ZERO, |ways| {
            Fixed::ratio(parameters.overflow_ways.into(), ways.into())
        });
        Self {
            group,
            state,
            cache_bytes: cache_bytes.map_or(u64::MAX, |all| (Fixed::ONE - overflow_part).of(all)),
            overflow_ways: ways.map(|_| parameters.overflow_ways),
            peak_mbps: peak_mbps.unwrap_or(u64::MAX),
            socket_mbps,
            shares: List::new(),
            reusers: 0,
            overflowing: 0,
        }
    }

    pub(super) fn has(&self, cpu: Cpu) -> bool {
        self.group.cpus.contains(cpu)
    }

    pub(super) fn runs(&self, phase: &Phase) -> bool {
        phase.cpu().is_some_and(|cpu| self.has(cpu))
    }

    pub(super) fn is_allowed_for(&self, thread: &Thread) -> bool {
        self.group.cpus.overlaps(&thread.allowed)
    }

    /// Whether `entry` waits, and may run here.
    pub(super) fn could_run(&self, entry: &Entry<'_>) -> bool {
        entry.is_waiting() && self.is_allowed_for(entry.thread)
    }

    pub(super) fn is_partitioned(&self) -> bool {
        self.overflow_ways.is_some()
    }

    pub(super) fn shares(&self) -> u32 {
        self.shares.len() as u32
    }

    pub(super) fn loops(&self) -> u32 {
        self.shares().saturating_add(self.overflowing)
    }

    /// A thread would rather stay where its data are, and otherwise go where most CPUs are left.
    pub(super) fn preference(&self, thread: &Thread) -> (bool, u32) {
        let left = self.group.cpus.count().saturating_sub(self.loops());
        (left > 0 && self.has(thread.cpu), left)
    }

    /// A reuse loop that is larger than the cache passes through it as a stream does.
    pub(super) fn kind_of(&self, phase: &Phase) -> Mode {
        if phase.beacon.reuses && phase.cache_bytes <= self.cache_bytes {
            Mode::Reuse
        } else {
            Mode::Stream
        }
    }

    /// Bytes of cache for reuse loops, and MB/s for streams.
    pub(super) fn capacity(&self, kind: Mode) -> u64 {
        match kind {
            Mode::Stream => self.peak_mbps,
            Mode::Reuse | Mode::Free => self.state.capacity.of(self.cache_bytes),
        }
    }

    /// A loop that wants more than there is gets all of it.
    fn demand(&self, phase: &Phase) -> u64 {
        match self.kind_of(phase) {
            Mode::Stream => phase.mbps.min(self.peak_mbps),
            kind => phase.cache_bytes.min(self.capacity(kind)),
        }
    }

    /// What all shares of `kind` take, with the streams of the socket's other groups.
    fn taken(&self, kind: Mode) -> u64 {
        if kind == Mode::Stream {
            return self.socket_mbps.get();
        }
        let own = self.shares.iter().filter(|share| share.kind == kind);
        own.fold(0, |total, share| total.saturating_add(share.demand))
    }

    pub(super) fn fit(&self, phase: &Phase, parameters: &Parameters) -> Fit {
        let kind = self.kind_of(phase);
        if ![kind, Mode::Free].contains(&self.state.turn.mode) {
            return Fit::No;
        }
        let (taken, capacity) = (self.taken(kind), self.capacity(kind));
        let wanted = taken.saturating_add(self.demand(phase));
        let cpus = self.group.cpus.count();
        if wanted <= capacity && self.shares() < cpus {
            return Fit::Now;
        }
        // In a partitioned cache the loop can begin without a share, and so harm nobody. More than
        // one overlap at a time would delay the loops that are about to end.
        if self.is_partitioned() || taken > capacity || self.shares() > cpus {
            return Fit::No;
        }
        // A loop that has outlived its forecast is not expected to end soon.
        let soon = 1..=phase.overlap_ns(parameters);
        let ending = self.shares.iter();
        let ending = ending.filter(|share| soon.contains(&share.remaining_ns));
        let freed = ending.map(|share| share.demand).reduce(u64::saturating_add);
        if freed.is_some_and(|freed| wanted.saturating_sub(freed) <= capacity) {
            Fit::Soon
        } else {
            Fit::No
        }
    }

    /// Books the share of `phase`.
    pub(super) fn charge(&mut self, phase: &Phase, now_ns: u64) -> Result {
        let (kind, demand) = (self.kind_of(phase), self.demand(phase));
        if self.state.turn.mode == Mode::Free && !self.is_partitioned() {
            self.begin_turn(kind, now_ns);
        }
        if kind == Mode::Stream {
            (self.socket_mbps).set(self.socket_mbps.get().saturating_add(demand));
        } else {
            self.reusers = self.reusers.saturating_add(1);
        }
        self.shares.push(Share {
            kind,
            demand,
            remaining_ns: phase.remaining_ns(),
        })
    }

    pub(super) fn begin_turn(&mut self, mode: Mode, since_ns: u64) {
        self.state.turn = Turn { mode, since_ns };
    }

    /// Gives `phase` a share that it did not have.
    pub(super) fn grant(&mut self, phase: &mut Phase, now_ns: u64) -> Result {
        if phase.overflows() {
            self.overflowing = self.overflowing.saturating_sub(1);
        }
        phase.share(self.cpu(), now_ns);
        self.charge(phase, now_ns)
    }

    /// Lets `phase` run here without a share.
    pub(super) fn overflow(&mut self, phase: &mut Phase) {
        phase.stage = Stage::Overflowing(self.cpu());
        self.overflowing = self.overflowing.saturating_add(1);
    }

    fn cpu(&self) -> Cpu {
        self.group.cpus.iter().next().unwrap_or_default()
    }

    /// Whether a loop that overflows takes cache from those with a share.
    pub(super) fn is_overflow_harmful(&self) -> bool {
        !self.is_partitioned() && self.reusers > 0
    }

    /// How many of the `waiting` loops a drain would be for: half, if they outlast one round.
    pub(super) fn drain_size(&self, waiting: u32) -> Option<u32> {
        let cpus_left = self.group.cpus.count().saturating_sub(self.loops());
        Some(waiting / 2).filter(|&half| half > cpus_left && self.is_overflow_harmful())
    }

    /// Whether a waiting loop is to begin even though other work has its core.
    pub(super) fn is_draining(&self) -> bool {
        self.state.to_drain > 0 && self.loops() < self.group.cpus.count()
    }

    /// Whether more gets done with `waiting` further loops overflowing than with none at all.
    ///
    /// The cache evicts what was used longest ago, which for a loop is what it needs next. So a few
    /// loops too many slow all of them about as much as many do.
    pub(super) fn overflow_pays(&self, waiting: u32, slowdown: Fixed) -> bool {
        let loops = self.loops().saturating_add(waiting);
        let running = Fixed::whole(loops.min(self.group.cpus.count()));
        !self.is_overflow_harmful() || running >= Fixed::whole(self.reusers) * slowdown
    }

    /// Whether the other loops leave `phase`, which runs here, too little cache.
    pub(super) fn crowds(&self, phase: &Phase) -> bool {
        let is_exposed = phase.overflows() || !self.is_partitioned();
        self.kind_of(phase) == Mode::Stream || (is_exposed && self.overflowing > 0)
    }

    /// The ways that `phase`, which runs here, is kept to for the sake of reuse loops.
    pub(super) fn ways_for(&self, phase: &Phase) -> Option<u32> {
        let is_protected = phase.has_share() && self.kind_of(phase) == Mode::Reuse;
        (self.overflow_ways).filter(|_| !is_protected && self.reusers > 0)
    }
}
