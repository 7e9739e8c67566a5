// SPDX-License-Identifier: GPL-2.0

//! One CPU's counters, read at each switch and tick so that the difference can go to a thread.
//!
//! Events for each task would cost kilobytes, and perf would swap them at every switch.

use super::CacheEvents;
use crate::tracker::Seat;
use corral_policy::{CoreType, PerfEvent, Sample, ThreadId};
use kernel::{cpu::CpuId, prelude::*};
use kernel_ext::perf::{self, Counter, Event, Reading};

/// The events of each seat, for one type of core.
pub(crate) type Declared<'a> = [&'a [PerfEvent]; Seat::ALL.len()];

pub(crate) struct Meter {
    pub(crate) core_type: CoreType,
    /// One for each event that some seat declares.
    channels: KVec<Channel>,
    /// For each seat, the channel of each of its events.
    routes: [KVec<usize>; Seat::ALL.len()],
    /// The thread that has run since the last reading.
    runner: Option<ThreadId>,
    read_ns: u64,
    /// How long the last lap took.
    pub(crate) lap_ns: u64,
}

struct Channel {
    event: PerfEvent,
    /// `None` if the PMU does not have the event.
    counter: Option<Counter>,
    total: Reading,
    lap: Reading,
}

fn open(cpu: CpuId, event: PerfEvent, cache: CacheEvents) -> Result<Option<Counter>> {
    let event = match (event, cache) {
        (PerfEvent::Cycles, _) => Event::Generic(0),
        (PerfEvent::Instructions, _) => Event::Generic(1),
        (PerfEvent::CacheReferences, CacheEvents::Generic) => Event::Generic(2),
        (PerfEvent::CacheMisses, CacheEvents::Generic) => Event::Generic(3),
        (PerfEvent::Branches, _) => Event::Generic(4),
        (PerfEvent::BranchMisses, _) => Event::Generic(5),
        (
            PerfEvent::CacheReferences,
            CacheEvents::Raw {
                references: number, ..
            },
        )
        | (PerfEvent::CacheMisses, CacheEvents::Raw { misses: number, .. })
        | (PerfEvent::Raw(number), _) => Event::Raw(number),
        _ => return Ok(None),
    };
    match Counter::open(cpu, event) {
        Err(error) if error == ENOMEM => Err(error),
        counter => Ok(counter.ok()),
    }
}

impl Meter {
    /// Starts to count on `cpu`. Dropping the meter sleeps.
    pub(crate) fn new(
        cpu: CpuId,
        core_type: CoreType,
        declared: Declared<'_>,
        cache: CacheEvents,
    ) -> Result<Self> {
        let mut channels = KVec::<Channel>::new();
        let mut routes = Seat::ALL.map(|_| KVec::new());
        for (route, events) in routes.iter_mut().zip(declared) {
            for &event in events.iter().take(Sample::MOST_EVENTS) {
                let shared = channels.iter().position(|it| it.event == event);
                route.push(shared.unwrap_or(channels.len()), GFP_KERNEL)?;
                if shared.is_none() {
                    let channel = Channel {
                        event,
                        counter: open(cpu, event, cache)?,
                        total: Reading::default(),
                        lap: Reading::default(),
                    };
                    channels.push(channel, GFP_KERNEL)?;
                }
            }
        }
        Ok(Self {
            core_type,
            channels,
            routes,
            runner: None,
            read_ns: 0,
            lap_ns: 0,
        })
    }

    /// Whether [`Meter::new`] would make the same of these arguments.
    pub(crate) fn serves(&self, core_type: CoreType, declared: Declared<'_>) -> bool {
        let routed = |seat| self.channels_of(seat).map(|channel| &channel.event);
        self.core_type == core_type
            && (Seat::ALL.into_iter().zip(declared)).all(|(seat, events)| routed(seat).eq(events))
    }

    /// How many of its events the PMU refused.
    pub(crate) fn missing_events(&self) -> usize {
        self.channels
            .iter()
            .filter(|it| it.counter.is_none())
            .count()
    }

    /// Starts the lap of `next`. Says whether the lap that ends with that is all `previous`'s.
    pub(crate) fn lap(&mut self, previous: Option<ThreadId>, next: Option<ThreadId>) -> bool {
        let now_ns = perf::clock_ns();
        self.lap_ns = now_ns.saturating_sub(core::mem::replace(&mut self.read_ns, now_ns));
        for channel in &mut self.channels {
            let total = channel.counter.as_ref().map(|it| it.read(now_ns));
            let before = core::mem::replace(&mut channel.total, total.unwrap_or_default());
            channel.lap = Reading {
                count: channel.total.count.saturating_sub(before.count),
                running_ns: channel.total.running_ns.saturating_sub(before.running_ns),
            };
        }
        core::mem::replace(&mut self.runner, next) == previous && previous.is_some()
    }

    /// What the last lap added to each event of `seat`.
    pub(crate) fn lap_of(&self, seat: Seat) -> impl Iterator<Item = (PerfEvent, Reading)> + '_ {
        self.channels_of(seat).map(|it| (it.event, it.lap))
    }

    /// What the last lap added to `event`, if that is being counted.
    pub(crate) fn lap_for(&self, event: PerfEvent) -> Option<Reading> {
        let channel = self.channels.iter().find(|it| it.event == event)?;
        channel.counter.as_ref().map(|_| channel.lap)
    }

    fn channels_of(&self, seat: Seat) -> impl Iterator<Item = &Channel> {
        let route = self.routes[seat as usize].iter();
        route.filter_map(|&index| self.channels.get(index))
    }
}

/// What an event would have counted in `run_time_ns`, had it never lent its counter to another.
pub(crate) fn scaled(reading: Reading, run_time_ns: u64) -> Option<u64> {
    match reading.running_ns {
        0 => None,
        running_ns if running_ns >= run_time_ns => Some(reading.count),
        running_ns => Some(corral_policy::Fixed::ratio(run_time_ns, running_ns).of(reading.count)),
    }
}
