// SPDX-License-Identifier: GPL-2.0

//! One CPU's counters, read at switches and ticks so that the difference can go to a thread.
//!
//! Events for each task would cost kilobytes, and perf would swap them at every switch.

use crate::{
    hardware::director::Classifier,
    processor::{CacheEvents, Core, CpuInfo, MAX_PARTS},
    slot::{PerSlot, PluginSlot},
    tasks::Delta,
};
use core::mem;
use corral_policy::{CoreType, Fixed, PerfEvent, Sample, Sensors, ThreadId};
use kernel::{cpu::CpuId, prelude::*, sync::Arc};
use kernel_ext::perf::{self, Counter, Event, Reading};

/// How long a counter that is not read stays open.
const LINGER_NS: u64 = 2_000_000_000;
/// The events of both plugins, and as many again that linger.
const MAX_CHANNELS: usize = 2 * PluginSlot::ALL.len() * Sample::MOST_EVENTS;

/// What one plugin wants measured on one type of core.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct CounterConfig {
    /// That of its activation.
    serial: u64,
    /// Each declared event that is to be counted.
    events: [Option<PerfEvent>; Sample::MOST_EVENTS],
    has_declared: bool,
    pub(super) classifies: bool,
}

impl CounterConfig {
    pub(super) fn new(serial: u64, declared: &[PerfEvent], sensors: Option<Sensors>) -> Self {
        let is_wanted = |event: &PerfEvent| {
            sensors
                .is_some_and(|sensors| sensors.only_events.is_none_or(|only| only.contains(event)))
        };
        Self {
            serial,
            events: core::array::from_fn(|index| declared.get(index).copied().filter(is_wanted)),
            has_declared: !declared.is_empty(),
            classifies: sensors.is_some_and(|sensors| sensors.thread_classes),
        }
    }

    pub(super) fn events(&self) -> impl Iterator<Item = PerfEvent> + '_ {
        self.events.iter().flatten().copied()
    }

    /// Whether a sample would have anything in it.
    fn is_on(&self) -> bool {
        self.events().next().is_some() || (self.classifies && self.has_declared)
    }
}

pub(crate) struct CpuCounters {
    processor: Arc<CpuInfo>,
    core_type: CoreType,
    configs: PerSlot<CounterConfig>,
    /// One for each event that is open. It never grows beyond its first capacity.
    channels: KVec<Channel>,
    /// For each slot that is on, the channel of each declared event that it wants.
    routes: PerSlot<Option<[Option<u8>; Sample::MOST_EVENTS]>>,
    classifier: Classifier,
    /// The thread that has run since the last reading.
    running: Option<ThreadId>,
    read_ns: u64,
    /// The time between the last two readings.
    pub(crate) delta_ns: u64,
    /// The class that was read at the last one.
    class: Option<u8>,
}

pub(super) struct Channel {
    event: PerfEvent,
    /// The counters that add up to it; none if the PMU lacks one of them.
    parts: KVec<Part>,
    /// Since when no plugin has wanted it.
    unread_since_ns: Option<u64>,
    delta: Reading,
}

struct Part {
    counter: Counter,
    total: Reading,
}

/// The events of the PMU of `core` that add up to `event`. That depends on what the core is, not on
/// `big_cpus`.
fn translate(event: PerfEvent, processor: &CpuInfo, core: Core) -> [Option<Event>; MAX_PARTS] {
    let one = |event| core::array::from_fn(|index| (index == 0).then_some(event));
    let sum =
        |codes: &[u64]| core::array::from_fn(|index| codes.get(index).copied().map(Event::Raw));
    let (references, misses) = match processor.capabilities.cache_events {
        CacheEvents::Generic => (one(Event::Generic(2)), one(Event::Generic(3))),
        CacheEvents::Raw { references, misses } => (sum(references), sum(misses)),
        CacheEvents::Missing => Default::default(),
    };
    let (frontend, backend) = match core.stall_events {
        Some(raw) => (Event::Raw(raw.frontend), Event::Raw(raw.backend)),
        None => (Event::Generic(7), Event::Generic(8)),
    };
    match event {
        PerfEvent::Cycles => one(Event::Generic(0)),
        PerfEvent::Instructions => one(Event::Generic(1)),
        PerfEvent::CacheReferences => references,
        PerfEvent::CacheMisses => misses,
        PerfEvent::Branches => one(Event::Generic(4)),
        PerfEvent::BranchMisses => one(Event::Generic(5)),
        // The L1's reads. Perf knows their code on each type of core.
        PerfEvent::L1Loads => one(Event::Cache(0)),
        PerfEvent::FrontendStalls => one(frontend),
        PerfEvent::BackendStalls => one(backend),
        PerfEvent::Raw(number) => one(Event::Raw(number)),
        _ => Default::default(),
    }
}

