// SPDX-License-Identifier: GPL-2.0

//! What the switch and tick hooks do with counters, classes and monitors.

use super::{
    now_ns,
    subscribers::{COUNTING, OWNS_MEMORY},
    tick_ns, ThreadEntry, Tracker,
};
use crate::{counters::Counter, hardware::meter::scaled};
use corral_policy::{EventKind, PerfEvent};
use kernel::sync::atomic::Relaxed;

impl Tracker {
    /// This CPU has run `previous` and goes on with `next`; `None` is a task that is not tracked.
    /// Interrupts are off.
    #[inline]
    pub(super) fn hand_over(&self, previous: Option<&ThreadEntry>, next: Option<&ThreadEntry>) {
        if (previous.is_some() || next.is_some()) && self.subscribers.any(COUNTING) {
            self.count(previous, next);
        }
        let state = next
            .filter(|_| self.subscribers.any(OWNS_MEMORY))
            .map(|it| it.state.lock());
        let account = state.as_ref().and_then(|state| state.account.as_ref());
        if self.ports.associate(account.map(|it| &it.ticket)).is_err() {
            self.counters.bump(Counter::RefusedRegisters);
        }
    }

    /// Reads the monitors for `thread`, which the tick has found running.
    pub(super) fn monitor(&self, thread: &ThreadEntry) {
        if self.subscribers.any(OWNS_MEMORY) {
            if let Some(account) = &thread.state.lock().account {
                self.ports.monitor(&account.ticket, now_ns(), tick_ns() / 2);
            }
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
        let misses = meter.lap_for(PerfEvent::CacheMisses);
        if let Some(misses) = misses.filter(|_| self.subscribers.any(OWNS_MEMORY)) {
            (account.ticket.misses).add(scaled(misses, meter.lap_ns).unwrap_or(0), Relaxed);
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
