// SPDX-License-Identifier: GPL-2.0

//! What the switch and tick hooks do with counters, classes and monitors.

use super::{
    now_ns,
    subscribers::{COUNTING, OWNS_MEMORY},
    tick_ns, ThreadEntry, Tracker,
};
use crate::counters::Counter;
use corral_policy::{EventKind, PerfEvent};
use kernel::sync::atomic::Relaxed;

impl Tracker {
    /// This CPU has run `previous` and goes on with `next`; `None` is a task that is not tracked.
    /// On a tick they are the same. Interrupts are off.
    #[inline]
    pub(super) fn hand_over(&self, previous: Option<&ThreadEntry>, next: Option<&ThreadEntry>) {
        let is_tick = previous.map(|it| it.id) == next.map(|it| it.id);
        if (previous.is_some() || next.is_some()) && self.subscribers.any(COUNTING) {
            self.count(previous, next);
        }
        let state = next
            .filter(|_| self.subscribers.any(OWNS_MEMORY))
            .map(|it| it.state.lock());
        let account = state.as_ref().and_then(|state| state.account.as_ref());
        let ticket = account.map(|account| &account.ticket);
        if self.ports.associate(ticket).is_err() {
            self.counters.bump(Counter::RefusedRegisters);
        }
        // An application that sleeps through every tick is still read once in each interval.
        if let Some(ticket) = ticket.filter(|it| is_tick || !it.ran.load(Relaxed)) {
            self.ports.monitor(ticket, now_ns(), tick_ns() / 2);
        }
    }

    fn count(&self, previous: Option<&ThreadEntry>, next: Option<&ThreadEntry>) {
        // Locked before the meter is read, so that no lap is charged across a change of plugin.
        let mut state = previous.map(|thread| thread.state.lock());
        let mut meter = self.meters.local().lock();
        let Some(meter) = meter.as_deref_mut() else {
            return;
        };
        let is_whole = meter.lap(previous.map(|it| it.id), next.map(|it| it.id));
        let (true, Some(thread), Some(state)) = (is_whole, previous, state.as_deref_mut()) else {
            return;
        };
        let Some(account) = &state.account else {
            return;
        };
        let application = account.id;
        let is_tick = next.is_some_and(|next| next.id == thread.id);
        if is_tick && meter.classify().is_err() {
            self.counters.bump(Counter::RefusedRegisters);
        }
        let misses = meter.lap_for(PerfEvent::CacheMisses);
        if let Some(misses) = misses.filter(|_| self.subscribers.any(OWNS_MEMORY)) {
            account.ticket.misses.add(misses.count, Relaxed);
            account.ticket.counted_ns.add(misses.running_ns, Relaxed);
            account.ticket.run_time_ns.add(meter.lap_ns, Relaxed);
        }
        for seat in self.subscribers.seats(COUNTING) {
            let windows = state.windows.as_mut();
            if let Some((sample, urgent)) = windows.and_then(|it| it.charge(seat, thread.id, meter))
            {
                self.subscribers
                    .queue_sample(seat, application, sample, urgent);
                self.subscribers
                    .queue_for(seat, thread.event(application, EventKind::Sample));
            }
        }
    }
}
