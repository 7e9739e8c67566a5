// SPDX-License-Identifier: GPL-2.0

//! What the switch and tick hooks do with counters, classes and monitors. Interrupts are off.

use super::{perf::CpuCounters, rdt::RESCTRL, Hardware};
use crate::{
    counters::Counter,
    tasks::{RdtGroup, ThreadEntry, COUNTING},
    time::{now_ns, tick_ns},
};
use corral_policy::{EventKind, Fixed, PerfEvent, Subscriptions};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, rcu, ArcBorrow},
    task::Task,
};
use kernel_ext::{
    inline::Once, perf::Reading, rcu_token::RcuReadToken, sched_hooks::Observer, task::TaskExt,
};

/// About how many deltas a thread's recent rate of misses covers.
const RECENT_DELTAS: u64 = 32;

/// Whether a switch leaves counters, classes and views as they are. Among threads that switch
/// often, nearly every one does.
#[inline(always)]
fn needs_nothing(previous: &ThreadEntry, next: &ThreadEntry) -> bool {
    !previous.throttle.is_counted()
        && !next.is_sleeper.read_once()
        && previous.rdt_key() == next.rdt_key()
        && next.throttle.skips_slice(next.task().run_time_ns())
}

impl Observer for Hardware {
    #[inline]
    fn switching(&self, previous: &Task, next: &Task, _blocks: bool, rcu: RcuReadToken<'_>) {
        let threads = &self.tasks.threads;
        match (threads.get(previous, rcu), threads.get(next, rcu)) {
            (None, None) => self.dissociate(),
            (Some(previous), Some(next)) if needs_nothing(&previous, &next) => {}
            (previous, next) => self.switch_tracked(previous.as_deref(), next),
        }
    }

    fn tick(&self) {
        let rcu = rcu::read_lock();
        let Some(thread) = self.tasks.threads.get(current!(), &rcu) else {
            return self.dissociate();
        };
        self.tasks.note_awake(thread);
        if self.rdt.is_in_use() {
            self.associate(Some(&thread), true);
        } else {
            self.dissociate();
        }
        // After the monitor has been read, so that a sample has the occupancy at its end.
        if self.tasks.subscribers.any(COUNTING) {
            thread.throttle.count_the_rest();
            self.count(Some(&thread), Some(&thread));
        }
    }

    fn mounting(&self, name: &CStr) {
        if name == RESCTRL {
            self.rdt.cpus.yield_to_resctrl();
            self.tasks.subscribers.notify_reconfigured();
        }
    }
}

impl Hardware {
    /// This CPU has run `previous` and goes on with `next`; `None` is a task that is not tracked.
    /// Out of line, so that other switches need no stack frame.
    #[inline(never)]
    fn switch_tracked(
        &self,
        previous: Option<&ThreadEntry>,
        next: Option<ArcBorrow<'_, ThreadEntry>>,
    ) {
        // So a plugin that counts needs no hook on wake-ups.
        if let Some(next) = next {
            self.tasks.note_awake(next);
        }
        let next = next.as_deref();
        let mut is_counted = false;
        if self.tasks.subscribers.any(COUNTING) {
            let ending = previous.filter(|thread| thread.throttle.end_slice());
            let beginning =
                next.filter(|thread| thread.throttle.begin_slice(thread.task().run_time_ns()));
            is_counted = beginning.is_some();
            if ending.is_some() || is_counted {
                self.count(ending, beginning);
            }
        }
        // A CPU that stays with one group takes up its new class at the next tick, or counted
        // slice: a sample must not count what ran in the old one.
        let key = next.map_or(0, |thread| thread.rdt_key());
        if self.rdt.is_in_use() && (is_counted || self.rdt.cpus.local_key().read_once() != key) {
            self.associate(next, false);
        }
    }

    /// Gives this CPU the default class. Its last thread may have been released while it ran.
    #[inline(never)]
    fn dissociate(&self) {
        if self.rdt.cpus.local_key().read_once() != 0 {
            self.associate(None, false);
        }
    }

