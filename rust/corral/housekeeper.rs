// SPDX-License-Identifier: GPL-2.0

//! The thread that does what hooks ask for but may not do themselves.

use crate::{
    framework::Framework,
    runner::{jiffies, rest, NICE},
    tracker::{now_ns, tick_ns, CHORES, STOP, WORK},
};
use kernel::{prelude::*, sync::Arc, time::Jiffies};
use kernel_ext::{
    doorbell::Doorbell,
    kthread::{Body, KThread},
    task::TaskExt,
};

const RETRY_NS: u64 = 250_000_000;

pub(crate) struct Housekeeper(KThread<Framework>);

impl Housekeeper {
    pub(crate) fn spawn(framework: Arc<Framework>) -> Result<Self> {
        let thread = KThread::spawn(c"corral", NICE, framework)?;
        thread.body().control.lock().test_subject = Some(thread.task().into());
        Ok(Self(thread))
    }
}

impl Drop for Housekeeper {
    fn drop(&mut self) {
        self.0.body().tracker.housekeeper.ring(STOP);
    }
}

/// Sleeps until the next round is due. Returns false if it was told to stop.
///
/// In a storm of forks and exits, one round serves those of a whole tick.
fn await_work(doorbell: &Doorbell, timeout: Jiffies, last_round_ns: u64) -> bool {
    let mut reasons = doorbell.wait(WORK | CHORES | STOP, timeout);
    if reasons == CHORES && now_ns().saturating_sub(last_round_ns) < tick_ns() {
        reasons = doorbell.wait(WORK | STOP, 1);
        // Taken before the round, so that no chore goes unnoticed.
        doorbell.wait(CHORES, 0);
    }
    reasons & STOP == 0
}

impl Body for Framework {
    fn run(&self) {
        let doorbell = &self.tracker.housekeeper;
        let mut timeout = Jiffies::MAX;
        let mut retry_at_ns = None;
        let mut last_round_ns = 0;
        while await_work(doorbell, timeout, last_round_ns) {
            last_round_ns = now_ns();
            let run_time_ns = current!().run_time_ns();
            let (scanned, unfinished, soon) = {
                let mut world = self.world.lock();
                if retry_at_ns.take_if(|at_ns| now_ns() >= *at_ns).is_some() {
                    world.retry();
                }
                let scanned = world.catch_up();
                (
                    scanned,
                    world.is_unfinished(),
                    core::mem::take(&mut world.review_soon),
                )
            };
            if unfinished {
                retry_at_ns.get_or_insert(now_ns() + RETRY_NS);
            }

            // A switch can hold this lock for long, and reviews must not wait for it.
            let updated = self.control.try_lock().map(|mut control| {
                control.reap();
                control.update_hooks(self).is_ok()
            });
            timeout = match updated {
                _ if soon => 1,
                None => 1,
                Some(true) if !unfinished => Jiffies::MAX,
                Some(_) => jiffies(RETRY_NS),
            };
            if scanned && !rest(doorbell, run_time_ns) {
                return;
            }
        }
    }
}
