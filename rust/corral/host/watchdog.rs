// SPDX-License-Identifier: GPL-2.0

//! Starts and watches every thread that runs a plugin's code.
//!
//! The watchdog never takes `Host::control` and never switches a hook, since a stalled plugin can
//! hold up both. Nothing can stop a thread that it has abandoned, so that is kept, with its module
//! pinned, until it ends by itself.

mod thread;
mod watched;

pub(super) use thread::{Call, Cause, Job, PluginThread};

use super::Plugin;
use crate::{
    deferred::{NICE, NOW},
    error::{error_msg, MsgResult},
    tasks::Tasks,
    time::{now_ns, tick_ns, NEVER},
};
use kernel::{
    new_mutex,
    prelude::*,
    str::CString,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta},
};
use kernel_ext::{
    doorbell::Doorbell,
    kthread::{Body, KThread},
    sysrq,
};
use watched::WatchedThread;

const CHECK_PERIOD_NS: u64 = 250_000_000;
/// Removing hooks can take seconds, which an operator who is only reloading should not wait for.
const QUIESCENT_NS: u64 = 2_000_000_000;
const DEFAULT_TIMEOUT_MS: u64 = 5000;
/// The time slice of a plugin's thread. It is below Linux's default on any machine, so that a
/// decision does not wait for the end of a busy thread's slice.
const SLICE_NS: u32 = 650_000;

/// Reasons to wake the watchdog.
const CHANGED: u32 = 1;
const SYSRQ: u32 = 2;
const STOP: u32 = 4;

#[pin_data]
pub(crate) struct Watchdog {
    tasks: Arc<Tasks>,
    #[pin]
    threads: Mutex<KVec<WatchedThread>>,
    #[pin]
    doorbell: Doorbell,
    last_release_ns: Atomic<u64>,
    /// How long one call into a plugin may take.
    pub(crate) timeout_ms: Atomic<u64>,
}

impl Watchdog {
    pub(super) fn new(tasks: Arc<Tasks>) -> Result<Arc<Self>> {
        let watchdog = pin_init!(Self {
            tasks,
            threads <- new_mutex!(KVec::new()),
            doorbell <- Doorbell::new(),
            last_release_ns: Atomic::new(0),
            timeout_ms: Atomic::new(DEFAULT_TIMEOUT_MS),
        });
        Arc::pin_init(watchdog, GFP_KERNEL)
    }

    /// Runs `job` in a new thread. Follow this with [`Watchdog::release`].
    ///
    /// The caller holds `Host::control`, so that no hook is being removed meanwhile.
    pub(super) fn spawn(
        &self,
        plugin: &Arc<Plugin>,
        job: Arc<dyn Job>,
    ) -> MsgResult<Arc<PluginThread>> {
        let name = CString::try_from_fmt(format_args!("corral/{}", plugin.name))?;
        let thread = PluginThread::new(plugin.clone(), job)?;
        let mut threads = self.threads.lock();
        let stalled = |watched: &WatchedThread| watched.is_abandoned() && watched.is_for(plugin);
        if threads.iter().any(stalled) {
            let name = plugin.name;
            return Err(error_msg!(EBUSY, "{name} still has a thread that stalled"));
        }
        threads.reserve(1, GFP_KERNEL)?;
        let spawned = KThread::spawn(&name, NICE, thread.clone())?;
        spawned.set_slice(SLICE_NS);
        let watched = WatchedThread::new(spawned);
        // There is room, so this cannot fail.
        threads.push(watched, GFP_KERNEL)?;
        self.doorbell.ring(CHANGED);
        Ok(thread)
    }

    /// Waits until the job of `thread` is done, or its thread has been given up on.
    pub(super) fn release(&self, thread: &PluginThread) {
        thread.wait_until_settled();
        let mut threads = self.threads.lock();
        let is_done = |watched: &WatchedThread| watched.watches(thread) && !watched.is_abandoned();
        let index = threads.iter().position(is_done);
        let finished = index.map(|index| threads.remove(index));
        self.last_release_ns.store(now_ns(), Relaxed);
        drop(threads);
        self.doorbell.ring(CHANGED);
        drop(finished);
    }

    /// Whether no plugin's code has run for a while, or can until the next [`Watchdog::spawn`].
    /// The setup thread is woken when this becomes true.
    pub(super) fn is_quiescent(&self) -> bool {
        let threads = self.threads.lock();
        threads.is_empty() && now_ns() >= self.last_release_ns.load(Relaxed) + QUIESCENT_NS
    }

    /// Holds up the unloading of a module too far gone to be pinned for its abandoned thread.
    pub(crate) fn wait_for_abandoned(&self, plugin: &Arc<Plugin>) {
        let is_for_plugin = |watched: &WatchedThread| watched.is_for(plugin);
        let has_abandoned = || self.threads.lock().iter().any(is_for_plugin);
        if has_abandoned() {
            pr_warn!("unloading {} waits for its stalled thread\n", plugin.name);
        }
        while has_abandoned() {
            fsleep(Delta::from_nanos(CHECK_PERIOD_NS as i64));
        }
    }

    fn check(&self, is_sysrq: bool) {
        let timeout_ms = self.timeout_ms.load(Relaxed);
        let mut threads = self.threads.lock();
        let before = threads.len();
        threads.retain(|watched| {
            if is_sysrq {
                watched.shared().eject(Cause::SysRq);
            }
            watched.inspect(timeout_ms, &self.tasks)
        });
        if threads.len() < before {
            self.tasks.deferred.setup.request(NOW);
        }
    }
}

impl Body for Watchdog {
    fn run(&self) {
        let mut next_check_ns = NEVER;
        loop {
            let wanted = CHANGED | SYSRQ | STOP;
            let reasons = self.doorbell.wait(wanted, next_check_ns, tick_ns());
            if reasons & STOP != 0 {
                return;
            }
            self.check(reasons & SYSRQ != 0);
            next_check_ns = now_ns() + CHECK_PERIOD_NS;
            if self.is_quiescent() {
                self.tasks.deferred.setup.request(NOW);
                next_check_ns = NEVER;
            }
        }
    }
}

impl sysrq::Handler for Watchdog {
    // Neither `x` nor `X` means anything else on x86, so a slip of the shift key does no harm.
    const KEY: u8 = b'x';
    const HELP: &'static CStr = c"corral-off(x)";
    const ACTION: &'static CStr = c"Stop all Corral plugins";

    fn pressed(&self) {
        self.doorbell.ring(SYSRQ);
    }
}

/// The watchdog's thread and its key.
pub(crate) struct WatchdogThread {
    _key: Option<sysrq::Registration<Watchdog>>,
    thread: KThread<Watchdog>,
}

impl WatchdogThread {
    pub(crate) fn start(watchdog: &Arc<Watchdog>) -> Result<Self> {
        let _key = match sysrq::Registration::new(watchdog.clone()) {
            Err(error) if error == EBUSY => {
                pr_info!("SysRq-x is taken or not built in, and will not stop plugins\n");
                None
            }
            key => Some(key?),
        };
        let thread = KThread::spawn(c"corral_watchdog", NICE, watchdog.clone())?;
        Ok(Self { _key, thread })
    }
}

impl Drop for WatchdogThread {
    fn drop(&mut self) {
        self.thread.body().doorbell.ring(STOP);
    }
}
