// SPDX-License-Identifier: GPL-2.0

//! The caches and the bound threads, kept in step with the scheduler and with hotplug.

use crate::{
    cache::Cache,
    cpu::{Core, CoreTask},
    cpuid, director,
    dump::Dump,
    library::Library,
    msr,
    program::{ErrorMsg, Progress},
    spec::Spec,
};
use corral::processor::{CpuOps, RdtOptions};
use kernel::{
    alloc::Flags,
    cpu::{nr_cpu_ids, CpuId},
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex, SetOnce,
    },
    task::Task,
};
use kernel_ext::{
    cpu, hotplug,
    inline::Once,
    new_raw_spinlock,
    percpu::PerCpu,
    raw_spinlock::RawSpinLock,
    rcu_token::RcuReadToken,
    sched_hooks::Observer,
    task_map::{Entry, Reservation, TaskMap},
};

/// The modelled cache and core of one CPU.
pub(crate) struct CpuHandle {
    cache: Arc<RawSpinLock<Cache>>,
    id: u32,
    pub(crate) core: usize,
    /// When the noise is next drawn if the CPU runs an unbound task, else 0. Only that CPU uses it.
    steady_until_ns: Atomic<u64>,
}

impl CpuHandle {
    /// Calls `work` with the cache, brought up to date, and the index of this core in it.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut Cache, usize) -> R) -> R {
        let mut cache = self.cache.lock();
        cache.advance(now_ns());
        work(&mut cache, self.core)
    }

    /// The same for counters and registers, whose accesses come in bursts and share one advance.
    pub(crate) fn with_recent<R>(&self, work: impl FnOnce(&mut Cache, usize) -> R) -> R {
        let mut cache = self.cache.lock();
        cache.advance_if_lagging(now_ns());
        work(&mut cache, self.core)
    }
}

fn now_ns() -> u64 {
    // SAFETY: This clock may be read in any context.
    unsafe { kernel::bindings::ktime_get_mono_fast_ns() }
}

/// The progress of a thread that is off its CPU. While it runs, its [`Core`] holds the progress.
/// The lock also keeps its holder on one CPU.
type SavedProgress = RawSpinLock<Option<Progress>>;

#[pin_data]
pub(crate) struct Machine {
    pub(crate) spec: Spec,
    /// Set once the CPU has been online, since only then is its cache known.
    handles: PerCpu<SetOnce<CpuHandle>>,
    threads: TaskMap<SavedProgress>,
    /// Whether any thread has ever been bound.
    has_bound: Atomic<bool>,
    #[pin]
    pub(crate) library: Mutex<Library>,
    pub(crate) dump: Dump,
    /// The kernel's, unless a test has added to them.
    #[pin]
    pub(crate) rdt_options: Mutex<RdtOptions>,
    pub(crate) resctrl_mounted: Atomic<bool>,
    pub(crate) msr_reads: Atomic<u64>,
    pub(crate) msr_writes: Atomic<u64>,
    pub(crate) msr_racy: Atomic<u64>,
    pub(crate) msr_refused: Atomic<u64>,
    pub(crate) msr_while_mounted: Atomic<u64>,
    pub(crate) migrations: Atomic<u64>,
    pub(crate) events_opened: Atomic<u64>,
}

impl Machine {
    pub(crate) fn new(spec: Spec) -> Result<Arc<Self>> {
        let rdt_options = RdtOptions::booted()?;
        let machine = try_pin_init!(Self {
            spec,
            handles: PerCpu::new(|_| SetOnce::new())?,
            threads: TaskMap::new()?,
            has_bound: Atomic::new(false),
            library <- new_mutex!(Library::default()),
            dump: Dump::new()?,
            rdt_options <- new_mutex!(rdt_options),
            resctrl_mounted: Atomic::new(false),
            msr_reads: Atomic::new(0),
            msr_writes: Atomic::new(0),
            msr_racy: Atomic::new(0),
            msr_refused: Atomic::new(0),
            msr_while_mounted: Atomic::new(0),
            migrations: Atomic::new(0),
            events_opened: Atomic::new(0),
        });
        Arc::pin_init(machine, GFP_KERNEL)
    }

