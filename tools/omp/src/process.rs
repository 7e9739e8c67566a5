// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The state of a process that has run OpenMP code with the module loaded.

use crate::{
    device::DeviceHandle,
    efficiency::Estimator,
    parking::{Host, Semaphore},
    region_times::RegionTimes,
    registry::ThreadRegistry,
    seccomp,
    setting::{self, Aid},
    shrinking::Shrinker,
    wait_policy::WaitPolicy,
    watcher::Watcher,
};
use corral::{sys::preserve_errno, Page, Retry};
use std::{
    io, ptr,
    sync::atomic::{fence, AtomicBool, AtomicPtr, AtomicU32, Ordering::SeqCst},
};

/// Null, or a `Process` that is never freed.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
/// Null, or a forked child's inherited `Process`, kept reachable for LeakSanitizer.
static INHERITED: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static CONNECTING: Retry = Retry::new();
static FORK_HANDLER_SET: AtomicBool = AtomicBool::new(false);

/// With AID each thread has a slot. Without it only masters do, and the smallest page serves.
const AID_SLOTS: u32 = 2048;

pub(crate) struct Process {
    pub(crate) aid: Option<Aid>,
    /// `Some` if the user lets teams shrink.
    pub(crate) shrinker: Option<Shrinker>,
    pub(crate) region_times: RegionTimes,
    pub(crate) estimator: Estimator,
    pub(crate) semaphore: Semaphore<DeviceHandle>,
    pub(crate) registry: ThreadRegistry,
    pub(crate) wait_policy: WaitPolicy,
    pub(crate) watcher: Watcher,
    /// The threads in teams of more than one.
    threads: AtomicU32,
    /// The threads that the page says the process can use; 0 while it is rigid.
    claim: AtomicU32,
    /// A loop or a region that can adapt has begun since the watcher's last sample.
    adapted: AtomicBool,
    /// The watcher has found that threads of teams are bound to different CPUs.
    is_bound: AtomicBool,
    /// Keeps `INHERITED` reachable after a further fork.
    _ancestor: AtomicPtr<Process>,
}

impl Process {
    #[inline]
    pub(crate) fn device(&self) -> &DeviceHandle {
        &self.semaphore.host
    }

