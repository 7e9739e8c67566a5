// SPDX-License-Identifier: GPL-2.0

//! What the hooks count for one application.

use super::subscribers::Seat;
use crate::hardware::ports::Ticket;
use corral_policy::{Activity, Alarm, ApplicationId, List};
use kernel::{
    cpu::nr_cpu_ids,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kernel_ext::{memcg, tally::Tally};

const NO_ALARM: u32 = u32::MAX;

pub(crate) const fn tick_ns() -> u64 {
    1_000_000_000 / kernel::bindings::CONFIG_HZ as u64
}

pub(crate) struct Account {
    pub(crate) id: ApplicationId,
    /// Whether a child process starts as a member. Under `scope=all` it does not.
    pub(super) keeps_children: bool,
    /// Raised by the fork hook, under the lock of a member; lowered only by the world.
    threads: Atomic<u32>,
    pub(super) runnable: Tally,
    sampled_tick: Atomic<u64>,
    /// An activity vector in ticks for each seat, because each plugin has its own window.
    ticks: [KVec<Atomic<u32>>; Seat::ALL.len()],
    /// The highest count ever sampled, which bounds the walks over `ticks`.
    peak: Atomic<u32>,
    alarm_threads: Atomic<u32>,
    alarm_ticks: Atomic<u32>,
    pub(crate) ticket: Ticket,
}

fn empty_vector() -> Result<KVec<Atomic<u32>>> {
    let mut vector = KVec::with_capacity(nr_cpu_ids() as usize + 1, memcg::flags())?;
    for _ in 0..=nr_cpu_ids() {
        vector.push(Atomic::new(0), memcg::flags())?;
    }
    Ok(vector)
}

impl Account {
    pub(crate) fn new(id: ApplicationId, keeps_children: bool) -> Result<Arc<Self>> {
        let account = Self {
            id,
            keeps_children,
            threads: Atomic::new(0),
            runnable: Tally::new(memcg::flags())?,
            sampled_tick: Atomic::new(0),
            ticks: [empty_vector()?, empty_vector()?],
            peak: Atomic::new(0),
            alarm_threads: Atomic::new(NO_ALARM),
            alarm_ticks: Atomic::new(0),
            ticket: Ticket::new()?,
        };
        Ok(Arc::new(account, memcg::flags())?)
    }

    pub(crate) fn threads(&self) -> u32 {
        self.threads.load(Relaxed)
    }

    pub(crate) fn runnable(&self) -> u32 {
        self.runnable.count()
    }

    /// Counts a new member, and says whether it is the first.
    pub(super) fn join(&self) -> bool {
        self.threads.fetch_add(1, Relaxed) == 0
    }

    /// Says whether the member was the last.
    pub(super) fn leave(&self) -> bool {
        self.threads.fetch_sub(1, Relaxed) == 1
    }

    /// Charges the tick at `now_ns` to the current runnable count, once however many CPUs call.
    /// Returns whether the alarm went off.
    ///
    /// Sampling on the tick keeps the clock and a shared lock out of every context switch.
    pub(super) fn sample(&self, now_ns: u64, seats: impl Iterator<Item = Seat>) -> bool {
        let tick = now_ns / tick_ns();
        let last = self.sampled_tick.load(Relaxed);
        if tick <= last || self.sampled_tick.cmpxchg(last, tick, Relaxed).is_err() {
            return false;
        }
        let runnable = self.runnable().min(nr_cpu_ids());
        if runnable > self.peak.load(Relaxed) {
            self.peak.store(runnable, Relaxed);
        }
        for seat in seats {
            if let Some(ticks) = self.ticks[seat as usize].get(runnable as usize) {
                ticks.add(1, Relaxed);
            }
        }

        let allowed = self.alarm_threads.load(Relaxed);
        if runnable <= allowed {
            return false;
        }
        let above = self.vector(Seat::Placement).skip(allowed as usize + 1);
        let ticks = above.fold(0, |sum: u32, ticks| sum.saturating_add(ticks.load(Relaxed)));
        ticks >= self.alarm_ticks.load(Relaxed)
            && self.alarm_threads.xchg(NO_ALARM, Relaxed) != NO_ALARM
    }

    pub(crate) fn set_alarm(&self, alarm: Option<Alarm>) {
        let ticks = alarm.map_or(0, |alarm| alarm.usage_ns.div_ceil(tick_ns()));
        let threads = alarm.map_or(NO_ALARM, |alarm| alarm.threads);
        self.alarm_ticks
            .store(ticks.try_into().unwrap_or(u32::MAX), Relaxed);
        self.alarm_threads.store(threads, Relaxed);
    }

    /// The activity vector of `seat`. If `window_ends`, the next one starts from zero.
    pub(crate) fn activity(&self, seat: Seat, window_ends: bool) -> Result<Activity> {
        let times = self.vector(seat).map(|ticks| match window_ends {
            true => u64::from(ticks.xchg(0, Relaxed)) * tick_ns(),
            false => u64::from(ticks.load(Relaxed)) * tick_ns(),
        });
        Ok(Activity(List::collect(times)?))
    }

    fn vector(&self, seat: Seat) -> impl Iterator<Item = &Atomic<u32>> {
        let used = self.peak.load(Relaxed) as usize + 1;
        self.ticks[seat as usize].iter().take(used)
    }
}