    pub(crate) fn handle(&self, cpu: u32) -> Option<&CpuHandle> {
        self.handles.get(CpuId::from_u32(cpu)?)?.as_ref()
    }

    /// The handle of the caller, who must not migrate meanwhile.
    pub(crate) fn local(&self) -> Option<&CpuHandle> {
        self.handles.local().as_ref()
    }

    pub(crate) fn handles(&self) -> impl Iterator<Item = (u32, &CpuHandle)> {
        (0..nr_cpu_ids()).filter_map(|cpu| Some((cpu, self.handle(cpu)?)))
    }

    /// One handle on each cache.
    pub(crate) fn caches(&self) -> impl Iterator<Item = &CpuHandle> {
        self.handles()
            .map(|(_, handle)| handle)
            .filter(|handle| handle.core == 0)
    }

    /// Starts the calling thread on the program that `text` names.
    pub(crate) fn bind_caller(&self, text: &str) -> Result<(), ErrorMsg> {
        if self.spec.emulated {
            return Err(ErrorMsg(
                EINVAL,
                "on this machine programs count what they really do",
            ));
        }
        let caller = current!();
        let mut progress = self.library.lock().start(text, caller)?;
        let thread = self.track(caller, GFP_KERNEL)?;
        let _pinned = thread.lock();
        let handle = self.local().ok_or(ENODEV)?;
        progress.cache = Some(handle.id);
        self.has_bound.write_once(true);
        handle.with(|cache, core| cache.replace(core, CoreTask::Bound(progress)));
        Ok(())
    }

    fn track(&self, task: &Task, flags: Flags) -> Result<Arc<Entry<SavedProgress>>> {
        let saved = new_raw_spinlock!(None, c"Machine::threads");
        let reservation = Reservation::new(flags)?;
        Ok(self.threads.get_or_insert(task, saved, reservation))
    }

    fn add_cpu(&self, cpu: CpuId) -> Result {
        let topology = cpu::topology(cpu).ok_or(ENODEV)?;
        let id = topology.cache.unwrap_or(topology.socket);
        let cache = match self.caches().find(|handle| handle.id == id) {
            Some(handle) => handle.cache.clone(),
            None => {
                let cache = Cache::new(&self.spec, id, now_ns())?;
                Arc::pin_init(new_raw_spinlock!(cache, c"CpuHandle::cache"), GFP_KERNEL)?
            }
        };
        let core = {
            let cores = &mut cache.lock().cores;
            cores.push_within_capacity(Core::new(cpu.as_u32(), self.spec.kind(cpu.as_u32())))?;
            cores.len() - 1
        };
        let handle = self.handles.get(cpu).ok_or(ENODEV)?;
        handle.populate(CpuHandle {
            cache,
            id,
            core,
            steady_until_ns: Atomic::new(0),
        });
        Ok(())
    }

    fn access<R>(
        &self,
        count: &Atomic<u64>,
        register: u32,
        work: impl FnOnce(&mut Cache, usize) -> Result<R>,
    ) -> Result<R> {
        count.add(1, Relaxed);
        if self.resctrl_mounted.load(Relaxed) && !msr::is_thread_director(&self.spec, register) {
            self.msr_while_mounted.add(1, Relaxed);
        }
        let handle = self.local().ok_or(EIO);
        let result = handle.and_then(|handle| handle.with_recent(work));
        result.inspect_err(|_| self.msr_refused.add(1, Relaxed))
    }
}

