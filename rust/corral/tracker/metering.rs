// SPDX-License-Identifier: GPL-2.0

//! What the switch and tick hooks do with counters, classes and monitors. Interrupts are off.

use super::{
    now_ns,
    subscribers::{COUNTING, HAS_ENCLAVES, OWNS_MEMORY},
    tick_ns, ThreadEntry, Tracker,
};
use crate::{
    counters::Counter,
    hardware::{meter::Meter, ports::Ticket},
};
use corral_policy::{EventKind, Fixed, PerfEvent};
use kernel::sync::atomic::Relaxed;
use kernel_ext::{inline::Once, perf::Reading, reader::Reader, task::TaskExt};

/// About how many laps a thread's recent rate of misses covers.
const RECENT_LAPS: u64 = 32;

impl Tracker {
    /// This CPU has run `previous` and goes on with `next`; `None` is a task that is not tracked.
    /// Out of line, so that other switches need no stack frame.
    #[inline(never)]
    pub(super) fn switch_with_meters(
        &self,
        previous: Option<&ThreadEntry>,
        next: Option<&ThreadEntry>,
        blocks: bool,
        reader: Reader<'_>,
    ) {
        if let Some(previous) = previous.filter(|_| blocks) {
            self.set_runnable(previous, false, reader);
        }
        let wanted = self.subscribers.all();
        let mut is_metered = false;
        if wanted.overlaps(COUNTING) {
            let ending = previous.filter(|it| it.pace.end_turn());
            let beginning = next.filter(|it| it.pace.begin_turn(it.task().run_time_ns()));
            is_metered = beginning.is_some();
            if ending.is_some() || is_metered {
                self.count(ending, beginning);
            }
        }
        // A CPU that stays with one application takes up its new class at the next tick, or
        // metered turn: a sample must not count what ran in the old one.
        let group = next.map_or(0, |it| it.runnable.group());
        let may_differ = is_metered || wanted.overlaps(HAS_ENCLAVES);
        if wanted.overlaps(OWNS_MEMORY)
            && (may_differ || self.associated.local().read_once() != group)
        {
            self.associate(next, false);
        }
    }

    /// The tick has interrupted `thread`, or a task that is not tracked.
    pub(super) fn meter_tick(&self, thread: Option<&ThreadEntry>) {
        if let Some(thread) = thread.filter(|_| self.subscribers.any(COUNTING)) {
            thread.pace.meter_the_rest();
            self.count(Some(thread), Some(thread));
        }
        match thread.filter(|_| self.subscribers.any(OWNS_MEMORY)) {
            Some(thread) => self.associate(Some(thread), true),
            None => self.dissociate(),
        }
    }

    /// Gives this CPU the default class. Its last thread may have been released while it ran.
    #[inline(never)]
    pub(super) fn dissociate(&self) {
        if self.associated.local().read_once() != 0 {
            self.associate(None, false);
        }
    }

    #[inline(never)]
    fn associate(&self, thread: Option<&ThreadEntry>, is_tick: bool) {
        let state = thread.map(|it| it.state.lock());
        // A thread changes its group only under that lock, along with its account.
        let group = thread.map_or(0, |it| it.runnable.group());
        self.associated.local().write_once(group);
        let tickets = state.as_ref().and_then(|state| {
            let whole = &state.account.as_ref()?.ticket;
            let Some(own) = state.enclave.as_deref() else {
                return Some((whole, whole));
            };
            if own.monitor.load(Relaxed) != 0 {
                return Some((own, own));
            }
            // Until an enclave has a monitor, its traffic must count against its application.
            own.ran.store(true, Relaxed);
            Some((own, whole))
        });
        if self.ports.associate(tickets).is_err() {
            self.counters.bump(Counter::RefusedRegisters);
        }
        let ticket = tickets.map(|(_, monitored)| monitored);
        // An application that sleeps through every tick is still read once in each interval.
        if let Some(ticket) = ticket.filter(|it| is_tick || !it.ran.load(Relaxed)) {
            self.ports.monitor(ticket, now_ns(), tick_ns() / 2);
        }
    }

    /// Ends the lap of `previous` and starts that of `next`. On a tick they are the same.
    #[inline(never)]
    fn count(&self, previous: Option<&ThreadEntry>, next: Option<&ThreadEntry>) {
        // Locked before the meter is read, so that no lap is charged across a change of plugin.
        let mut state = previous.map(|thread| thread.state.lock());
        let mut meter = self.meters.local().lock();
        let Some(meter) = meter.as_deref_mut() else {
            return;
        };
        let is_whole = meter.lap(previous.map(|it| it.id), next.map(|it| it.id));
        let (Some(thread), Some(state)) = (previous, state.as_deref_mut()) else {
            return;
        };
        let Some(account) = &state.account else {
            return;
        };
        let is_tick = next.is_some_and(|next| next.id == thread.id);
        if is_tick {
            match meter.classify() {
                Ok(()) => state.windows.note_class(meter),
                Err(_) => self.counters.bump(Counter::RefusedRegisters),
            }
        }
        if !is_whole {
            return;
        }

        let run_time_ns = (!is_tick).then(|| thread.task().run_time_ns());
        let span_ns = thread.pace.cover(meter.lap_ns, run_time_ns);
        if self.subscribers.any(OWNS_MEMORY) {
            charge_misses(&account.ticket, meter, span_ns, &mut state.recent_misses);
        }
        for seat in self.subscribers.seats(COUNTING) {
            if let Some((sample, urgent)) = state.windows.charge(seat, thread.id, meter, span_ns) {
                (self.subscribers).queue_sample(seat, account.id, sample, urgent);
                (self.subscribers).queue_for(seat, thread.event(account.id, EventKind::Sample));
            }
        }
    }
}

/// Charges the misses of the last lap, and for the rest of `span_ns` the thread's `recent` rate.
///
/// One lap may be too short to stand for the rest, and sums over the application would have the
/// threads that are metered most stand for the others.
fn charge_misses(ticket: &Ticket, meter: &Meter, span_ns: u64, recent: &mut Reading) {
    let Some(lap) = meter.lap_for(PerfEvent::CacheMisses) else {
        return;
    };
    let fade = |sum: u64, part: u64| (sum - sum / RECENT_LAPS).saturating_add(part);
    recent.count = fade(recent.count, lap.count);
    recent.running_ns = fade(recent.running_ns, lap.running_ns);
    let gap_ns = match recent.running_ns {
        0 => 0,
        _ => span_ns.saturating_sub(meter.lap_ns),
    };
    let in_gap = Fixed::ratio(gap_ns, recent.running_ns.max(1)).of(recent.count);
    ticket.misses.add(lap.count.saturating_add(in_gap), Relaxed);
    (ticket.counted_ns).add(lap.running_ns.saturating_add(gap_ns), Relaxed);
    ticket.run_time_ns.add(span_ns, Relaxed);
}
