// SPDX-License-Identifier: GPL-2.0

//! The way from the hooks to the active plugins: event queues and doorbells.

use corral_policy::{Event, List, Resources, Subscriptions};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use kernel_ext::{doorbell::Doorbell, new_raw_spinlock, percpu::PerCpu, raw_spinlock::RawSpinLock};

/// Reasons to wake a plugin, beside the bits of its subscriptions.
const RECONFIGURED: u32 = 1 << 30;
pub(crate) const STOP: u32 = 1 << 31;

/// Events that each CPU keeps for each plugin between two decisions.
const QUEUE_LENGTH: usize = 512;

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
type Queues = [Queue; Seat::ALL.len()];

#[derive(Default)]
struct Queue {
    events: KVec<Stamped>,
    dropped: u64,
}

#[pin_data]
pub(crate) struct Subscribers {
    subscriptions: [Atomic<u32>; Seat::ALL.len()],
    #[pin]
    doorbells: [Doorbell; Seat::ALL.len()],
    queues: PerCpu<RawSpinLock<Queues>>,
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
            doorbells <- pin_init::pin_init_array_from_fn(|_| Doorbell::new()),
            queues: PerCpu::new(|_| new_raw_spinlock!(Queues::default(), c"corral::queues"))?,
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
            .filter(move |&seat| self.subscriptions[seat as usize].load(Relaxed) & wanted.0 != 0)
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

    /// Makes sure that `seat` has queues, which it then keeps.
    pub(crate) fn allocate_queues(&self, seat: Seat) -> Result {
        for queues in self.queues.iter() {
            if queues.lock()[seat as usize].events.capacity() == 0 {
                let events = KVec::with_capacity(QUEUE_LENGTH, GFP_KERNEL)?;
                queues.lock()[seat as usize].events = events;
            }
        }
        Ok(())
    }

    /// Hands `seat` over, with empty queues and a silent doorbell.
    pub(crate) fn subscribe(&self, seat: Seat, subscriptions: Subscriptions) {
        for queues in self.queues.iter() {
            let queue = &mut queues.lock()[seat as usize];
            queue.events.clear();
            queue.dropped = 0;
        }
        self.doorbell(seat).wait(u32::MAX, 0);
        self.subscriptions[seat as usize].store(subscriptions.0, Relaxed);
    }

    pub(super) fn queue(&self, event: Event) {
        let kind = event.kind.subscription();
        for seat in self.seats(kind) {
            let queue = &mut self.queues.local().lock()[seat as usize];
            let stamp = self.next_stamp.fetch_add(1, Relaxed);
            if queue.events.push_within_capacity((stamp, event)).is_err() {
                queue.dropped += 1;
            } else if queue.events.len() == QUEUE_LENGTH / 2 {
                self.doorbell(seat).ring(kind.0);
            }
        }
    }

    /// Replaces what was due in `backlog` with the queued events. Returns how many were lost.
    pub(crate) fn collect(&self, seat: Seat, backlog: &mut Backlog) -> Result<u64> {
        backlog.spare.reserve(QUEUE_LENGTH, GFP_KERNEL)?;
        let delivered = backlog.due_before;
        backlog.events.retain(|(stamp, _)| *stamp >= delivered);
        backlog.due_before = self.next_stamp.load(Relaxed);

        let mut dropped = 0;
        for queues in self.queues.iter() {
            {
                let queue = &mut queues.lock()[seat as usize];
                core::mem::swap(&mut queue.events, &mut backlog.spare);
                dropped += core::mem::take(&mut queue.dropped);
            }
            for event in backlog.spare.drain_all() {
                dropped += u64::from(backlog.events.push(event).is_err());
            }
        }
        backlog.events.sort_by_key(|(stamp, _)| *stamp);
        Ok(dropped)
    }
}
