// SPDX-License-Identifier: GPL-2.0

//! Observes: what the hooks record about threads and applications.
//!
//! Hooks never sleep and take no global lock. They keep the accounts, and flag a thread for the
//! housekeeper when it needs more than that.

mod account;
mod affinity;
mod foundlings;
mod hooks;
mod mailboxes;
mod metering;
mod own_affinity;
mod pace;
mod runnable;
mod subscribers;
mod thread;
mod unmanaged;
mod windows;

pub(crate) use account::{tick_ns, Account};
pub(crate) use affinity::Limits;
pub(crate) use foundlings::Foundling;
pub(crate) use subscribers::{Backlog, Seat, Subscribers, COUNTING, OWNS_MEMORY, STOP};
pub(crate) use thread::{Marks, PidRule, RuleKind, ThreadEntry};

use crate::{
    counters::Counters,
    hardware::{meter::Meter, ports::Ports},
};
use corral_policy::{CoreType, CpuSet, EventKind, Subscriptions, ThreadId};
use foundlings::Foundlings;
use kernel::{
    cpu::CpuId,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        rcu, Arc, ArcBorrow,
    },
    task::Task,
    time::{ClockSource, Monotonic},
};
use kernel_ext::{
    doorbell::Doorbell, memcg, new_raw_spinlock, percpu::PerCpu, raw_spinlock::RawSpinLock,
    task_map::TaskMap,
};
use thread::{Thread, ThreadState};
use unmanaged::Unmanaged;

/// The reasons that wake the housekeeper. Chores follow a fork or an exit, and can wait a tick.
pub(crate) const WORK: u32 = 1;
pub(crate) const CHORES: u32 = 2;

pub(crate) fn now_ns() -> u64 {
    Monotonic::ktime_get() as u64
}

#[pin_data]
pub(crate) struct Tracker {
    /// The threads that are managed, carry a pid rule, or are yet to get their affinity back.
    pub(crate) threads: TaskMap<Thread>,
    #[pin]
    pub(crate) foundlings: Foundlings,
    #[pin]
    pub(crate) subscribers: Subscribers,
    #[pin]
    pub(crate) housekeeper: Doorbell,
    pub(crate) counters: Counters,
    /// Take a meter out of here before dropping it.
    pub(crate) meters: PerCpu<RawSpinLock<Option<KBox<Meter>>>>,
    pub(crate) ports: Ports,
    pub(crate) unmanaged: Unmanaged,
    /// The group of the thread for which each CPU was last given a class and a monitor.
    associated: PerCpu<Atomic<usize>>,
    /// A cgroup rule or `scope=all` may claim a task that no tracked thread has forked.
    pub(crate) claims_strangers: AtomicFlag,
    scan_wanted: AtomicFlag,
    is_big: PerCpu<AtomicFlag>,
    next_thread_id: Atomic<u64>,
    /// The address of the mask that Corral itself is setting, and whether the hook has seen it.
    own_mask: Atomic<usize>,
    own_mask_seen: AtomicFlag,
}

