// SPDX-License-Identifier: GPL-2.0

//! The state that all parts share.
//!
//! Lock order, outermost first, after a user's turn (see `users/caller.rs`):
//!
//! 1. `Framework::control`. Plugin threads never take it, because its holder joins them.
//! 2. The CPU hotplug lock, which switching a hook takes, or `Watchdog::vigils`.
//! 3. `Framework::world`. Never held while user memory is touched, nor taken in `mmap`. perf's
//!    mutexes are taken under it.
//! 4. `Page::changes`, `Users::table` and `Framework::last_error`.
//! 5. The scheduler's `pi_lock` and run-queue locks.
//! 6. `Thread::state`, one at a time.
//! 7. A CPU's meter or its port, and under the port a monitor.
//! 8. A CPU's queues.
//!
//! None of them is taken under `Recorder::queue`, or under a recording's cursor. The
//! snapshots of `rules` have a lock that is held with no other.

use crate::{
    control::Control,
    recording::Recorder,
    refusal::{Outcome, Refusal},
    tracker::{now_ns, Tracker},
    users::Users,
    watchdog::Watchdog,
    world::World,
};
use kernel::{
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{atomic::AtomicFlag, Arc, Mutex},
    time::{delay::fsleep, Delta},
};
use kernel_ext::{hotplug, power};

/// How long unloading waits for tasks before it names them in the log.
const UNLOAD_NOTICE_NS: u64 = 10_000_000_000;
const MAX_NAMED_TASKS: usize = 8;

#[pin_data]
pub(crate) struct Framework {
    #[pin]
    pub(crate) control: Mutex<Control>,
    #[pin]
    pub(crate) world: Mutex<World>,
    #[pin]
    pub(crate) last_error: Mutex<Option<Refusal>>,
    #[pin]
    pub(crate) users: Users,
    pub(crate) self_attach: AtomicFlag,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) watchdog: Arc<Watchdog>,
    pub(crate) tracker: Arc<Tracker>,
}

impl Framework {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let tracker = Tracker::new()?;
        let world = World::new(tracker.clone())?;
        let watchdog = Watchdog::new(tracker.clone())?;
        let recorder = Recorder::new(tracker.clone())?;
        let framework = pin_init!(Self {
            control <- new_mutex!(Control::new(tracker.clone())),
            world <- new_mutex!(world),
            last_error <- new_mutex!(None),
            users <- Users::new(),
            self_attach: AtomicFlag::new(false),
            recorder,
            watchdog,
            tracker,
        });
        Arc::pin_init(framework, GFP_KERNEL)
    }

    /// Makes a change that may bring threads under management, with the hooks to follow them.
    pub(crate) fn manage(&self, change: impl FnOnce(&mut World) -> Outcome) -> Outcome {
        let mut control = self.control.lock();
        let outcome = control
            .follow_tasks(self)
            .and_then(|()| change(&mut self.world.lock()));
        self.tracker.wake_housekeeper();
        outcome
    }

    /// Gives every task its affinity back, for the unloading of the module.
    pub(crate) fn release_everything(&self) {
        self.world.lock().forget_rules();
        // A fork that began under an imposed mask has to be seen to its end, however long it takes:
        // nothing could give its child the right mask afterwards.
        let mut notice_ns = Some(now_ns() + UNLOAD_NOTICE_NS);
        while !self.world.lock().release_threads() {
            if notice_ns.take_if(|at_ns| now_ns() > *at_ns).is_some() {
                for thread in self.tracker.threads.iter().take(MAX_NAMED_TASKS) {
                    let pid = thread.task().pid();
                    pr_info!("unloading waits for task {pid} to end its fork or be restored\n");
                }
            }
            fsleep(Delta::from_millis(10));
        }
    }
}

impl hotplug::Handler for Framework {
    fn online(&self, cpu: CpuId) {
        self.world.lock().set_online(cpu, true);
    }

    fn offline(&self, cpu: CpuId) {
        self.world.lock().set_online(cpu, false);
    }
}

impl power::Handler for Framework {
    fn going_down(&self) {
        self.world.lock().retire_director();
    }

    fn set_asleep(&self, asleep: bool) {
        self.world.lock().set_asleep(asleep);
    }
}
