// SPDX-License-Identifier: GPL-2.0

//! Work that any layer can ask for, in any context, and that one of two kernel threads does.
//!
//! The threads themselves are in `framework`, since the work crosses layers.

use crate::{
    counters::{Counter, Counters},
    time::{now_ns, tick_ns, NEVER},
};
use kernel::{
    new_condvar, new_spinlock,
    prelude::*,
    sync::{CondVar, SpinLock},
};
use kernel_ext::{doorbell::Doorbell, task::TaskExt};

/// The priority of Corral's threads. It is high enough to get a CPU at once among busy programs,
/// yet no threat to real-time tasks.
pub(crate) const NICE: i8 = -20;

/// Asks for a round. The housekeeper reviews the queued threads and pending tasks in each, and the
/// setup thread updates the hooks.
pub(crate) const NOW: u32 = 1 << 0;
/// The same, but a tick after the last round at the earliest, so that one serves a storm of forks.
pub(crate) const SOON: u32 = 1 << 1;
/// Something has failed. In a while, the thread is to do everything again.
pub(crate) const RETRY: u32 = 1 << 2;
/// For the housekeeper: check every task on the machine against the rules.
pub(crate) const SCAN: u32 = 1 << 3;
/// For the housekeeper: review every tracked thread.
pub(crate) const REVIEW_ALL: u32 = 1 << 4;
/// For the housekeeper: find the usable CPUs again.
pub(crate) const TOPOLOGY: u32 = 1 << 5;
/// For the setup thread: open and close perf's counters, and update `groups/`.
pub(crate) const COUNTERS: u32 = 1 << 6;
/// For the setup thread: ask perf whether it has any.
pub(crate) const PROBE_COUNTERS: u32 = 1 << 7;
const FLUSH: u32 = 1 << 30;
const STOP: u32 = 1 << 31;

const RETRY_NS: u64 = 250_000_000;

#[pin_data]
pub(crate) struct Deferred {
    /// `corral`, which follows tasks.
    #[pin]
    pub(crate) housekeeper: WorkThread,
    /// `corral_setup`, which makes the slow calls into perf and ftrace.
    #[pin]
    pub(crate) setup: WorkThread,
    pub(crate) counters: Counters,
}

impl Deferred {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            housekeeper <- WorkThread::new(),
            setup <- WorkThread::new(),
            counters: Counters::new(),
        })
    }

    /// Counts a failed allocation, and has the housekeeper make up for it.
    pub(crate) fn out_of_memory(&self) {
        self.counters.bump(Counter::FailedAllocations);
        self.housekeeper.request(RETRY);
    }

    /// The same for the setup thread.
    pub(crate) fn setup_out_of_memory(&self) {
        self.counters.bump(Counter::FailedAllocations);
        self.setup.request(RETRY);
    }
}

/// The requests to one thread, which serves all that have gathered in one round.
#[pin_data]
pub(crate) struct WorkThread {
    #[pin]
    doorbell: Doorbell,
    #[pin]
    rounds: SpinLock<Rounds>,
    #[pin]
    round_finished: CondVar,
}

#[derive(Default)]
struct Rounds {
    started: u64,
    finished: u64,
}

impl WorkThread {
    fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            doorbell <- Doorbell::new(),
            rounds <- new_spinlock!(Rounds::default()),
            round_finished <- new_condvar!(),
        })
    }

    pub(crate) fn request(&self, work: u32) {
        self.doorbell.ring(work);
    }

    /// Waits until all that has been requested so far, but for a [`RETRY`], is done.
    pub(crate) fn flush(&self) {
        let mut rounds = self.rounds.lock();
        let wanted = rounds.started + 1;
        self.doorbell.ring(FLUSH);
        while rounds.finished < wanted {
            self.round_finished.wait(&mut rounds);
        }
    }

    /// Makes [`WorkThread::run`] return. Nobody may flush afterwards.
    pub(crate) fn stop(&self) {
        self.doorbell.ring(STOP);
    }

    /// The thread's loop. `round` gets the requests, with [`RETRY`] only once that is due.
    pub(crate) fn run(&self, round: &dyn Fn(u32)) {
        let wait = |work, until_ns| self.doorbell.wait(work, until_ns, tick_ns());
        let (mut retry_ns, mut last_round_ns, mut rest_until_ns) = (NEVER, 0, 0);
        loop {
            let mut work = wait(FLUSH | STOP, rest_until_ns);
            if work == 0 {
                work = wait(u32::MAX, retry_ns);
            }
            if work == SOON {
                work |= wait(!SOON, last_round_ns + tick_ns());
            }
            {
                // Under the lock, so that the round takes all that an earlier flush waits for, and
                // leaves a later one its wake-up.
                let mut rounds = self.rounds.lock();
                rounds.started += 1;
                work |= self.doorbell.take(u32::MAX);
            }
            if work & STOP != 0 {
                return;
            }

            last_round_ns = now_ns();
            let due_retry = if last_round_ns >= retry_ns { RETRY } else { 0 };
            if due_retry != 0 {
                retry_ns = NEVER;
            }
            if work & RETRY != 0 {
                retry_ns = retry_ns.min(last_round_ns + RETRY_NS);
            }
            let run_time_ns = current!().run_time_ns();
            round((work & !RETRY) | due_retry);
            self.rounds.lock().finished += 1;
            self.round_finished.notify_all();

            // A storm of long rounds must not take a whole CPU.
            let worked_ns = current!().run_time_ns().saturating_sub(run_time_ns);
            let was_long = worked_ns > tick_ns();
            rest_until_ns = if was_long { now_ns() + worked_ns } else { 0 };
        }
    }
}
