// SPDX-License-Identifier: GPL-2.0

//! The records of threads and applications, and the hooks that keep them.
//!
//! Hooks never sleep, and those of the scheduler take no global lock. They keep the accounts, and
//! queue a thread for the housekeeper or for the plugins' views when it needs more than that.

mod affinity;
mod application;
mod fork;
mod hooks;
mod load;
mod own_affinity;
mod pending;
mod priority;
mod queues;
mod rdt_group;
mod runnable;
mod sampling;
mod subscribers;
mod suspension;
mod thread;
mod throttle;
mod times;
mod unmanaged;
mod yielding;

pub(crate) use affinity::{Affinity, Limits, Step};
pub(crate) use application::{Application, FirstTouch, Key};
pub(crate) use pending::PendingTask;
pub(crate) use priority::Priority;
pub(crate) use rdt_group::RdtGroup;
pub(crate) use sampling::{scaled, Delta, SampleShape, Sampling};
pub(crate) use subscribers::{Backlog, COLLECT, COUNTING, OWNS_MEMORY, STOP};
pub(crate) use thread::{Aspect, PidRule, PidRules, RuleKind, ThreadEntry, ThreadState};
pub(crate) use yielding::{Precedence, YieldHooks};

use crate::{
    deferred::{Deferred, NOW, SOON},
    slot::PluginSlot,
};
use corral_policy::{CoreType, CpuSet, EventKind, Subscriptions, ThreadId};
use kernel::{
    cpu::CpuId,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        rcu, Arc, ArcBorrow,
    },
    task::Task,
};
use kernel_ext::{
    compat::EOPNOTSUPP, memcg, new_raw_spinlock, percpu::PerCpu, raw_spinlock::RawSpinLock,
    resume_work::Registry, task_map::TaskMap,
};
use load::DefaultAlarm;
use pending::PendingTasks;
use subscribers::Subscribers;
use thread::{Thread, ThreadMemory};
use unmanaged::Unmanaged;
use yielding::Yielding;

/// The queue of `threads` for the housekeeper. Those before it are for the views, one per slot.
const REVIEWS: usize = PluginSlot::ALL.len();
/// A view holds on to exited threads until it is updated, so it is asked to after this many.
const EXITS_PER_COLLECTION: u32 = 256;
const SPARE_RECORDS: usize = 16;

#[pin_data]
pub(crate) struct Tasks {
    /// The threads that are managed, carry a pid rule, or have yet to be restored.
    pub(crate) threads: TaskMap<Thread>,
    #[pin]
    pub(crate) subscribers: Subscribers,
    #[pin]
    pub(crate) pending: PendingTasks,
    #[pin]
    pub(crate) deferred: Deferred,
    pub(crate) unmanaged: Unmanaged,
    pub(crate) default_alarm: DefaultAlarm,
    /// A cgroup rule or `scope=all` may claim a task that no tracked thread has forked.
    pub(crate) has_global_rules: AtomicFlag,
    /// Some sleepers have yet to get what the plan says, so each is reviewed when it wakes.
    pub(crate) has_stale_sleepers: AtomicFlag,
    /// For the affinity hook, which may run with preemption off and so cannot allocate.
    #[pin]
    spare_records: RawSpinLock<KVec<ThreadMemory>>,
    is_big: PerCpu<AtomicFlag>,
    totals: Totals,
    /// The address of the mask with which the affinity hook is being tested, until it sees that.
    test_mask: Atomic<usize>,
    pub(crate) yielding: Yielding,
    /// After `threads`, since dropping it waits until their records have been dropped.
    works: Registry,
}

/// Forks and exits write these, so they share no cache line with what each switch reads.
#[repr(align(64))]
struct Totals {
    last_thread_id: Atomic<u64>,
    managed: Atomic<u32>,
    forgotten: Atomic<u32>,
}

