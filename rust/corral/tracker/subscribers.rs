// SPDX-License-Identifier: GPL-2.0

//! The way from the hooks to the active plugins: event queues and doorbells.

use super::mailboxes::Mailboxes;
use corral_policy::{ApplicationId, Event, List, Resources, Sample, Subscriptions};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use kernel_ext::{doorbell::Doorbell, inline::Once};

/// Subscriptions that follow from a plugin's other declarations.
pub(crate) const COUNTING: Subscriptions = Subscriptions(1 << 28);
pub(crate) const OWNS_MEMORY: Subscriptions = Subscriptions(1 << 29);

/// The framework's own: threads of one application may run in different classes.
pub(super) const HAS_ENCLAVES: Subscriptions = Subscriptions(1 << 27);

/// Reasons to wake a plugin, beside the bits of its subscriptions.
const RECONFIGURED: u32 = 1 << 30;
pub(crate) const STOP: u32 = 1 << 31;

/// What each CPU keeps for each plugin between two decisions.
const QUEUED_EVENTS: usize = 512;
const QUEUED_SAMPLES: usize = 64;

/// The place of an active plugin. One that owns both resources takes the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seat {
    Placement,
    Memory,
}

impl Seat {
    pub(crate) const ALL: [Self; 2] = [Self::Placement, Self::Memory];

    pub(crate) fn of(owns: Resources) -> Self {
        match owns.overlaps(Resources::PLACEMENT) {
            true => Self::Placement,
            false => Self::Memory,
        }
    }
}

/// An event and its place in the order of all events.
type Stamped = (u64, Event);
type StampedSample = (u64, ApplicationId, Sample);

#[pin_data]
pub(crate) struct Subscribers {
    subscriptions: [Atomic<u32>; Seat::ALL.len()],
    /// What the framework needs of the hooks for itself.
    own: Atomic<u32>,
    #[pin]
    doorbells: [Doorbell; Seat::ALL.len()],
    events: Mailboxes<Stamped, QUEUED_EVENTS>,
    samples: Mailboxes<StampedSample, QUEUED_SAMPLES>,
    /// Raised under the lock of the queue that gets the event.
    next_stamp: Atomic<u64>,
}

/// Events on their way to a plugin, oldest first.
#[derive(Default)]
pub(crate) struct Backlog {
    events: List<Stamped>,
    /// Later events wait for the next round, because an earlier one may not have been collected.
    due_before: u64,
    spare: KVec<Stamped>,
    spare_samples: KVec<StampedSample>,
}

impl Backlog {
    pub(crate) fn due(&self) -> impl Iterator<Item = &Event> {
        let due = |(stamp, _): &&Stamped| *stamp < self.due_before;
        self.events.iter().take_while(due).map(|(_, event)| event)
    }
}

impl Subscribers {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            subscriptions: Seat::ALL.map(|_| Atomic::new(0)),
            own: Atomic::new(0),
            doorbells <- pin_init::pin_init_array_from_fn(|_| Doorbell::new()),
            events: Mailboxes::new()?,
            samples: Mailboxes::new()?,
            next_stamp: Atomic::new(0),
        })
    }

    pub(crate) fn doorbell(&self, seat: Seat) -> &Doorbell {
        &self.doorbells[seat as usize]
    }

    /// The seats that subscribe to any of `wanted`.
    pub(crate) fn seats(&self, wanted: Subscriptions) -> impl Iterator<Item = Seat> + '_ {
        Seat::ALL
            .into_iter()
            .filter(move |&seat| self.subscriptions[seat as usize].read_once() & wanted.0 != 0)
    }

    /// What any seat subscribes to.
    #[inline]
    pub(super) fn all(&self) -> Subscriptions {
        let [placement, memory] = &self.subscriptions;
        Subscriptions(placement.read_once() | memory.read_once() | self.own.read_once())
    }

    /// Has the hooks give each thread the class of its enclave, or stop that.
    pub(crate) fn follow_enclaves(&self, follows: bool) {
        let bits = u32::from(follows) * HAS_ENCLAVES.and(OWNS_MEMORY).0;
        self.own.store(bits, Relaxed);
    }

    #[inline]
    pub(super) fn any(&self, wanted: Subscriptions) -> bool {
        self.all().overlaps(wanted)
    }

    /// Asks the plugins that subscribe to `reason` for a decision.
    pub(crate) fn notify(&self, reason: Subscriptions) {
        self.seats(reason)
            .for_each(|seat| self.doorbell(seat).ring(reason.0));
    }

    /// Asks every plugin for a decision.
    pub(crate) fn notify_reconfigured(&self) {
        self.doorbells
            .iter()
            .for_each(|doorbell| doorbell.ring(RECONFIGURED));
    }

    /// Makes sure that `seat` has the queues for `subscriptions`.
    pub(crate) fn allocate_queues(&self, seat: Seat, subscriptions: Subscriptions) -> Result {
        if subscriptions.overlaps(Subscriptions::EVENTS) {
            self.events.allocate(seat)?;
        }
        if subscriptions.overlaps(COUNTING) {
            self.samples.allocate(seat)?;
        }
        Ok(())
    }

    /// Hands `seat` over, with empty queues and a silent doorbell.
    pub(crate) fn subscribe(&self, seat: Seat, subscriptions: Subscriptions) {
        self.events.clear(seat);
        self.samples.clear(seat);
        self.doorbell(seat).wait(u32::MAX, 0);
        self.subscriptions[seat as usize].store(subscriptions.0, Relaxed);
    }

    pub(super) fn queue(&self, event: Event) {
        Seat::ALL
            .into_iter()
            .for_each(|seat| self.queue_for(seat, event));
    }

    /// Queues `event` if `seat` subscribes to it.
    pub(super) fn queue_for(&self, seat: Seat, event: Event) {
        let kind = event.kind.subscription();
        if self.subscriptions[seat as usize].read_once() & kind.0 != 0
            && self
                .events
                .post(seat, || (self.next_stamp.fetch_add(1, Relaxed), event))
        {
            self.doorbell(seat).ring(kind.0);
        }
    }

    pub(super) fn queue_sample(&self, seat: Seat, of: ApplicationId, sample: Sample, urgent: bool) {
        if self.samples.post(seat, || (super::now_ns(), of, sample)) || urgent {
            self.doorbell(seat).ring(COUNTING.0);
        }
    }

    /// Replaces what was due in `backlog` with the queued events. Returns how many were lost.
    pub(crate) fn collect(&self, seat: Seat, backlog: &mut Backlog) -> Result<u64> {
        let delivered = backlog.due_before;
        backlog.events.retain(|(stamp, _)| *stamp >= delivered);
        backlog.due_before = self.next_stamp.load(Relaxed);
        let dropped = self
            .events
            .collect(seat, &mut backlog.spare, &mut backlog.events);
        backlog.events.sort_by_key(|(stamp, _)| *stamp);
        dropped.inspect_err(|_| backlog.due_before = delivered)
    }

    /// Passes the queued samples to `deliver`, oldest first. Returns how many were lost.
    pub(crate) fn collect_samples(
        &self,
        seat: Seat,
        backlog: &mut Backlog,
        mut deliver: impl FnMut(ApplicationId, Sample) -> Result,
    ) -> Result<u64> {
        let mut samples = List::new();
        let dropped = self
            .samples
            .collect(seat, &mut backlog.spare_samples, &mut samples)?;
        samples.sort_by_key(|(at_ns, ..)| *at_ns);
        let failed = samples
            .iter()
            .filter(|&&(_, of, sample)| deliver(of, sample).is_err());
        Ok(dropped + failed.count() as u64)
    }
}
