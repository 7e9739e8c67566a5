// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Performance counters: what a policy asks to have counted, and the samples it gets.

use crate::{CoreType, Fixed, ThreadId};

/// Something that the processor can count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PerfEvent {
    /// Retired instructions.
    Instructions,
    /// Core cycles.
    Cycles,
    /// Accesses to the last-level cache.
    CacheReferences,
    /// Those that missed it.
    CacheMisses,
    /// Retired branches.
    Branches,
    /// Those that were mispredicted.
    BranchMisses,
    /// Loads from the first-level data cache.
    L1Loads,
    /// Issue slots that the front end left empty; cycles, where the processor counts no slots.
    FrontendStalls,
    /// Issue slots or cycles in which the back end took nothing.
    BackendStalls,
    /// An event of one processor model, as the number in `perf stat -e rNNN`.
    Raw(u64),
}

/// The events that a policy wants counted for every managed thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counting {
    /// On big cores; at most [`Sample::MOST_EVENTS`].
    pub big: &'static [PerfEvent],
    /// On small cores; as many.
    pub small: &'static [PerfEvent],
    /// The window of each application for which the plan sets none.
    pub window: Window,
}

impl Counting {
    /// No events, and so no samples.
    pub const NONE: Self = Self::everywhere(&[], Window::of(Length::RunTimeNs(u64::MAX)));

    /// The same `events` on both types of core.
    pub const fn everywhere(events: &'static [PerfEvent], window: Window) -> Self {
        Self {
            big: events,
            small: events,
            window,
        }
    }

    /// The events for one type of core.
    pub const fn on(&self, core_type: CoreType) -> &'static [PerfEvent] {
        match core_type {
            CoreType::Big => self.big,
            CoreType::Small => self.small,
        }
    }

    /// Whether nothing is counted.
    pub const fn is_none(&self) -> bool {
        self.big.is_empty() && self.small.is_empty()
    }
}

/// How much of a thread's life one sample covers. It ends at the first tick or switch after that.
/// While an event is still waiting for a counter, it goes on for up to 100 ms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// This much CPU time.
    RunTimeNs(u64),
    /// This many instructions. While they are not counted, as many nanoseconds.
    Instructions(u64),
}

/// How the threads of an application are sampled.
///
/// A plan that changes an application's window discards its unfinished samples, after setting its
/// masks. So a new `tag` picks out the samples that were taken wholly under that plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// When a sample ends.
    pub length: Length,
    /// Copied to each sample.
    pub tag: u32,
    /// Whether each sample asks for a decision at once.
    pub urgent: bool,
}

impl Window {
    /// A window with the tag 0, whose samples wait for the next decision.
    pub const fn of(length: Length) -> Self {
        Self {
            length,
            tag: 0,
            urgent: false,
        }
    }
}

/// What one thread did in one window, on one type of core.
///
/// Every metric is `None` if an event that it needs was not declared, does not exist, or never
/// got a counter. An event that shared its counter with `perf` is scaled to the whole window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// The thread.
    pub thread: ThreadId,
    /// Where it ran.
    pub core_type: CoreType,
    /// That of its [`Window`].
    pub tag: u32,
    /// The CPU time that it covers.
    pub run_time_ns: u64,
    /// The class that Thread Director gave it at most ticks, if it gave a valid one. See
    /// [`crate::Plan::classify_threads`].
    pub thread_class: Option<u8>,
    /// What the policy declared for this type of core.
    pub events: &'static [PerfEvent],
    /// The count of each of `events`.
    pub counts: [Option<u64>; Self::MOST_EVENTS],
    /// What its application held of that CPU's last-level cache at its end. It is monitored only
    /// while a policy owns memory.
    pub occupancy_bytes: Option<u64>,
}

impl Sample {
    /// How many events a policy may declare for one type of core.
    pub const MOST_EVENTS: usize = 10;
    /// The bytes that a miss brings from memory.
    pub const LINE_BYTES: u64 = 64;

    /// How often `event` happened.
    pub fn count(&self, event: PerfEvent) -> Option<u64> {
        let index = self.events.iter().position(|&counted| counted == event)?;
        *self.counts.get(index)?
    }

    /// How often `event` happened for each 1,000 of `base`.
    pub fn per_thousand(&self, event: PerfEvent, base: PerfEvent) -> Option<Fixed> {
        quotient(self.count(event)?.saturating_mul(1000), self.count(base)?)
    }

    /// Instructions per cycle.
    pub fn ipc(&self) -> Option<Fixed> {
        let instructions = self.count(PerfEvent::Instructions)?;
        quotient(instructions, self.count(PerfEvent::Cycles)?)
    }

    /// Last-level cache misses per 1,000 cycles.
    pub fn misses_per_kilocycle(&self) -> Option<Fixed> {
        self.per_thousand(PerfEvent::CacheMisses, PerfEvent::Cycles)
    }

    /// Last-level cache misses per 1,000 instructions.
    pub fn misses_per_kiloinstruction(&self) -> Option<Fixed> {
        self.per_thousand(PerfEvent::CacheMisses, PerfEvent::Instructions)
    }

    /// The memory bandwidth of its misses while it ran, in MB/s. That leaves out write-backs.
    pub fn miss_bandwidth_mbps(&self) -> Option<Fixed> {
        let misses = self.count(PerfEvent::CacheMisses)?;
        let millibytes = misses.saturating_mul(Self::LINE_BYTES * 1000);
        quotient(millibytes, self.run_time_ns)
    }
}

fn quotient(numerator: u64, denominator: u64) -> Option<Fixed> {
    (denominator != 0).then(|| Fixed::ratio(numerator, denominator))
}