    /// The process, if it has mapped a page.
    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        // SAFETY: `CURRENT` is null or never freed.
        unsafe { CURRENT.load(SeqCst).as_ref() }
    }

    /// Maps the page at the first call that can. Without the module, no later call tries again.
    #[inline]
    pub(crate) fn get() -> Option<&'static Self> {
        if seccomp::has_own_filter() {
            return None;
        }
        Self::current().or_else(|| {
            CONNECTING.run(|| preserve_errno(Self::connect))?;
            Self::current()
        })
    }

    #[cold]
    fn connect() -> io::Result<()> {
        if !seccomp::allows_opening() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let slots = if setting::has_aid() { AID_SLOTS } else { 0 };
        let device = DeviceHandle::new(Page::open_guarded(slots)?)?;
        if !FORK_HANDLER_SET.swap(true, SeqCst) {
            // SAFETY: The handler is async-signal-safe, and a preload is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(forget_parent)) };
        }
        let new = Box::into_raw(Box::new(Self {
            aid: Aid::from_environment(),
            shrinker: setting::may_shrink().then(Shrinker::default),
            region_times: RegionTimes::new(),
            estimator: Estimator::new(setting::estimator()),
            semaphore: Semaphore::new(device),
            registry: ThreadRegistry::new(),
            wait_policy: WaitPolicy::default(),
            watcher: Watcher::default(),
            threads: AtomicU32::new(0),
            claim: AtomicU32::new(0),
            adapted: AtomicBool::new(false),
            is_bound: AtomicBool::new(false),
            _ancestor: INHERITED.load(SeqCst).into(),
        }));
        let published = CURRENT.compare_exchange(ptr::null_mut(), new, SeqCst, SeqCst);
        if published.is_err() {
            // SAFETY: Another thread was first, so nobody has seen this box.
            drop(unsafe { Box::from_raw(new) });
        }
        Ok(())
    }

    /// Leaves the copy of a serial experiment permanently without a page.
    pub(crate) fn detach_copy() {
        CONNECTING.give_up();
        CURRENT.store(ptr::null_mut(), SeqCst);
    }

    /// Makes the process rigid because of a seccomp filter. With `may_call` the filter is not yet
    /// installed, and there is time to end the watcher, which it might kill.
    pub(crate) fn become_rigid(may_call: bool) {
        if let Some(process) = Self::current() {
            process.lower_claim(0);
            if may_call && !process.device().is_inherited() {
                process.watcher.stop(process);
            }
        }
    }

    /// Ends the watcher, since the OpenMP library has ended all its threads.
    pub(crate) fn stop_watcher(&'static self) {
        if self.threads() == 0 && !self.device().is_inherited() && seccomp::allows_calls() {
            self.watcher.stop(self);
            self.lower_claim(0);
        }
    }

    /// Whether the page says that the process does not follow its target.
    #[inline]
    pub(crate) fn is_rigid(&self) -> bool {
        self.claim.load(SeqCst) == 0
    }

    pub(crate) fn is_bound(&self) -> bool {
        self.is_bound.load(SeqCst)
    }

    /// Makes the process rigid for as long as its threads are bound to different CPUs.
    pub(crate) fn review_affinity(&self) {
        let is_bound = self.registry.differ_in_affinity();
        self.is_bound.store(is_bound, SeqCst);
        if is_bound {
            self.lower_claim(0);
        }
    }

    /// The cores that the process has and can use; 0 while it has no team.
    pub(crate) fn allocation(&self) -> u32 {
        match self.claim.load(SeqCst) {
            0 => {
                let cores = self.device().mapped().cores();
                self.registry
                    .team_size()
                    .min(cores.map_or(u32::MAX, u32::from))
            }
            claim => claim.min(self.device().target()),
        }
    }

    pub(crate) fn threads(&self) -> u32 {
        self.threads.load(SeqCst)
    }

    /// Notes that a team has started.
    pub(crate) fn add_threads(&'static self, threads: u32) {
        self.threads.fetch_add(threads, SeqCst);
        // The watcher also finds out when threads are no longer bound.
        if !self.is_rigid() || self.is_bound() || self.estimator.is_on(self.device()) {
            self.watcher.ensure_running(self);
        }
    }

    /// Notes that a team has ended.
    pub(crate) fn remove_threads(&self, threads: u32) {
        self.threads.fetch_sub(threads, SeqCst);
    }

    /// Notes that a team is at a loop or a region that follows the target.
    pub(crate) fn raise_claim(&'static self, team_size: u32) {
        if self.is_bound() || seccomp::has_own_filter() {
            return;
        }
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

    /// Whether a loop or a region that can adapt has begun since the last call.
    pub(crate) fn take_adapted(&self) -> bool {
        self.shrinker.iter().for_each(Shrinker::reset_regrowths);
        self.adapted.swap(false, SeqCst)
    }

    #[cold]
    fn publish(&self) {
        self.write_hints();
        preserve_errno(|| self.device().notify());
    }

    /// Follows a change of the claim or of the registry. A rigid process states the size of its
    /// team.
    pub(crate) fn write_hints(&self) {
        let hints = || match self.claim.load(SeqCst) {
            0 => (self.registry.team_size(), false),
            claim => (claim, true),
        };
        // Writers can overtake each other, so each repeats until it has written the latest value.
        loop {
            let (threads, is_malleable) = hints();
            self.device().mapped().set_max_threads(threads);
            self.device().mapped().set_malleable(is_malleable);
            fence(SeqCst);
            if hints() == (threads, is_malleable) {
                break;
            }
        }
    }
}

/// Lets a forked child map a page of its own. Regions that it is in keep the old, inert one.
extern "C" fn forget_parent() {
    // SAFETY: `CURRENT` is null or never freed.
    if let Some(parent) = unsafe { CURRENT.swap(ptr::null_mut(), SeqCst).as_ref() } {
        INHERITED.store(ptr::from_ref(parent).cast_mut(), SeqCst);
        // SAFETY: The process, and so its device handle, is never dropped.
        preserve_errno(|| unsafe { parent.device().close_inherited() });
    }
}
