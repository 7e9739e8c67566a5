// SPDX-License-Identifier: GPL-2.0

//! One CPU's counters, read at switches and ticks so that the difference can go to a thread.
//!
//! Events for each task would cost kilobytes, and perf would swap them at every switch.

use super::{director::Classifier, CacheEvents, Chip};
use crate::tracker::Seat;
use corral_policy::{CoreType, Cpu, PerfEvent, Sample, Sensors, ThreadId};
use kernel::{cpu::CpuId, prelude::*};
use kernel_ext::perf::{self, Counter, Event, Reading};

/// What one seat wants measured on one type of core.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Order {
    pub(crate) declared: &'static [PerfEvent],
    pub(crate) sensors: Sensors,
}

impl Order {
    fn wants(&self, event: &PerfEvent) -> bool {
        (self.sensors.only_events).is_none_or(|only| only.contains(event))
    }

    /// Whether a sample would have nothing in it.
    pub(crate) fn is_empty(&self) -> bool {
        !(self.declared.iter()).any(|event| self.sensors.thread_classes || self.wants(event))
    }
}

pub(crate) type Orders = [Order; Seat::ALL.len()];

pub(crate) struct Meter {
    pub(crate) core_type: CoreType,
    orders: Orders,
    /// One for each event that some seat wants.
    channels: KVec<Channel>,
    /// For each seat, the channel of each declared event that it wants.
    routes: [KVec<Option<usize>>; Seat::ALL.len()],
    classifier: Option<Classifier>,
    /// The thread that has run since the last reading.
    runner: Option<ThreadId>,
    read_ns: u64,
    /// How long the last lap took.
    pub(crate) lap_ns: u64,
    /// The class that was read at its end.
    lap_class: Option<u8>,
}

struct Channel {
    event: PerfEvent,
    /// `None` if the PMU does not have the event.
    counter: Option<Counter>,
    total: Reading,
    lap: Reading,
}

/// What the PMU of `cpu` calls `event`. That depends on what the core is, not on `big_cpus`.
fn translate(event: PerfEvent, chip: &Chip, cpu: Cpu) -> Option<Event> {
    let cache = match chip.registers.capabilities.cache_events {
        CacheEvents::Generic => Some((Event::Generic(2), Event::Generic(3))),
        CacheEvents::Raw { references, misses } => {
            Some((Event::Raw(references), Event::Raw(misses)))
        }
        CacheEvents::Missing => None,
    };
    let (frontend, backend) = match chip.core(cpu).stall_events {
        Some(raw) => (Event::Raw(raw.frontend), Event::Raw(raw.backend)),
        None => (Event::Generic(7), Event::Generic(8)),
    };
    Some(match event {
        PerfEvent::Cycles => Event::Generic(0),
        PerfEvent::Instructions => Event::Generic(1),
        PerfEvent::CacheReferences => cache?.0,
        PerfEvent::CacheMisses => cache?.1,
        PerfEvent::Branches => Event::Generic(4),
        PerfEvent::BranchMisses => Event::Generic(5),
        // The L1's reads. Perf knows their code on each type of core.
        PerfEvent::L1Loads => Event::Cache(0),
        PerfEvent::FrontendStalls => frontend,
        PerfEvent::BackendStalls => backend,
        PerfEvent::Raw(number) => Event::Raw(number),
        _ => return None,
    })
}

impl Channel {
    fn open(event: PerfEvent, chip: &Chip, cpu: Cpu, id: CpuId) -> Result<Self> {
        let counter = match translate(event, chip, cpu).map(|it| Counter::open(id, it)) {
            Some(Err(error)) if error == ENOMEM => return Err(error),
            counter => counter.and_then(Result::ok),
        };
        Ok(Self {
            event,
            counter,
            total: Reading::default(),
            lap: Reading::default(),
        })
    }
}

impl Meter {
    /// Starts to count on `cpu`. Dropping the meter sleeps.
    pub(crate) fn new(chip: &Chip, cpu: Cpu, core_type: CoreType, orders: Orders) -> Result<Self> {
        let id = CpuId::from_u32(cpu.number()).ok_or(ENODEV)?;
        let mut channels = KVec::<Channel>::new();
        let mut routes = Seat::ALL.map(|_| KVec::new());
        for (route, order) in routes.iter_mut().zip(&orders).filter(|it| !it.1.is_empty()) {
            for event in order.declared.iter().take(Sample::MOST_EVENTS) {
                let is_wanted = order.wants(event);
                if is_wanted && !channels.iter().any(|it| it.event == *event) {
                    channels.push(Channel::open(*event, chip, cpu, id)?, GFP_KERNEL)?;
                }
                let channel = channels.iter().position(|it| it.event == *event);
                route.push(channel.filter(|_| is_wanted), GFP_KERNEL)?;
            }
        }
        let classifies = orders.iter().any(|it| it.sensors.thread_classes);
        Ok(Self {
            core_type,
            orders,
            channels,
            routes,
            classifier: classifies.then(|| Classifier::new(chip.processor.clone(), id)),
            runner: None,
            read_ns: 0,
            lap_ns: 0,
            lap_class: None,
        })
    }

    /// Whether [`Meter::new`] would make the same of these arguments.
    pub(crate) fn serves(&self, core_type: CoreType, orders: &Orders) -> bool {
        self.core_type == core_type && self.orders == *orders
    }

    /// Whether it measures anything for `seat`.
    pub(crate) fn works_for(&self, seat: Seat) -> bool {
        !self.routes[seat as usize].is_empty()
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
        self.lap_class = None;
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

    /// Asks Thread Director, if it is on, about the thread whose lap a tick has just ended.
    pub(crate) fn classify(&mut self) -> Result {
        self.lap_class = self
            .classifier
            .as_mut()
            .map_or(Ok(None), Classifier::read)?;
        Ok(())
    }

    /// The class at the end of the last lap, if it was valid and `seat` wants it.
    pub(crate) fn class_for(&self, seat: Seat) -> Option<u8> {
        (self.lap_class).filter(|_| self.orders[seat as usize].sensors.thread_classes)
    }

    /// What the last lap added to each event that `seat` has declared.
    pub(crate) fn lap_of(&self, seat: Seat) -> impl Iterator<Item = (PerfEvent, Reading)> + '_ {
        let lap = |channel: &Option<usize>| Some(self.channels.get((*channel)?)?.lap);
        let laps = (self.routes[seat as usize].iter()).map(move |it| lap(it).unwrap_or_default());
        self.orders[seat as usize]
            .declared
            .iter()
            .copied()
            .zip(laps)
    }

    /// What the last lap added to `event`, if that is being counted.
    pub(crate) fn lap_for(&self, event: PerfEvent) -> Option<Reading> {
        let channel = self.channels.iter().find(|it| it.event == event)?;
        channel.counter.as_ref().map(|_| channel.lap)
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