impl CpuOps for Machine {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        let cpu = CpuId::current();
        let dumped = self.dump.answer(&self.spec, cpu, leaf, subleaf);
        dumped.unwrap_or_else(|| cpuid::answer(&self.spec, cpu.as_u32(), leaf, subleaf))
    }

    fn read_msr(&self, register: u32) -> Result<u64> {
        self.access(&self.msr_reads, register, |cache, core| {
            msr::read(cache, core, register)
        })
    }

    fn write_msr(&self, register: u32, value: u64) -> Result {
        self.access(&self.msr_writes, register, |cache, core| {
            if director::races_with_hfi(cache, core, register) {
                self.msr_racy.add(1, Relaxed);
            }
            msr::write(cache, core, register, value)
        })
    }

    fn read_memory(&self, address: u64) -> Result<u64> {
        let read = |handle: &CpuHandle| {
            handle.with(|cache, _| cache.package.read_table(&self.spec, address))
        };
        let word = self.caches().find_map(read).ok_or(EFAULT);
        word.inspect_err(|_| self.msr_refused.add(1, Relaxed))
    }

    fn rdt_options(&self) -> Result<RdtOptions> {
        Ok(*self.rdt_options.lock())
    }

    fn nodes_per_package(&self) -> u32 {
        self.spec.snc.get()
    }

    fn node_of(&self, cpu: CpuId) -> u32 {
        let socket = cpu::topology(cpu).map_or(0, |place| place.socket);
        socket * self.spec.snc.get() + self.spec.node_in_cache(cpu.as_u32())
    }

    fn peak_mbps(&self) -> Option<u32> {
        (!self.spec.emulated).then_some(self.spec.peak_mbps)
    }
}

impl Observer for Machine {
    fn switching(&self, previous: &Task, next: &Task, _blocks: bool, rcu: RcuReadToken<'_>) {
        let Some(handle) = self.local() else { return };
        // While all tasks are unbound, rates change only with idling and noise. Until then one long
        // step of the model counts what many short ones would.
        let is_unbound = !self.has_bound.read_once() && next.pid() != 0;
        if is_unbound && now_ns() < handle.steady_until_ns.read_once() {
            return;
        }
        let thread = self.threads.get(next, rcu);
        let task = match thread.and_then(|thread| thread.lock().take()) {
            Some(mut progress) => {
                let last = progress.cache.replace(handle.id);
                if last.is_some_and(|last| last != handle.id) {
                    self.migrations.add(1, Relaxed);
                }
                CoreTask::Bound(progress)
            }
            None if next.pid() == 0 => CoreTask::Idle,
            None => CoreTask::Unbound,
        };
        let previous_task = handle.with(|cache, core| {
            let until_ns = if is_unbound { cache.next_draw_ns() } else { 0 };
            handle.steady_until_ns.write_once(until_ns);
            cache.replace(core, task)
        });
        if let (CoreTask::Bound(progress), Some(thread)) =
            (previous_task, self.threads.get(previous, rcu))
        {
            *thread.lock() = Some(progress);
        }
    }

    fn forked(&self, child: &Task, _clone_flags: u64) {
        let Some(parent) = self.threads.find(current!()) else {
            return;
        };
        let pinned = parent.lock();
        let inherit = |cache: &mut Cache, core: usize| {
            Some(cache.cores.get(core)?.progress()?.restart_for(child))
        };
        let progress = self.local().and_then(|handle| handle.with(inherit));
        drop(pinned);
        match self.track(child, GFP_ATOMIC) {
            Ok(thread) => *thread.lock() = progress,
            Err(_) => pr_warn!("out of memory: task {} runs unbound\n", child.pid()),
        }
    }

    fn exiting(&self, task: &Task) {
        if let Some(thread) = self.threads.find(task) {
            self.threads.remove(&thread);
        }
    }
}

impl hotplug::Handler for Machine {
    fn online(&self, cpu: CpuId) {
        let number = cpu.as_u32();
        if self.handle(number).is_none() && self.add_cpu(cpu).is_err() {
            pr_err!("out of memory: CPU {number} has no counters and no registers\n");
        }
        if let Some(handle) = self.handle(number) {
            handle.with(|cache, core| {
                cache.cores[core].online = true;
                cache.control_emulator(core);
            });
        }
    }

    /// Does what resctrl does, mounted or not: a CPU forgets its class and RMID, and a cache whose
    /// CPUs have all gone its masks and throttles.
    fn offline(&self, cpu: CpuId) {
        let Some(handle) = self.handle(cpu.as_u32()) else {
            return;
        };
        handle.with(|cache, core| {
            let core = &mut cache.cores[core];
            (core.online, core.class, core.rmid) = (false, 0, 0);
            if !cache.cores.iter().any(|core| core.online) {
                cache.reset_controls();
            }
        });
    }
}