/// The sum of two counts, over the shorter of their times on a counter.
///
/// Perf rotates events in the order in which they were opened, so those of one channel mostly have
/// their turns together.
fn add_up(one: Reading, other: Reading) -> Reading {
    let running_ns = one.running_ns.min(other.running_ns);
    let count = |part: Reading| {
        if part.running_ns == running_ns {
            part.count
        } else {
            Fixed::ratio(running_ns, part.running_ns).of(part.count)
        }
    };
    Reading {
        count: if running_ns == 0 {
            0
        } else {
            count(one).saturating_add(count(other))
        },
        running_ns,
    }
}

impl Part {
    /// What it has counted since the last call.
    fn read(&mut self, now_ns: u64) -> Reading {
        let before = mem::replace(&mut self.total, self.counter.read(now_ns));
        Reading {
            count: self.total.count.saturating_sub(before.count),
            running_ns: self.total.running_ns.saturating_sub(before.running_ns),
        }
    }
}

impl Channel {
    /// Dropping it sleeps.
    pub(super) fn open(
        event: PerfEvent,
        processor: &CpuInfo,
        core: Core,
        cpu: CpuId,
    ) -> Result<Self> {
        let mut parts = KVec::new();
        for part in translate(event, processor, core).into_iter().flatten() {
            let total = Reading::default();
            match Counter::open(cpu, part) {
                Ok(counter) => parts.push(Part { counter, total }, GFP_KERNEL)?,
                Err(error) if error == ENOMEM => return Err(error),
                Err(_) => {
                    parts.clear();
                    break;
                }
            }
        }
        Ok(Self {
            event,
            parts,
            // Until `configure` routes it.
            unread_since_ns: Some(0),
            delta: Reading::default(),
        })
    }

    pub(super) fn is_missing(&self) -> bool {
        self.parts.is_empty()
    }

    /// The last delta, if the channel is being read.
    fn delta(&self) -> Option<Reading> {
        (!self.is_missing() && self.unread_since_ns.is_none()).then_some(self.delta)
    }
}

impl CpuCounters {
    #[inline(never)]
    pub(super) fn new(processor: Arc<CpuInfo>) -> Result<KBox<Self>> {
        let counters = Self {
            processor,
            core_type: CoreType::Big,
            configs: Default::default(),
            channels: KVec::with_capacity(MAX_CHANNELS, GFP_KERNEL)?,
            routes: Default::default(),
            classifier: Classifier::default(),
            running: None,
            read_ns: 0,
            delta_ns: 0,
            class: None,
        };
        Ok(KBox::new(counters, GFP_KERNEL)?)
    }

    pub(super) fn is_of(&self, processor: &Arc<CpuInfo>) -> bool {
        Arc::ptr_eq(&self.processor, processor)
    }

    fn position(&self, event: PerfEvent) -> Option<usize> {
        self.channels.iter().position(|open| open.event == event)
    }

    pub(super) fn has(&self, event: PerfEvent) -> bool {
        self.position(event).is_some()
    }

    /// Takes `channel`, if there is room. Follow this with [`CpuCounters::configure`].
    pub(super) fn add(&mut self, channel: &mut Option<Channel>) {
        if let Some(new) = channel.take() {
            let refused = self.channels.push_within_capacity(new).err();
            *channel = refused.map(|refused| refused.0);
        }
    }

