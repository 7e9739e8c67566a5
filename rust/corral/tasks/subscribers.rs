// SPDX-License-Identifier: GPL-2.0

//! The way from the hooks to the active plugins: event queues and doorbells.

use super::{queues::PerCpuQueue, ThreadState};
use crate::{
    slot::{PerSlot, PluginSlot},
    time::now_ns,
};
use corral_policy::{ApplicationId, Event, EventKind, List, Sample, Subscriptions, ThreadId};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Full},
};
use kernel_ext::{doorbell::Doorbell, inline::Once};

/// Subscriptions that follow from a plugin's other declarations.
pub(crate) const COUNTING: Subscriptions = Subscriptions(1 << 28);
pub(crate) const OWNS_MEMORY: Subscriptions = Subscriptions(1 << 29);
/// Every active plugin has this one.
const VIEW: Subscriptions = Subscriptions(1 << 27);

/// Asks a plugin's thread to update its view, but for no decision.
pub(crate) const COLLECT: u32 = VIEW.0;
/// Other reasons to wake it, beside the bits of its subscriptions.
const RECONFIGURED: u32 = 1 << 30;
pub(crate) const STOP: u32 = 1 << 31;

/// What each CPU keeps for each plugin between two decisions.
const QUEUED_EVENTS: usize = 512;
const QUEUED_SAMPLES: usize = 64;

type TimedSample = (u64, ApplicationId, Sample);

#[pin_data]
pub(crate) struct Subscribers {
    /// The union of `subscriptions`.
    all: Atomic<u32>,
    subscriptions: PerSlot<Atomic<u32>>,
    events: PerCpuQueue<Event, QUEUED_EVENTS>,
    samples: PerCpuQueue<TimedSample, QUEUED_SAMPLES>,
    #[pin]
    doorbells: PerSlot<Doorbell>,
}

/// Events on their way to a plugin, oldest first.
#[derive(Default)]
pub(crate) struct Backlog {
    events: List<Event>,
    /// Later events wait for the next round, because an earlier one may not have been collected.
    due_before_ns: u64,
    spare_events: KVec<Event>,
    spare_samples: KVec<TimedSample>,
}

impl Backlog {
    pub(crate) fn due(&self) -> &[Event] {
        let is_due = |event: &Event| event.at_ns < self.due_before_ns;
        &self.events[..self.events.partition_point(is_due)]
    }
}

