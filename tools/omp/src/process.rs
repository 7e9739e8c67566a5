// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The state of a process that has run OpenMP code with the module loaded.

use crate::{
    efficiency::Estimator,
    ledger::Ledger,
    link::Link,
    parking::{Gate, Host},
    setting::{self, Aid},
    shrinking::Shrinker,
    watcher::Watcher,
};
use corral::{unnoticed, Device};
use std::{
    ptr,
    sync::atomic::{fence, AtomicBool, AtomicPtr, AtomicU32, Ordering::SeqCst},
};

/// Null, or a `Process` that is never freed.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static UNAVAILABLE: AtomicBool = AtomicBool::new(false);
static FORK_HANDLER_SET: AtomicBool = AtomicBool::new(false);

/// With AID each thread has a slot. Without it only masters do, and the smallest page serves.
const AID_SLOTS: u32 = 2048;

pub(crate) struct Process {
    pub(crate) aid: Option<Aid>,
    /// There is one if the user lets teams shrink.
    pub(crate) shrinker: Option<Shrinker>,
    pub(crate) ledger: Ledger,
    pub(crate) estimator: Estimator,
    pub(crate) gate: Gate<Link>,
    pub(crate) watcher: Watcher,
    /// The threads in teams of more than one.
    threads: AtomicU32,
    /// The threads that the page says the process can use; 0 while it is rigid.
    claim: AtomicU32,
    /// A loop that can adapt has begun since the watcher last looked.
    adapted: AtomicBool,
}

impl Process {
    /// Maps the page at the first call. Without the module, no later call tries again.
    #[inline]
    pub(crate) fn get() -> Option<&'static Self> {
        // SAFETY: `CURRENT` is null or never freed.
        match unsafe { CURRENT.load(SeqCst).as_ref() } {
            None if !UNAVAILABLE.load(SeqCst) => unnoticed(Self::connect),
            process => process,
        }
    }

    #[cold]
    fn connect() -> Option<&'static Self> {
        let map = |device| {
            let aid = Aid::from_environment();
            let slots = aid.as_ref().map_or(0, |_| AID_SLOTS);
            Link::new(device, slots).map(|link| (link, aid))
        };
        let Ok((link, aid)) = Device::open().and_then(map) else {
            UNAVAILABLE.store(true, SeqCst);
            return None;
        };
        if !FORK_HANDLER_SET.swap(true, SeqCst) {
            // SAFETY: The handler is async-signal-safe, and a preload is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(forget_parent)) };
        }
        let new = Box::into_raw(Box::new(Self {
            aid,
            shrinker: setting::may_shrink().then(Shrinker::default),
            ledger: Ledger::new(),
            estimator: Estimator::new(setting::estimator()),
            gate: Gate::new(link),
            watcher: Watcher::default(),
            threads: AtomicU32::new(0),
            claim: AtomicU32::new(0),
            adapted: AtomicBool::new(false),
        }));
        let published = CURRENT.compare_exchange(ptr::null_mut(), new, SeqCst, SeqCst);
        if published.is_err() {
            // SAFETY: Another thread was first, so nobody has seen this box.
            drop(unsafe { Box::from_raw(new) });
        }
        Self::get()
    }

    /// Leaves the copy of a serial experiment without a page, for good.
    pub(crate) fn disown() {
        UNAVAILABLE.store(true, SeqCst);
        CURRENT.store(ptr::null_mut(), SeqCst);
    }

    /// The threads that the process should run and can use; 0 while it is rigid.
    pub(crate) fn allocation(&self) -> u32 {
        self.claim.load(SeqCst).min(self.gate.host.target())
    }

    pub(crate) fn threads(&self) -> u32 {
        self.threads.load(SeqCst)
    }

    /// Notes that a team has started.
    pub(crate) fn add_threads(&'static self, threads: u32) {
        self.threads.fetch_add(threads, SeqCst);
        if self.claim.load(SeqCst) != 0 {
            self.watcher.ensure_running(self);
        }
    }

    /// Notes that a team has ended.
    pub(crate) fn remove_threads(&self, threads: u32) {
        self.threads.fetch_sub(threads, SeqCst);
    }

    /// Notes that a team is at a loop or a region that follows the target.
    pub(crate) fn raise_claim(&'static self, team_size: u32) {
        if !self.adapted.load(SeqCst) {
            self.adapted.store(true, SeqCst);
        }
        let threads = self.threads().max(team_size);
        if self.claim.load(SeqCst) < threads && self.claim.fetch_max(threads, SeqCst) < threads {
            self.publish();
        }
        self.watcher.ensure_running(self);
    }

    pub(crate) fn lower_claim(&self, threads: u32) {
        if self.claim.fetch_min(threads, SeqCst) > threads {
            self.publish();
        }
    }

    /// Whether a loop or a region that can adapt has run since the last call.
    pub(crate) fn take_adapted(&self) -> bool {
        let is_sized = self.shrinker.as_ref().is_some_and(Shrinker::look);
        self.adapted.swap(false, SeqCst) || self.gate.permits() != 0 || is_sized
    }

    #[cold]
    fn publish(&self) {
        // Writers can overtake each other, so each repeats until it has written the latest value.
        loop {
            let claim = self.claim.load(SeqCst);
            self.gate.host.set_hints(claim);
            fence(SeqCst);
            if self.claim.load(SeqCst) == claim {
                break;
            }
        }
        unnoticed(|| self.gate.host.notify());
    }
}

/// Lets a forked child map a page of its own. Regions that it is in keep the old, inert one.
extern "C" fn forget_parent() {
    // SAFETY: `CURRENT` is null or never freed.
    if let Some(parent) = unsafe { CURRENT.swap(ptr::null_mut(), SeqCst).as_ref() } {
        // SAFETY: The process, and so its link, is never dropped.
        unnoticed(|| unsafe { parent.gate.host.abandon() });
    }
}