    /// Reads the channels that `configs` want from now on. Says whether the CPU has to be told to
    /// [`CpuCounters::stop_classifying`].
    pub(super) fn configure(
        &mut self,
        core_type: CoreType,
        configs: &PerSlot<CounterConfig>,
        now_ns: u64,
    ) -> bool {
        let mut pairs = self.configs.iter().zip(configs);
        let is_new_activation = pairs.any(|(old, new)| old.serial != new.serial);
        let mut has_changed = self.core_type != core_type || self.configs != *configs;
        (self.core_type, self.configs) = (core_type, *configs);
        for channel in &mut self.channels {
            let event = Some(channel.event);
            let is_wanted = configs.iter().any(|config| config.events.contains(&event));
            has_changed |= is_wanted && channel.unread_since_ns.is_some();
            channel.unread_since_ns = match channel.unread_since_ns {
                _ if is_wanted => None,
                // A plugin that has gone leaves no counter behind.
                _ if is_new_activation => Some(0),
                since_ns => since_ns.or(Some(now_ns)),
            };
        }
        if has_changed {
            // The delta under way is of other channels, and goes to nobody.
            self.running = None;
        }
        self.route();
        self.classifier.is_on() && !self.classifies()
    }

    fn route(&mut self) {
        let channel_of = |event: Option<PerfEvent>| self.position(event?)?.try_into().ok();
        let route = |config: &CounterConfig| config.is_on().then(|| config.events.map(channel_of));
        self.routes = self.configs.each_ref().map(route);
    }

    pub(super) fn has_unread(&self) -> bool {
        let is_unread = |channel: &Channel| channel.unread_since_ns.is_some();
        self.channels.iter().any(is_unread)
    }

    /// A channel that is to be closed.
    pub(super) fn take_expired(&mut self, now_ns: u64) -> Option<Channel> {
        let is_old = |since_ns| since_ns == 0 || now_ns >= since_ns + LINGER_NS;
        let is_expired = |channel: &Channel| channel.unread_since_ns.is_some_and(is_old);
        let index = self.channels.iter().position(is_expired)?;
        let channel = self.channels.remove(index).ok();
        self.route();
        channel
    }

    fn classifies(&self) -> bool {
        let classifies = |config: &CounterConfig| config.classifies && config.has_declared;
        self.configs.iter().any(classifies)
    }

    /// Runs on their CPU.
    pub(super) fn stop_classifying(&mut self) {
        self.classifier.turn_off(&*self.processor.ops);
    }

    /// Starts the delta of `next`. Says whether the one that ends with that is all `previous`'s.
    pub(crate) fn read(&mut self, previous: Option<ThreadId>, next: Option<ThreadId>) -> bool {
        let now_ns = perf::clock_ns();
        self.delta_ns = now_ns.saturating_sub(mem::replace(&mut self.read_ns, now_ns));
        self.class = None;
        for channel in &mut self.channels {
            if channel.unread_since_ns.is_none() {
                let deltas = channel.parts.iter_mut().map(|part| part.read(now_ns));
                channel.delta = deltas.reduce(add_up).unwrap_or_default();
            }
        }
        mem::replace(&mut self.running, next) == previous && previous.is_some()
    }

    /// Asks Thread Director, if it is on, about the thread whose delta a tick has just ended.
    pub(crate) fn classify(&mut self) -> Result {
        if self.classifies() {
            self.class = self.classifier.read(&*self.processor.ops)?;
        }
        Ok(())
    }

    /// The last delta, which stands for `span_ns`, as the activation `serial` in `slot` wants it.
    pub(crate) fn delta_for(
        &self,
        slot: PluginSlot,
        serial: u64,
        span_ns: u64,
    ) -> Option<Delta<impl Iterator<Item = Option<(PerfEvent, Reading)>> + '_>> {
        let config = &self.configs[slot as usize];
        let routes = self.routes[slot as usize].as_ref();
        let routes = routes.filter(|_| config.serial == serial)?;
        let counts = routes.iter().map(|route| {
            let channel = self.channels.get(usize::from((*route)?))?;
            Some((channel.event, channel.delta()?))
        });
        Some(Delta {
            core_type: self.core_type,
            span_ns,
            counts,
            class: self.class.filter(|_| config.classifies),
        })
    }

    /// What the last delta added to `event`, if that is being counted.
    pub(crate) fn delta_of(&self, event: PerfEvent) -> Option<Reading> {
        self.channels
            .iter()
            .find(|open| open.event == event)?
            .delta()
    }
}
