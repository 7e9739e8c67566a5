// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The teams of workers, and what they share. A pool has one team; a server has one for each job.

use crate::{
    account::{Account, Reading},
    cancel::Unwinding,
    core_tokens::{CoreTokens, TeamOps, WorkerId},
    deque::Deque,
    lock,
    monitor::request_short_slice,
    progress::LoopTracker,
    task::Task,
    worker::Worker,
    Settings,
};
use corral::Page;
use crossbeam_deque::Injector;
use crossbeam_utils::CachePadded;
use std::{
    io,
    sync::{
        atomic::{AtomicUsize, Ordering::*},
        Arc, Mutex, OnceLock, Weak,
    },
    thread::{self, JoinHandle},
    time::Instant,
};

/// Joins seldom nest deeper than this, so a deque seldom grows.
const DEQUE_SLOTS: usize = 64;

/// The part of a worker that others see.
pub(crate) struct WorkerShared {
    /// Each item is a [`Task`].
    pub(crate) deque: Deque,
    pub(crate) account: CachePadded<Mutex<Account>>,
}

/// The limits that a team's threads state in their slots of the page. 0 is no limit.
#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, serde::Serialize)]
pub(crate) struct MemoryLimits {
    pub(crate) ways: u32,
    pub(crate) mbps: u32,
    pub(crate) group: u32,
}

pub(crate) struct Team {
    workers: Box<[WorkerShared]>,
    spawned: AtomicUsize,
    /// Tasks from threads that are not of this team.
    pub(crate) injector: Injector<Task>,
    slots: Mutex<(MemoryLimits, Vec<u32>)>,
    pub(crate) loops: LoopTracker,
    pub(crate) unwinding: Unwinding,
}

impl Team {
    fn new(workers: usize) -> Self {
        let shared = |_| WorkerShared {
            deque: Deque::new(DEQUE_SLOTS),
            account: Mutex::new(Account::new()).into(),
        };
        Self {
            workers: (0..workers).map(shared).collect(),
            spawned: AtomicUsize::new(0),
            injector: Injector::new(),
            slots: Mutex::default(),
            loops: LoopTracker::default(),
            unwinding: Unwinding::default(),
        }
    }

    /// The workers that have a thread.
    pub(crate) fn workers(&self) -> &[WorkerShared] {
        &self.workers[..self.spawned.load(Acquire)]
    }
}

/// What a server hears from the workers, which hold no lock of the runtime's then.
pub(crate) trait Listener: Send + Sync {
    /// A tracked loop of `team` has its first forecast, or has ended.
    fn forecast_changed(&self, team: usize);
    /// A worker has given up its core.
    fn core_released(&self) {}
}

pub(crate) struct Runtime {
    pub(crate) settings: Settings,
    pub(crate) tokens: CoreTokens,
    pub(crate) teams: Box<[Team]>,
    /// `None` without the module.
    pub(crate) page: Option<Page>,
    pub(crate) listener: OnceLock<Weak<dyn Listener>>,
    has_slots: bool,
    threads: Mutex<Vec<JoinHandle<()>>>,
    this: Weak<Self>,
}

impl Runtime {
    /// No team has a core yet. The caller must [`Runtime::close`] it.
    pub(crate) fn new(settings: Settings, teams: usize, has_slots: bool) -> io::Result<Arc<Self>> {
        let runtime = Self::start(settings, teams, has_slots)?;
        if let Some(page) = &runtime.page {
            page.set_max_threads(runtime.settings.threads as u32);
            page.set_desire(1);
            page.heartbeat();
            page.set_malleable(true);
        }
        runtime.notify();
        Ok(runtime)
    }

    /// One team, whose cores come out of the thread target of another process.
    pub(crate) fn delegated(settings: Settings) -> io::Result<Arc<Self>> {
        let runtime = Self::start(settings, 1, true)?;
        if let Some(page) = &runtime.page {
            page.heartbeat();
            page.set_delegated(true);
        }
        Ok(runtime)
    }

    fn start(settings: Settings, teams: usize, has_slots: bool) -> io::Result<Arc<Self>> {
        let settings = settings.resolved()?;
        let slots = (usize::from(has_slots) * teams * settings.threads) as u32;
        let runtime = Arc::new_cyclic(|this| Self {
            tokens: CoreTokens::new(teams, settings.threads),
            teams: (0..teams).map(|_| Team::new(settings.threads)).collect(),
            page: Page::open(slots.min(Page::MAX_SLOTS)).ok(),
            listener: OnceLock::new(),
            has_slots,
            threads: Mutex::default(),
            this: this.clone(),
            settings,
        });
        if !(0..teams).all(|team| runtime.tokens.init_team(&*runtime, team)) {
            runtime.close();
            return Err(io::Error::other("cannot start a worker thread"));
        }
        Ok(runtime)
    }

