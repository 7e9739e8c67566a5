// SPDX-License-Identifier: GPL-2.0

//! Contains: every thread that runs a plugin's code is started and watched from here.
//!
//! The watchdog never takes `Framework::control` and never switches a hook, since a stalled
//! plugin can hold up both. A thread that it gives up on is a *stray*: nothing can stop it, so it
//! is kept, with its module pinned, until it ends by itself.

mod errand;
mod vigil;
mod ward;

pub(crate) use errand::check_text;
pub(crate) use ward::{Call, Cause, Job, Ward};

use crate::{
    plugin::Plugin,
    refusal::{refusal, Outcome},
    runner::{jiffies, NICE},
    tracker::{now_ns, Tracker, STOP},
};
use kernel::{
    new_mutex,
    prelude::*,
    str::CString,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta, Jiffies},
};
use kernel_ext::{
    doorbell::Doorbell,
    kthread::{Body, KThread},
    sysrq,
};
use vigil::Vigil;

const PATROL_NS: u64 = 250_000_000;
/// Removing hooks can take seconds, which an operator who is only reloading should not wait for.
const CALM_NS: u64 = 2_000_000_000;
const DEFAULT_PATIENCE_MS: u64 = 5000;

/// Reasons to wake the watchdog, beside `STOP`.
const CHANGED: u32 = 1;
const SYSRQ: u32 = 2;

#[pin_data]
pub(crate) struct Watchdog {
    tracker: Arc<Tracker>,
    #[pin]
    vigils: Mutex<KVec<Vigil>>,
    #[pin]
    doorbell: Doorbell,
    last_release_ns: Atomic<u64>,
    /// How long one call into a plugin may take.
    pub(crate) patience_ms: Atomic<u64>,
}

impl Watchdog {
    pub(crate) fn new(tracker: Arc<Tracker>) -> Result<Arc<Self>> {
        let watchdog = pin_init!(Self {
            tracker,
            vigils <- new_mutex!(KVec::new()),
            doorbell <- Doorbell::new(),
            last_release_ns: Atomic::new(0),
            patience_ms: Atomic::new(DEFAULT_PATIENCE_MS),
        });
        Arc::pin_init(watchdog, GFP_KERNEL)
    }

    /// Runs `job` in a new thread. Follow this with [`Watchdog::release`].
    ///
    /// The caller holds `Framework::control`, so that no hook is being removed meanwhile.
    pub(crate) fn spawn(&self, plugin: &Arc<Plugin>, job: Arc<dyn Job>) -> Outcome<Arc<Ward>> {
        let name = CString::try_from_fmt(format_args!("corral/{}", plugin.name))?;
        let ward = Ward::new(plugin.clone(), job)?;
        let mut vigils = self.vigils.lock();
        if (vigils.iter()).any(|it| it.is_stray() && it.is_for(plugin)) {
            let name = plugin.name;
            return Err(refusal!(EBUSY, "{name} still has a thread that stalled"));
        }
        vigils.reserve(1, GFP_KERNEL)?;
        let vigil = Vigil::new(KThread::spawn(&name, NICE, ward.clone())?);
        // There is room, so this cannot fail.
        vigils.push(vigil, GFP_KERNEL)?;
        self.doorbell.ring(CHANGED);
        Ok(ward)
    }

    /// Waits until the job of `ward` is done, or its thread has been given up on.
    pub(crate) fn release(&self, ward: &Ward) {
        ward.wait_until_settled();
        let mut vigils = self.vigils.lock();
        let index = (vigils.iter()).position(|it| it.watches(ward) && !it.is_stray());
        let finished = index.map(|index| vigils.remove(index));
        self.last_release_ns.store(now_ns(), Relaxed);
        drop(vigils);
        self.doorbell.ring(CHANGED);
        drop(finished);
    }

    /// Whether no plugin's code has run for a while, or can until the next [`Watchdog::spawn`].
    /// The housekeeper is woken when this becomes true.
    pub(crate) fn is_calm(&self) -> bool {
        let vigils = self.vigils.lock();
        vigils.is_empty() && now_ns() >= self.last_release_ns.load(Relaxed) + CALM_NS
    }

    /// Holds up the unloading of a module that was too far gone to be pinned for its stray.
    pub(crate) fn outwait_strays(&self, plugin: &Arc<Plugin>) {
        let has_strays = || self.vigils.lock().iter().any(|it| it.is_for(plugin));
        if has_strays() {
            pr_warn!("unloading {} waits for its stalled thread\n", plugin.name);
        }
        while has_strays() {
            fsleep(Delta::from_nanos(PATROL_NS as i64));
        }
    }

    fn patrol(&self, is_sysrq: bool) {
        let patience_ms = self.patience_ms.load(Relaxed);
        let mut vigils = self.vigils.lock();
        let before = vigils.len();
        vigils.retain(|vigil| {
            if is_sysrq {
                vigil.ward().dismiss(Cause::SysRq);
            }
            vigil.inspect(patience_ms, &self.tracker)
        });
        if vigils.len() < before {
            self.tracker.wake_housekeeper();
        }
    }
}

impl Body for Watchdog {
    fn run(&self) {
        let mut timeout = Jiffies::MAX;
        loop {
            let reasons = self.doorbell.wait(CHANGED | SYSRQ | STOP, timeout);
            if reasons & STOP != 0 {
                return;
            }
            self.patrol(reasons & SYSRQ != 0);
            timeout = jiffies(PATROL_NS);
            if self.is_calm() {
                self.tracker.wake_housekeeper();
                timeout = Jiffies::MAX;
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
pub(crate) struct Patrol {
    _key: Option<sysrq::Registration<Watchdog>>,
    thread: KThread<Watchdog>,
}

impl Patrol {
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

impl Drop for Patrol {
    fn drop(&mut self) {
        self.thread.body().doorbell.ring(STOP);
    }
}