impl Tasks {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let spare_records = KVec::with_capacity(SPARE_RECORDS, GFP_KERNEL)?;
        let tasks = try_pin_init!(Self {
            threads: TaskMap::new()?,
            subscribers <- Subscribers::new(),
            pending <- PendingTasks::new(),
            deferred <- Deferred::new(),
            unmanaged: Unmanaged::new()?,
            default_alarm: DefaultAlarm::new(),
            has_global_rules: AtomicFlag::new(false),
            has_stale_sleepers: AtomicFlag::new(false),
            spare_records <- new_raw_spinlock!(spare_records, c"corral::Tasks::spare_records"),
            is_big: PerCpu::new(|_| AtomicFlag::new(true))?,
            totals: Totals {
                last_thread_id: Atomic::new(0),
                managed: Atomic::new(0),
                forgotten: Atomic::new(0),
            },
            test_mask: Atomic::new(0),
            yielding: Yielding::new()?,
            works: Registry::new()?,
        });
        Arc::pin_init(tasks, GFP_KERNEL)
    }

    pub(crate) fn managed_threads(&self) -> u32 {
        self.totals.managed.load(Relaxed)
    }

    fn request_review(&self, thread: ArcBorrow<'_, ThreadEntry>) {
        self.threads.enqueue(REVIEWS, thread);
        self.deferred.housekeeper.request(NOW);
    }

    /// Has the housekeeper review `thread` within about a tick.
    pub(crate) fn request_review_soon(&self, thread: ArcBorrow<'_, ThreadEntry>) {
        self.threads.enqueue(REVIEWS, thread);
        self.deferred.housekeeper.request(SOON);
    }

    pub(crate) fn drain_reviews(&self, review: impl FnMut(Arc<ThreadEntry>)) {
        self.threads.drain(REVIEWS, review);
    }

    /// Has the view of each active plugin look at `thread` again. This works in any context.
    pub(crate) fn note_change(&self, thread: ArcBorrow<'_, ThreadEntry>) {
        for slot in self.subscribers.active_slots() {
            self.threads.enqueue(slot as usize, thread);
        }
    }

    pub(crate) fn drain_changes(&self, slot: PluginSlot, visit: impl FnMut(Arc<ThreadEntry>)) {
        self.threads.drain(slot as usize, visit);
    }

    /// The record of `task`, which is made at the cost of its cgroup if there is none.
    pub(crate) fn track(&self, task: &Task) -> Result<Arc<ThreadEntry>> {
        match self.threads.find(task) {
            Some(thread) => Ok(thread),
            None => Ok(self.insert(task, memcg::charge(task, ThreadMemory::new)?)),
        }
    }

    fn insert(&self, task: &Task, memory: ThreadMemory) -> Arc<ThreadEntry> {
        let id = ThreadId(self.totals.last_thread_id.fetch_add(1, Relaxed) + 1);
        let thread = Thread::new(id, task, memory.affinity);
        self.threads.get_or_insert(task, thread, memory.entry)
    }

    /// Replaces the spare records that have been used, as far as memory allows.
    pub(crate) fn refill_spare_records(&self) {
        while self.spare_records.lock().len() < SPARE_RECORDS {
            let Ok(memory) = ThreadMemory::new(GFP_KERNEL) else {
                return self.deferred.out_of_memory();
            };
            // One that is left over is freed after the lock.
            let _surplus = self.spare_records.lock().push_within_capacity(memory);
        }
    }

    /// Takes `thread` out of the map.
    pub(crate) fn forget(&self, thread: &ThreadEntry) {
        self.threads.remove(thread);
        if self.totals.forgotten.fetch_add(1, Relaxed) % EXITS_PER_COLLECTION == 0 {
            let slots = self.subscribers.active_slots();
            slots.for_each(|slot| self.subscribers.doorbell(slot).ring(COLLECT));
        }
    }

    /// Moves `thread` to `application`. Returns the one that it has left, if that is empty now.
    pub(crate) fn transfer(
        &self,
        thread: &Arc<ThreadEntry>,
        application: Option<Arc<Application>>,
    ) -> Option<Arc<Application>> {
        let mut state = thread.state.lock();
        let last_thread = state.application.as_ref().is_some_and(|left| left.leave());
        if state.application.is_some() && thread.runnable.is_set() {
            self.subscribers.notify(Subscriptions::RUNNABLE);
        }
        self.emit(thread, &mut state, EventKind::Free { last_thread });
        state.account_times(thread);
        // Both are kept until after the lock, and with the first the count of runnable threads.
        let left = state.application.take();
        let _subgroup = thread.set_rdt_subgroup(&mut state, None);
        thread.runnable.join(None);
        state.discard_open_samples();
        if left.is_some() {
            self.totals.managed.fetch_sub(1, Relaxed);
        }
        if let Some(application) = application {
            let new_application = application.join();
            runnable::ask_the_scheduler(thread);
            self.enter(thread, &mut state, application, new_application);
        }
        drop(state);
        self.note_change(thread.as_arc_borrow());
        left.filter(|_| last_thread)
    }

    /// Puts `thread` in `application`, which counts it as a member already.
    fn enter(
        &self,
        thread: &Thread,
        state: &mut ThreadState,
        application: Arc<Application>,
        new_application: bool,
    ) {
        application.load.count(&thread.runnable);
        state.application = Some(application);
        thread.set_rdt_subgroup(state, None);
        self.totals.managed.add(1, Relaxed);
        self.subscribers.notify(Subscriptions::RUNNABLE);
        self.emit(thread, state, EventKind::Fork { new_application });
    }

    pub(crate) fn note_exit(&self, thread: &Thread) {
        let mut state = thread.state.lock();
        if !core::mem::replace(&mut state.exited, true) {
            if thread.runnable.seal((&rcu::read_lock()).into()) {
                self.announce_runnable(thread, Some(&mut state), false);
            }
            self.emit(thread, &mut state, EventKind::Exit);
        }
    }

    fn emit(&self, thread: &Thread, state: &mut ThreadState, kind: EventKind) {
        for slot in self.subscribers.slots(kind.subscription()) {
            self.subscribers.queue_event(slot, thread.id, state, kind);
        }
    }

    /// Sets the affinity of `subject`, a thread of Corral's own, to what it is, and checks that the
    /// hook recognises that. The hook depends on a function that may be inlined and on a private
    /// structure. Without it, a user's own change of affinity would be overwritten.
    pub(crate) fn test_affinity_hook(&self, subject: &Task) -> Result {
        let cpus = kernel_ext::affinity::get(subject).allowed;
        self.test_mask.store(cpus.as_ptr().addr(), Relaxed);
        let result = kernel_ext::affinity::set(subject, &cpus);
        let is_seen = self.test_mask.xchg(0, Relaxed) == 0;
        result.and(if is_seen { Ok(()) } else { Err(EOPNOTSUPP) })
    }

    /// Tells the hooks which CPUs are `big`.
    pub(crate) fn set_big_cpus(&self, online: &CpuSet, big: &CpuSet) {
        for cpu in online.iter() {
            if let Some(is_big) = CpuId::from_u32(cpu.number()).and_then(|id| self.is_big.get(id)) {
                is_big.store(big.contains(cpu), Relaxed);
            }
        }
    }

    pub(crate) fn core_type(&self, cpu: u32) -> Option<CoreType> {
        use CoreType::{Big, Small};
        let is_big = self.is_big.get(CpuId::from_u32(cpu)?)?.load(Relaxed);
        Some(if is_big { Big } else { Small })
    }
}