    pub(crate) fn tell(&self, event: impl FnOnce(&dyn Listener)) {
        if let Some(listener) = self.listener.get().and_then(Weak::upgrade) {
            event(&*listener);
        }
    }

    /// The cores that the kernel allows.
    pub(crate) fn target(&self) -> usize {
        let target = self.page.as_ref().and_then(Page::thread_target);
        let cores = target.map_or(usize::MAX, |target| target.get() as usize);
        cores.min(self.settings.threads)
    }

    /// Makes the plugin read the page now. If that fails, it does so at its next period.
    pub(crate) fn notify(&self) {
        if let Some(page) = &self.page {
            let _ = page.device().notify();
        }
    }

    /// Queues a task from outside `team`.
    pub(crate) fn inject(&self, team: usize, task: Task) {
        self.teams[team].injector.push(task);
        self.tokens.notify_work(self, team);
    }

    pub(crate) fn read(&self, team: usize) -> Reading {
        let (workers, at) = (self.teams[team].workers(), Instant::now());
        let totals = |worker: &WorkerShared| lock(&worker.account).totals(at);
        Reading {
            at,
            totals: workers.iter().map(totals).sum(),
            deques: workers.len(),
            ready: self.queued(team) + self.tokens.suspended(team),
        }
    }

    /// Returns whether the limits have changed, in which case call [`Runtime::notify`].
    pub(crate) fn limit_memory(&self, team: usize, limits: MemoryLimits) -> bool {
        let (current, slots) = &mut *lock(&self.teams[team].slots);
        let is_new = std::mem::replace(current, limits) != limits;
        if is_new {
            slots.iter().for_each(|&slot| self.write_slot(slot, limits));
        }
        is_new
    }

    fn write_slot(&self, slot: u32, limits: MemoryLimits) {
        if let Some(slot) = self.page.as_ref().and_then(|page| page.slot(slot)) {
            slot.set_limit_group(limits.group);
            slot.set_cache_ways_limit(limits.ways);
            slot.set_bandwidth_limit_mbps(limits.mbps);
        }
    }

    fn claim_slot(&self, team: usize) {
        let (Some(page), true) = (&self.page, self.has_slots) else {
            return;
        };
        if let Ok(slot) = page.claim_slot() {
            let (limits, slots) = &mut *lock(&self.teams[team].slots);
            slots.push(slot.index());
            if *limits != MemoryLimits::default() {
                self.write_slot(slot.index(), *limits);
                self.notify();
            }
        }
    }

    /// Ends the workers. All tasks must be done.
    pub(crate) fn close(&self) {
        self.tokens.close();
        let threads = std::mem::take(&mut *lock(&self.threads));
        let own = thread::current().id();
        let is_other = |handle: &JoinHandle<()>| handle.thread().id() != own;
        for thread in threads.into_iter().filter(is_other) {
            // Every task catches its own panic.
            let _ = thread.join();
        }
    }
}

impl TeamOps for Runtime {
    fn queued(&self, team: usize) -> usize {
        let team = &self.teams[team];
        let lengths = team.workers().iter().map(|worker| worker.deque.len());
        team.injector.len() + lengths.sum::<usize>()
    }

    fn spawn_worker(&self, id: WorkerId) -> bool {
        let Some(runtime) = self.this.upgrade() else {
            return false;
        };
        let builder = thread::Builder::new().name(format!("steal-{}.{}", id.team, id.index));
        let builder = builder.stack_size(self.settings.stack_bytes);
        let started = builder.spawn(move || {
            let shared = &runtime.teams[id.team].workers[id.index];
            runtime.claim_slot(id.team);
            if runtime.has_slots {
                // A server's workers hand cores over all the time, and Linux may wake one on
                // another's CPU. It then waits for no more than that one's slice.
                request_short_slice();
            }
            if let Some(deque) = shared.deque.owner() {
                Worker::run(&runtime, id, shared, deque);
            }
        });
        started.is_ok_and(|thread| {
            lock(&self.threads).push(thread);
            self.teams[id.team].spawned.store(id.index + 1, Release);
            true
        })
    }
}
