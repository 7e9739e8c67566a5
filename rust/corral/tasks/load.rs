// SPDX-License-Identifier: GPL-2.0

//! How many threads of an application are runnable, now and over each plugin's window.
//!
//! Wake-ups and blocks change one of several counts, so that the application shares no word on
//! that path. The tick sums them, which also keeps the clock out of every context switch.

use crate::{
    slot::{PerSlot, PluginSlot},
    time::tick_ns,
};
use corral_policy::{Activity, Alarm};
use kernel::{
    alloc::Flags,
    cpu::nr_cpu_ids,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use kernel_ext::{
    new_raw_spinlock,
    raw_spinlock::RawSpinLock,
    runnable_count::{RunnableBit, RunnableCount},
};

/// Each count is a cache line that the tick reads. Up to this many threads have one each.
const MAX_COUNTS: u32 = 32;

#[pin_data]
pub(crate) struct Load {
    sampled_tick: Atomic<u64>,
    #[pin]
    state: RawSpinLock<State>,
}

struct State {
    /// Never empty.
    counts: KVec<RunnableCount>,
    /// The count that the next thread joins.
    next_count: usize,
    /// Entry `n` has the ticks with `n` runnable threads, and the last also those with more. It is
    /// as long as the application has been wide, and at most as the machine is.
    ticks: KVec<PerSlot<u32>>,
    /// The highest count ever sampled, which bounds the walks over `ticks`.
    peak: usize,
    /// `None` is the [`DefaultAlarm`].
    alarm: Option<Threshold>,
}

/// An [`Alarm`] in ticks.
#[derive(Clone, Copy)]
struct Threshold {
    threads: u32,
    ticks: u32,
}

impl Threshold {
    const NEVER: Self = Self {
        threads: u32::MAX,
        ticks: u32::MAX,
    };

    fn of(alarm: Alarm) -> Self {
        let ticks = alarm.usage_ns.div_ceil(tick_ns()).try_into();
        Self {
            threads: alarm.threads,
            ticks: ticks.unwrap_or(u32::MAX),
        }
    }
}

/// The alarm of the applications that have none of their own. It is a [`Threshold`] in one word.
pub(crate) struct DefaultAlarm(Atomic<u64>);

impl DefaultAlarm {
    pub(super) fn new() -> Self {
        Self(Atomic::new(u64::MAX))
    }

    pub(crate) fn set(&self, alarm: Option<Alarm>) {
        let Threshold { threads, ticks } = alarm.map_or(Threshold::NEVER, Threshold::of);
        let word = u64::from(threads) << 32 | u64::from(ticks);
        self.0.store(word, Relaxed);
    }

    fn get(&self) -> Threshold {
        let word = self.0.load(Relaxed);
        Threshold {
            threads: (word >> 32) as u32,
            ticks: word as u32,
        }
    }
}

impl Load {
    /// For one thread; see [`Load::grow`].
    pub(super) fn new(flags: Flags) -> Result<impl PinInit<Self>> {
        let mut counts = KVec::with_capacity(1, flags)?;
        counts.push(RunnableCount::new(flags)?, flags)?;
        let state = State {
            counts,
            next_count: 0,
            ticks: KVec::from_elem([0; 2], 2, flags)?,
            peak: 0,
            alarm: None,
        };
        Ok(pin_init!(Self {
            sampled_tick: Atomic::new(0),
            state <- new_raw_spinlock!(state, c"corral::Load"),
        }))
    }

    /// Counts `bit` from now on. The caller holds the lock of its thread.
    pub(crate) fn count(&self, bit: &RunnableBit) {
        let mut state = self.state.lock();
        if state.next_count >= state.counts.len() {
            state.next_count = 0;
        }
        bit.join(state.counts.get(state.next_count));
        state.next_count += 1;
    }

    /// Makes room for an application of `threads`. Says whether it has added a count, which the
    /// next thread to be counted gets. Callers must exclude each other.
    pub(crate) fn grow(&self, threads: u32) -> Result<bool> {
        let width = threads.min(nr_cpu_ids());
        let (counts, length) = {
            let state = self.state.lock();
            (state.counts.len(), state.ticks.len())
        };
        // Each new vector is filled under the lock, and the old one is freed after it.
        if length <= width as usize {
            let length = (2 * width).min(nr_cpu_ids()) as usize + 1;
            let mut ticks = KVec::from_elem([0; 2], length, GFP_KERNEL)?;
            let mut state = self.state.lock();
            for (new, old) in ticks.iter_mut().zip(&state.ticks) {
                *new = *old;
            }
            core::mem::swap(&mut state.ticks, &mut ticks);
        }
        if counts >= width.min(MAX_COUNTS) as usize {
            return Ok(false);
        }
        let mut more = KVec::with_capacity(counts + 1, GFP_KERNEL)?;
        more.push(RunnableCount::new(GFP_KERNEL)?, GFP_KERNEL)?;
        let mut state = self.state.lock();
        core::mem::swap(&mut state.counts, &mut more);
        for count in more.drain_all() {
            state.counts.push_within_capacity(count)?;
        }
        state.next_count = 0;
        Ok(true)
    }

    pub(crate) fn runnable(&self) -> u32 {
        self.state.lock().runnable()
    }

    /// Charges the tick at `now_ns` to the current count, once however many CPUs call. Returns
    /// whether the alarm went off, which it does only once.
    pub(super) fn sample(
        &self,
        now_ns: u64,
        slots: impl Iterator<Item = PluginSlot>,
        default_alarm: &DefaultAlarm,
    ) -> bool {
        let (tick, last) = (now_ns / tick_ns(), self.sampled_tick.load(Relaxed));
        if tick <= last || self.sampled_tick.cmpxchg(last, tick, Relaxed).is_err() {
            return false;
        }
        let state = &mut *self.state.lock();
        let runnable = (state.runnable() as usize).min(state.ticks.len() - 1);
        state.peak = state.peak.max(runnable);
        for slot in slots {
            let ticks = &mut state.ticks[runnable][slot as usize];
            *ticks = ticks.saturating_add(1);
        }

        let alarm = state.alarm.unwrap_or_else(|| default_alarm.get());
        if runnable <= alarm.threads as usize {
            return false;
        }
        let sampled = state.ticks.iter().take(state.peak + 1);
        let above = sampled.skip(alarm.threads as usize + 1);
        let ticks = above.map(|ticks| u64::from(ticks[PluginSlot::Placement as usize]));
        if ticks.sum::<u64>() < alarm.ticks.into() {
            return false;
        }
        match &mut state.alarm {
            Some(own) => *own = Threshold::NEVER,
            None => default_alarm.set(None),
        }
        true
    }

    pub(crate) fn set_alarm(&self, alarm: Option<Alarm>) {
        self.state.lock().alarm = alarm.map(Threshold::of);
    }

    /// Copies the activity vector of `slot` into `activity`. If `window_ends`, the next one starts
    /// from zero.
    pub(crate) fn read(
        &self,
        slot: PluginSlot,
        window_ends: bool,
        activity: &mut Activity,
    ) -> Result {
        let times = &mut activity.0;
        times.clear();
        // Nothing may be allocated under the lock.
        let length = self.state.lock().peak + 1;
        times.reserve(length)?;
        for ticks in self.state.lock().ticks.iter_mut().take(length) {
            let ticks = &mut ticks[slot as usize];
            times.push(u64::from(*ticks) * tick_ns())?;
            if window_ends {
                *ticks = 0;
            }
        }
        Ok(())
    }
}

impl State {
    fn runnable(&self) -> u32 {
        self.counts.iter().map(RunnableCount::count).sum()
    }
}