impl Tracker {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let tracker = try_pin_init!(Self {
            threads: TaskMap::new()?,
            foundlings <- Foundlings::new(),
            subscribers <- Subscribers::new(),
            housekeeper <- Doorbell::new(),
            counters: Counters::new(),
            meters: PerCpu::new(|_| new_raw_spinlock!(None, c"corral::Meter"))?,
            ports: Ports::new()?,
            unmanaged: Unmanaged::new()?,
            associated: PerCpu::new(|_| Atomic::new(0))?,
            claims_strangers: AtomicFlag::new(false),
            scan_wanted: AtomicFlag::new(false),
            is_big: PerCpu::new(|_| AtomicFlag::new(true))?,
            next_thread_id: Atomic::new(1),
            own_mask: Atomic::new(0),
            own_mask_seen: AtomicFlag::new(false),
        });
        Arc::pin_init(tracker, GFP_KERNEL)
    }

    pub(crate) fn wake_housekeeper(&self) {
        self.housekeeper.ring(WORK);
    }

    /// Asks the housekeeper to check every task on the machine against the rules.
    pub(crate) fn request_scan(&self) {
        self.scan_wanted.xchg(true, Full);
        self.wake_housekeeper();
    }

    pub(crate) fn take_scan_request(&self) -> bool {
        self.scan_wanted.xchg(false, Full)
    }

    fn request_review(&self, thread: ArcBorrow<'_, ThreadEntry>) {
        self.threads.flag(thread);
        self.wake_housekeeper();
    }

    fn request_chore(&self, thread: ArcBorrow<'_, ThreadEntry>) {
        self.threads.flag(thread);
        self.housekeeper.ring(CHORES);
    }

    /// The record of `task`, which is made at the cost of its cgroup if there is none.
    pub(crate) fn track(&self, task: &Task) -> Result<Arc<ThreadEntry>> {
        if let Some(thread) = self.threads.find(task) {
            return Ok(thread);
        }
        let id = ThreadId(self.next_thread_id.fetch_add(1, Relaxed));
        memcg::charge(task, |flags| {
            (self.threads).get_or_insert(task, Thread::new(id, task, flags)?, flags)
        })
    }

    /// Moves `thread` to `account`. Returns the account it left if that is empty now.
    pub(crate) fn transfer(
        &self,
        thread: &ThreadEntry,
        account: Option<Arc<Account>>,
    ) -> Option<Arc<Account>> {
        let mut state = thread.state.lock();
        let last_thread = state.account.as_ref().is_some_and(|left| left.leave());
        if state.account.is_some() && thread.runnable.is_raised() {
            self.subscribers.notify(Subscriptions::RUNNABLE);
        }
        self.emit(thread, &state, EventKind::Free { last_thread });
        // Kept until after the lock, and with it the tally.
        let left = state.account.take();
        let _enclave = state.enclave.take();
        thread.runnable.join(None);
        state.windows.restart();
        if let Some(account) = account {
            let new_application = account.join();
            runnable::ask_the_scheduler(thread);
            self.enter(thread, &mut state, account, new_application);
        }
        drop(state);
        left.filter(|_| last_thread)
    }

    /// Puts `thread` in `account`, which counts it as a member already.
    fn enter(
        &self,
        thread: &Thread,
        state: &mut ThreadState,
        account: Arc<Account>,
        new_application: bool,
    ) {
        thread.runnable.join(Some(&account.runnable));
        state.account = Some(account);
        self.subscribers.notify(Subscriptions::RUNNABLE);
        self.emit(thread, state, EventKind::Fork { new_application });
    }

    pub(crate) fn note_exit(&self, thread: &Thread) {
        let mut state = thread.state.lock();
        if !state.exited {
            if thread.runnable.seal((&rcu::read_lock()).into()) {
                self.tell_of_runnable(thread, Some(&state), false);
            }
            state.exited = true;
            self.emit(thread, &state, EventKind::Exit);
        }
    }

    fn emit(&self, thread: &Thread, state: &ThreadState, kind: EventKind) {
        if let Some(account) = &state.account {
            self.subscribers.queue(thread.event(account.id, kind));
        }
    }

    /// Sets the affinity of `task` without the hook taking that for the user's wish, and says
    /// whether the hook saw the call. The caller holds the world's lock.
    pub(crate) fn impose(&self, task: &Task, cpus: &CpuSet) -> Result<bool> {
        self.own_mask.store(cpus.0.as_ptr().addr(), Relaxed);
        let result = kernel_ext::affinity::set(task, &cpus.0);
        self.own_mask.store(0, Relaxed);
        let seen = self.own_mask_seen.xchg(false, Relaxed);
        result.map(|()| seen)
    }

    pub(crate) fn set_core_type(&self, cpu: CpuId, core_type: CoreType) {
        if let Some(is_big) = self.is_big.get(cpu) {
            is_big.store(core_type == CoreType::Big, Relaxed);
        }
    }

    pub(crate) fn core_type(&self, cpu: u32) -> Option<CoreType> {
        match self.is_big.get(CpuId::from_u32(cpu)?)?.load(Relaxed) {
            true => Some(CoreType::Big),
            false => Some(CoreType::Small),
        }
    }
}
