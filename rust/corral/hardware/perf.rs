// SPDX-License-Identifier: GPL-2.0

//! Gives each usable CPU the counters that the plans want.
//!
//! Only the setup thread opens counters, and it holds no lock while it does. A plan may change what
//! it counts at every decision, so a counter that is no longer read stays open for a while.

mod cpu_counters;

pub(super) use cpu_counters::CpuCounters;

use crate::{
    counters::Counter,
    deferred::{PROBE_COUNTERS, RETRY},
    machine::Machine,
    processor::cpu_ids,
    published::Published,
    slot::{PerSlot, PluginSlot},
    tasks::{SampleShape, Sampling, Tasks, ThreadEntry, ThreadState},
    time::now_ns,
};
use corral_policy::{CoreType, Counting, Cpu, PerfEvent, Sensors};
use cpu_counters::{Channel, CounterConfig};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, AtomicFlag, Full, Relaxed},
        lock::Guard,
        Arc, SpinLock,
    },
    time::{delay::fsleep, Delta},
};
use kernel_ext::{
    cpu,
    inline::Once,
    memcg, new_raw_spinlock,
    percpu::PerCpu,
    perf,
    raw_spinlock::{RawSpinLock, RawSpinLockBackend},
};

#[pin_data]
pub(crate) struct Perf {
    tasks: Arc<Tasks>,
    machine: Arc<Machine>,
    #[pin]
    demands: SpinLock<PerSlot<Demand>>,
    cpus: PerCpu<RawSpinLock<CpuState>>,
    /// `None` while memory is too short to ask perf.
    #[pin]
    support: Published<Option<Support>>,
    must_ask: AtomicFlag,
    /// The calls of [`Perf::close`] that are under way.
    closing: Atomic<u32>,
    /// The serial number of each slot's [`SampleShape`], or 0.
    serials: PerSlot<Atomic<u64>>,
}

/// What perf can count.
#[derive(Clone, Copy)]
enum Support {
    Nothing,
    NoMisses,
    Misses,
}

/// What the plugin in one slot wants counted. It is a copy, and so can outlive the plugin's module.
#[derive(Default)]
struct Demand {
    shape: Option<SampleShape>,
    /// Indexed by [`CoreType`].
    configs: [CounterConfig; 2],
}

#[derive(Default)]
pub(super) struct CpuState {
    /// Take them out of here before dropping them.
    pub(super) counters: Option<KBox<CpuCounters>>,
    /// Raised when the CPU comes or goes. A counter that was opened before that is dead.
    epoch: u64,
}

impl CpuState {
    /// Whether it has counters, and none of them is for `event`.
    fn lacks(&self, event: PerfEvent) -> bool {
        self.counters.as_ref().is_some_and(|open| !open.has(event))
    }

    fn take_expired(&mut self) -> Option<Channel> {
        self.counters.as_mut()?.take_expired(now_ns())
    }

    /// Runs on its CPU.
    fn stop_classifying(&mut self) {
        if let Some(counters) = &mut self.counters {
            counters.stop_classifying();
        }
    }
}

impl Perf {
    pub(super) fn new(tasks: Arc<Tasks>, machine: Arc<Machine>) -> impl PinInit<Self, Error> {
        let cpu_state = |_| new_raw_spinlock!(CpuState::default(), c"corral::Perf::cpus");
        try_pin_init!(Self {
            tasks,
            machine,
            demands <- new_spinlock!(PerSlot::<Demand>::default()),
            cpus: PerCpu::new(cpu_state)?,
            support <- Published::new(None),
            must_ask: AtomicFlag::new(false),
            closing: Atomic::new(0),
            serials: PluginSlot::ALL.map(|_| Atomic::new(0)),
        })
    }