    #[inline(never)]
    fn associate(&self, thread: Option<&ThreadEntry>, is_tick: bool) {
        let cpus = &self.rdt.cpus;
        let state = thread.map(|thread| thread.state.lock());
        // A thread changes its key only under that lock.
        let key = thread.map_or(0, |thread| thread.rdt_key());
        cpus.local_key().write_once(key);
        let groups = state.as_ref().and_then(|state| {
            let whole = &state.application.as_ref()?.rdt;
            let Some(own) = state.rdt_subgroup.as_deref() else {
                return Some((whole, whole));
            };
            if own.rmid.load(Relaxed) != 0 {
                return Some((own, own));
            }
            // Until a subgroup has a monitor, its traffic must count against its application.
            own.ran.store(true, Relaxed);
            Some((own, whole))
        });
        if cpus.associate(groups).is_err() {
            self.tasks.deferred.counters.bump(Counter::RefusedRegisters);
        }
        // An application that sleeps through every tick is still read once in each interval.
        if let Some((_, monitored)) = groups {
            if is_tick || !monitored.ran.load(Relaxed) {
                cpus.read_monitor(monitored, now_ns(), tick_ns() / 2);
            }
        }
    }

    /// Ends the delta of `previous` and starts that of `next`. On a tick they are the same.
    #[inline(never)]
    fn count(&self, previous: Option<&ThreadEntry>, next: Option<&ThreadEntry>) {
        let mut state = previous.map(|thread| thread.state.lock());
        let mut cpu = self.perf.local();
        let Some(counters) = cpu.counters.as_deref_mut() else {
            return;
        };
        let id = |thread: &ThreadEntry| thread.id;
        let is_whole = counters.read(previous.map(id), next.map(id));
        let (Some(thread), Some(state)) = (previous, state.as_deref_mut()) else {
            return;
        };
        let is_tick = next.is_some_and(|next| next.id == thread.id);
        if is_tick && state.application.is_some() && counters.classify().is_err() {
            self.tasks.deferred.counters.bump(Counter::RefusedRegisters);
        }
        let (Some(application), true) = (&state.application, is_whole) else {
            return;
        };

        let subscribers = &self.tasks.subscribers;
        let run_time_ns = (!is_tick).then(|| thread.task().run_time_ns());
        let span_ns = thread.throttle.cover(counters.delta_ns, run_time_ns);
        if self.rdt.is_in_use() {
            let recent = &mut state.recent_misses;
            charge_misses(&application.rdt, counters, span_ns, recent);
        }
        let mut has_sample = [false; 2];
        for slot in subscribers.slots(COUNTING) {
            let Some(sampling) = &mut state.sampling[slot as usize] else {
                continue;
            };
            let delta = counters.delta_for(slot, sampling.shape.serial, span_ns);
            let charge = |delta| sampling.charge(slot, (application, thread.id), delta);
            if let Some((mut sample, urgent)) = delta.and_then(charge) {
                // A subgroup's lines are not all in its application's monitor.
                if state.rdt_subgroup.is_none() {
                    sample.occupancy_bytes = self.rdt.cpus.occupancy_bytes(&application.rdt);
                }
                subscribers.queue_sample(slot, application.id, sample, urgent);
                has_sample[slot as usize] = true;
            }
        }
        for slot in subscribers.slots(Subscriptions::SAMPLE) {
            if has_sample[slot as usize] {
                subscribers.queue_event(slot, thread.id, state, EventKind::Sample);
            }
        }
    }
}

/// Charges the misses of the last delta, and for the rest of `span_ns` the thread's `recent` rate.
///
/// One delta may be too short to stand for the rest, and sums over the application would have the
/// threads that are counted most stand for the others.
fn charge_misses(group: &RdtGroup, counters: &CpuCounters, span_ns: u64, recent: &mut Reading) {
    let Some(delta) = counters.delta_of(PerfEvent::CacheMisses) else {
        return;
    };
    let decay = |sum: u64, part: u64| (sum - sum / RECENT_DELTAS).saturating_add(part);
    recent.count = decay(recent.count, delta.count);
    recent.running_ns = decay(recent.running_ns, delta.running_ns);
    let gap_ns = match recent.running_ns {
        0 => 0,
        _ => span_ns.saturating_sub(counters.delta_ns),
    };
    let in_gap = Fixed::ratio(gap_ns, recent.running_ns.max(1)).of(recent.count);
    let misses = delta.count.saturating_add(in_gap);
    let counted_ns = delta.running_ns.saturating_add(gap_ns);
    group.misses.add(misses, Relaxed);
    group.counted_ns.add(counted_ns, Relaxed);
    group.run_time_ns.add(span_ns, Relaxed);
}
