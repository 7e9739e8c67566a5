// SPDX-License-Identifier: GPL-2.0

//! Runs the migrations that may wait for a user's thread, each in a thread of its own.
//!
//! `set_cpus_allowed_ptr` returns only once its task has left `migrate_disable`, which takes as
//! long as the task is kept from running. Nobody who matters to other threads may wait for that.

use super::{movers::Movers, Enforcer};
use crate::{tasks::ThreadEntry, time::now_ns};
use kernel::{
    new_condvar, new_mutex,
    prelude::*,
    sync::{Arc, CondVar, CondVarTimeoutResult, Mutex},
    time::msecs_to_jiffies,
};
use kernel_ext::worker::OwnedQueue;

/// The rest of an update of one thread's affinity.
pub(super) struct Migration {
    enforcer: Arc<Enforcer>,
    pub(super) thread: Arc<ThreadEntry>,
    start_ns: u64,
}

impl Migration {
    pub(super) fn run(self) {
        self.enforcer.update(&self.thread, true);
        self.enforcer.migrations.finish(self.start_ns);
    }
}

#[pin_data]
pub(super) struct Migrations {
    movers: Movers,
    /// For the migrations that find no mover idle.
    workers: OwnedQueue,
    /// When each migration in flight began, oldest first.
    #[pin]
    in_flight: Mutex<KVVec<u64>>,
    #[pin]
    finished: CondVar,
}

impl Migrations {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            movers: Movers::start()?,
            workers: OwnedQueue::new(c"corral_migrate")?,
            in_flight <- new_mutex!(KVVec::new()),
            finished <- new_condvar!(),
        })
    }

    /// Has another thread finish the update of the affinity of `thread` that the caller has begun.
    pub(super) fn spawn(&self, enforcer: &Arc<Enforcer>, thread: &Arc<ThreadEntry>) -> Result {
        let start_ns = {
            let mut in_flight = self.in_flight.lock();
            let start_ns = now_ns();
            in_flight.push(start_ns, GFP_KERNEL)?;
            start_ns
        };
        let migration = Migration {
            enforcer: enforcer.clone(),
            thread: thread.clone(),
            start_ns,
        };
        let Some(migration) = self.movers.offer(migration) else {
            return Ok(());
        };
        let queue = self.workers.queue();
        let spawned = queue.try_spawn(GFP_KERNEL, move || migration.run());
        Ok(spawned.inspect_err(|_| self.finish(start_ns))?)
    }

    fn finish(&self, start_ns: u64) {
        let mut in_flight = self.in_flight.lock();
        if let Ok(index) = in_flight.binary_search(&start_ns) {
            let _ = in_flight.remove(index);
        }
        self.finished.notify_all();
    }

    /// Whether each migration that has begun has finished or is `timeout_ns` old.
    pub(super) fn are_over(&self, timeout_ns: u64) -> bool {
        let newest_ns = self.in_flight.lock().last().copied();
        newest_ns.is_none_or(|start_ns| start_ns + timeout_ns <= now_ns())
    }

    /// Waits until each migration that has begun has finished or is `timeout_ns` old. It gives up
    /// at a signal, and once `is_cancelled`, which is asked again after [`Self::wake_waiters`].
    pub(super) fn wait(&self, timeout_ns: u64, is_cancelled: &dyn Fn() -> bool) {
        let mut in_flight = self.in_flight.lock();
        let Some(&newest_ns) = in_flight.last() else {
            return;
        };
        while let Some(start_ns) = in_flight.iter().rfind(|&&start_ns| start_ns <= newest_ns) {
            let left_ns = (start_ns + timeout_ns).saturating_sub(now_ns());
            if left_ns == 0 || is_cancelled() {
                return;
            }
            let jiffies = msecs_to_jiffies(left_ns.div_ceil(1_000_000) as u32);
            let finished = &self.finished;
            let woken = finished.wait_interruptible_timeout(&mut in_flight, jiffies);
            if matches!(woken, CondVarTimeoutResult::Signal { .. }) {
                return;
            }
        }
    }

    pub(super) fn wake_waiters(&self) {
        let _in_flight = self.in_flight.lock();
        self.finished.notify_all();
    }

    /// Waits until the movers and workers have returned, however long that takes.
    pub(super) fn flush(&self) {
        self.movers.flush();
        self.workers.flush();
    }
}