    pub(super) fn local(&self) -> Guard<'_, CpuState, RawSpinLockBackend> {
        self.cpus.local().lock()
    }

    /// Notes what the activation `serial` in `slot` declares, and what its plan wants of that.
    /// Nothing is counted without a plan. Follow this with `Hardware::update_sensors`.
    #[inline(never)]
    pub(crate) fn set_demand(
        &self,
        slot: PluginSlot,
        serial: u64,
        counting: &Counting,
        sensors: Option<Sensors>,
    ) {
        let declared = [CoreType::Big, CoreType::Small].map(|core_type| counting.on(core_type));
        let shape = SampleShape {
            serial,
            events: declared.map(<[_]>::len),
            default_window: counting.window,
        };
        let demand = &mut self.demands.lock()[slot as usize];
        demand.shape = (!counting.is_none()).then_some(shape);
        self.serials[slot as usize].write_once(demand.shape.map_or(0, |shape| shape.serial));
        demand.configs = declared.map(|events| CounterConfig::new(serial, events, sensors));
    }

    pub(super) fn wants_thread_classes(&self) -> bool {
        let demands = self.demands.lock();
        demands.iter().any(|demand| demand.configs[0].classifies)
    }

    /// Whether the plugin in `slot` counts, and a thread with `state` has no room for its samples.
    pub(crate) fn lacks_sampling(&self, slot: PluginSlot, state: &ThreadState) -> bool {
        let serial = self.serials[slot as usize].read_once();
        let sampling = state.sampling[slot as usize].as_ref();
        serial != 0 && sampling.is_none_or(|sampling| sampling.shape.serial != serial)
    }

    /// Frees the samples of `thread` that no plugin needs, and gives it room for those that one
    /// does if it `is_awake`. Its cgroup pays for that.
    pub(crate) fn update_sampling(&self, thread: &ThreadEntry, is_awake: bool) -> Result {
        let shapes = self.demands.lock().each_ref().map(|demand| demand.shape);
        for (slot, shape) in shapes.into_iter().enumerate() {
            let mut state = thread.state.lock();
            let shape = shape.filter(|_| state.application.is_some());
            let sampling = &mut state.sampling[slot];
            let _outdated =
                sampling.take_if(|old| shape.is_none_or(|shape| shape.serial != old.shape.serial));
            let is_missing = sampling.is_none() && is_awake;
            drop(state);
            if let (Some(shape), true) = (shape, is_missing) {
                let new = memcg::charge(thread.task(), |flags| Sampling::new(shape, flags))?;
                let _raced = thread.state.lock().sampling[slot].replace(new);
            }
        }
        Ok(())
    }

    pub(super) fn unavailable_reason(&self) -> Option<&'static str> {
        match self.support.get() {
            Some(Support::Nothing) => Some("perf has no hardware counters here"),
            Some(_) => None,
            None => Some("memory is too short to ask perf"),
        }
    }

    /// Why [`PerfEvent::CacheMisses`] cannot be counted, if it cannot.
    pub(crate) fn misses_unavailable_reason(&self) -> Option<&'static str> {
        match self.support.get() {
            Some(Support::NoMisses) => Some("the processor has no event for L3 misses"),
            _ => self.unavailable_reason(),
        }
    }

    /// Has the setup thread ask perf whether it has counters, and waits for that.
    pub(crate) fn probe(&self) {
        self.tasks.deferred.setup.request(PROBE_COUNTERS);
        self.tasks.deferred.setup.flush();
    }

    /// The setup thread's part of [`Perf::probe`]. Unless that `is_requested`, this only tries
    /// again what memory was too short for.
    pub(crate) fn ask_perf(&self, is_requested: bool) {
        if !(self.must_ask.xchg(false, Relaxed) || is_requested) {
            return;
        }
        match self.find_support() {
            // That says nothing about the hardware, and leaves the last answer standing.
            Err(error) if error == ENOMEM => {
                self.must_ask.store(true, Relaxed);
                self.tasks.deferred.setup_out_of_memory();
            }
            support => {
                _ = self
                    .support
                    .replace(support.ok().or(Some(Support::Nothing)))
            }
        }
    }

    fn find_support(&self) -> Result<Support> {
        let (topology, processor) = (self.machine.topology(), self.machine.processor());
        let cpus = self.machine.usable().non_empty().unwrap_or(topology.online);
        let id = cpu_ids(&cpus).next().ok_or(ENODEV)?;
        perf::Counter::pmu_of(id)?;
        // A hypervisor may hide an event that the model has, so perf is asked for it.
        let core = topology.core(Cpu::new(id.as_u32()).ok_or(ENODEV)?);
        if Channel::open(PerfEvent::CacheMisses, &processor, core, id)?.is_missing() {
            return Ok(Support::NoMisses);
        }
        Ok(Support::Misses)
    }

    pub(super) fn update(&self, has_director: bool) {
        for id in (0..nr_cpu_ids()).filter_map(CpuId::from_u32) {
            match self.update_cpu(id, has_director) {
                Ok(false) => {}
                Ok(true) => self.tasks.deferred.setup.request(RETRY),
                Err(_) => self.tasks.deferred.setup_out_of_memory(),
            }
        }
    }

    /// Returns whether the CPU has counters that are to be closed later.
    fn update_cpu(&self, id: CpuId, has_director: bool) -> Result<bool> {
        let (Some(cpu), Some(state)) = (Cpu::new(id.as_u32()), self.cpus.get(id)) else {
            return Ok(false);
        };
        // Before the topology, which hotplug publishes before it raises the epoch.
        let epoch = state.lock().epoch;
        let (topology, processor) = (self.machine.topology(), self.machine.processor());
        let core_type = topology.core_type(cpu);
        let (mut configs, is_declared) = {
            let demands = self.demands.lock();
            let config = |demand: &Demand| demand.configs[core_type as usize];
            let configs = demands.each_ref().map(config);
            (configs, demands.iter().any(|demand| demand.shape.is_some()))
        };
        for config in &mut configs {
            config.classifies &= has_director;
        }
        let is_needed = is_declared
            && self.machine.usable().contains(cpu)
            && !self.machine.must_reset_hardware();

        let is_of_processor = |counters: &CpuCounters| counters.is_of(&processor);
        let is_current = state.lock().counters.as_deref().map(is_of_processor);
        if is_current.is_some() && !(is_needed && is_current == Some(true)) {
            self.close(id, false);
        }
        if !is_needed {
            return Ok(false);
        }
        // What `change` is given but does not take is dropped after the lock.
        let install = |change: &mut dyn FnMut(&mut Option<KBox<CpuCounters>>)| {
            let mut state = state.lock();
            if state.epoch == epoch {
                change(&mut state.counters);
            }
        };
        if is_current != Some(true) {
            let mut new = Some(CpuCounters::new(processor.clone())?);
            install(&mut |counters| core::mem::swap(counters, &mut new));
        }
        let mut result = Ok(());
        for event in configs.iter().flat_map(CounterConfig::events) {
            if !state.lock().lacks(event) {
                continue;
            }
            let channel = Channel::open(event, &processor, topology.core(cpu), id);
            result = result.and(channel.as_ref().map(drop).map_err(|&error| error));
            let mut channel = channel.ok();
            if channel.as_ref().is_some_and(Channel::is_missing) {
                let deferred = &self.tasks.deferred;
                deferred.counters.bump(Counter::MissingPerfEvents);
            }
            install(&mut |counters| {
                if let Some(counters) = counters {
                    counters.add(&mut channel);
                }
            });
        }

        let (mut has_unread, mut must_stop_classifying) = (false, false);
        install(&mut |counters| {
            if let Some(counters) = counters {
                must_stop_classifying = counters.configure(core_type, &configs, now_ns());
                has_unread = counters.has_unread();
            }
        });
        if must_stop_classifying {
            // If the CPU has gone, hotplug has done that.
            let _ = cpu::run_on(id, || state.lock().stop_classifying());
        }
        loop {
            // Closing sleeps, so the channel must outlive the lock.
            let expired = state.lock().take_expired();
            if expired.is_none() {
                return result.map(|()| has_unread);
            }
        }
    }

    /// Closes all counters at once, after `Machine::must_reset_hardware` has become true.
    pub(crate) fn close_all(&self) {
        for cpu in (0..nr_cpu_ids()).filter_map(CpuId::from_u32) {
            self.close(cpu, true);
        }
    }

    /// Closes the counters of `cpu`. That is due whenever it comes or goes, after the topology has
    /// been updated. If the caller `is_outside_setup`, that thread installs none that it has
    /// opened.
    pub(crate) fn close(&self, cpu: CpuId, is_outside_setup: bool) {
        let Some(state) = self.cpus.get(cpu) else {
            return;
        };
        // On that CPU, so that it cannot go offline with Thread Director on.
        let take = || {
            let mut state = state.lock();
            state.epoch += u64::from(is_outside_setup);
            state.stop_classifying();
            state.counters.take()
        };
        self.closing.fetch_add(1, Full);
        drop(cpu::run_on(cpu, take));
        self.closing.fetch_sub(1, Full);
    }

    /// Waits for the counters that a hotplug or suspend callback is closing.
    pub(crate) fn wait_for_closing(&self) {
        while self.closing.load(Acquire) != 0 {
            fsleep(Delta::from_millis(1));
        }
    }
}