impl Subscribers {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            all: Atomic::new(0),
            subscriptions: PluginSlot::ALL.map(|_| Atomic::new(0)),
            events: PerCpuQueue::new()?,
            samples: PerCpuQueue::new()?,
            doorbells <- pin_init::pin_init_array_from_fn(|_| Doorbell::new()),
        })
    }

    pub(crate) fn doorbell(&self, slot: PluginSlot) -> &Doorbell {
        &self.doorbells[slot as usize]
    }

    /// The slots that subscribe to any of `wanted`.
    pub(crate) fn slots(&self, wanted: Subscriptions) -> impl Iterator<Item = PluginSlot> + '_ {
        let subscribes =
            move |&slot: &PluginSlot| self.subscriptions[slot as usize].read_once() & wanted.0 != 0;
        PluginSlot::ALL.into_iter().filter(subscribes)
    }

    pub(crate) fn active_slots(&self) -> impl Iterator<Item = PluginSlot> + '_ {
        self.slots(VIEW)
    }

    #[inline]
    pub(crate) fn any(&self, wanted: Subscriptions) -> bool {
        self.all.read_once() & wanted.0 != 0
    }

    /// Asks the plugins that subscribe to `reason` for a decision.
    pub(crate) fn notify(&self, reason: Subscriptions) {
        self.slots(reason)
            .for_each(|slot| self.doorbell(slot).ring(reason.0));
    }

    /// Tells of new hints. An ordinary user's wait for the hold-off after the last decision, which
    /// bounds the time that a flood of them takes.
    pub(crate) fn notify_hints(&self, is_privileged: bool) {
        let reason = if is_privileged {
            Subscriptions::HINTS
        } else {
            Subscriptions::RUNNABLE
        };
        self.slots(Subscriptions::HINTS)
            .for_each(|slot| self.doorbell(slot).ring(reason.0));
    }

    /// Asks every plugin for a decision.
    pub(crate) fn notify_reconfigured(&self) {
        for doorbell in &self.doorbells {
            doorbell.ring(RECONFIGURED);
        }
    }

    /// Makes sure that `slot` has the queues for `subscriptions`.
    pub(crate) fn allocate_queues(&self, slot: PluginSlot, subscriptions: Subscriptions) -> Result {
        if subscriptions.overlaps(Subscriptions::EVENTS) {
            self.events.allocate(slot)?;
        }
        if subscriptions.overlaps(COUNTING) {
            self.samples.allocate(slot)?;
        }
        Ok(())
    }

    /// Hands `slot` over, with empty queues and a silent doorbell. Callers must exclude each other.
    pub(crate) fn subscribe(&self, slot: PluginSlot, subscriptions: Option<Subscriptions>) {
        self.events.clear(slot);
        self.samples.clear(slot);
        self.doorbell(slot).take(u32::MAX);
        let bits = subscriptions.map_or(0, |bits| bits.and(VIEW).0);
        self.subscriptions[slot as usize].write_once(bits);
        let [placement, memory] = &self.subscriptions;
        let all = placement.read_once() | memory.read_once();
        // Fully ordered: either a hook tells the new view of a change, or that view's walk sees it.
        self.all.xchg(all, Full);
    }

    /// Queues an event of `thread`, whose lock is held, if that is managed.
    pub(crate) fn queue_event(
        &self,
        slot: PluginSlot,
        thread: ThreadId,
        state: &mut ThreadState,
        kind: EventKind,
    ) {
        let Some(application) = state.application_id() else {
            return;
        };
        // The clock is read under the queue's lock, so a collection misses nothing from before it.
        // A thread's own events keep their order even if the clock has not moved.
        let event = || {
            let at_ns = now_ns().max(state.last_event_ns + 1);
            state.last_event_ns = at_ns;
            Event {
                thread,
                application,
                kind,
                at_ns,
            }
        };
        if self.events.post(slot, event) {
            self.doorbell(slot).ring(kind.subscription().0);
        }
    }

    pub(crate) fn queue_sample(
        &self,
        slot: PluginSlot,
        of: ApplicationId,
        sample: Sample,
        urgent: bool,
    ) {
        if self.samples.post(slot, || (now_ns(), of, sample)) || urgent {
            self.doorbell(slot).ring(COUNTING.0);
        }
    }

    /// Replaces what was due in `backlog` with the events from before `now_ns`, which has passed.
    /// Returns how many were lost.
    pub(crate) fn collect_events(
        &self,
        slot: PluginSlot,
        now_ns: u64,
        backlog: &mut Backlog,
    ) -> Result<u64> {
        let delivered_ns = backlog.due_before_ns;
        backlog.events.retain(|event| event.at_ns >= delivered_ns);
        let spare = &mut backlog.spare_events;
        let dropped = self.events.collect(slot, spare, &mut backlog.events)?;
        backlog.events.sort_by_key(|event| event.at_ns);
        backlog.due_before_ns = now_ns;
        Ok(dropped)
    }

    /// Passes the queued samples to `deliver`, oldest first. Returns how many were lost.
    pub(crate) fn collect_samples(
        &self,
        slot: PluginSlot,
        backlog: &mut Backlog,
        mut deliver: impl FnMut(ApplicationId, Sample) -> Result,
    ) -> Result<u64> {
        let mut samples = List::new();
        let spare = &mut backlog.spare_samples;
        let mut dropped = self.samples.collect(slot, spare, &mut samples)?;
        // A sample is too large to be moved about in a sort.
        let times = samples
            .iter()
            .enumerate()
            .map(|(index, (at_ns, ..))| (*at_ns, index));
        let mut order = List::collect(times)?;
        order.sort_by_key(|&key| key);
        for &(_, of, sample) in order.iter().filter_map(|&(_, index)| samples.get(index)) {
            dropped += u64::from(deliver(of, sample).is_err());
        }
        Ok(dropped)
    }
}
