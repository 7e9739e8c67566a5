// SPDX-License-Identifier: GPL-2.0

//! The CPUs that Corral may use: hotplug, isolation and the operator's settings.
//!
//! Each change publishes a new [`Topology`]. Whoever makes one then tells the layers above; see
//! `Framework::topology_changed`.

mod peak;
mod topology;

pub(crate) use topology::Topology;

use crate::{
    error::{error_msg, MsgResult},
    processor::{cpu_ids, Core, CpuInfo, CpuOps},
    published::Published,
};
use corral_policy::{topology::GroupBy, Cpu, CpuSet};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex,
    },
};
use kernel_ext::{cpu, tick::KeptTicks};
use peak::PeakState;

/// What the operator has chosen. `None` is automatic.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub(crate) cpus: Option<CpuSet>,
    pub(crate) big_cpus: Option<CpuSet>,
    pub(crate) slow_cpus: Option<CpuSet>,
    pub(crate) group_by: GroupBy,
}

impl Settings {
    /// Those of the `online` CPUs that plans may hand out.
    fn usable(&self, online: &CpuSet) -> CpuSet {
        let is_shared =
            |cpu: &Cpu| CpuId::from_u32(cpu.number()).is_some_and(|id| !cpu::is_isolated(id));
        match self.cpus {
            Some(chosen) => chosen & *online,
            None => online.iter().filter(is_shared).collect(),
        }
    }
}

#[pin_data]
pub(crate) struct Machine {
    #[pin]
    state: Mutex<KBox<State>>,
    #[pin]
    topology: Published<Arc<Topology>>,
    /// Unlike the topology, this loses a CPU that goes even while memory is short.
    #[pin]
    usable: Published<CpuSet>,
    #[pin]
    processor: Published<Arc<CpuInfo>>,
    native: Arc<CpuInfo>,
    #[pin]
    peak: PeakState,
    /// Memory was too short to publish the last change.
    is_stale: AtomicFlag,
    is_suspended: AtomicFlag,
    is_going_down: AtomicFlag,
}

#[derive(Default)]
struct State {
    settings: Settings,
    online: CpuSet,
    /// Indexed by CPU. Only the CPU itself can tell, so it is asked once.
    cores: KVec<Option<Core>>,
    /// While anything is sampled on the tick.
    kept_ticks: Option<KeptTicks>,
    /// The CPUs that some managed thread may use.
    managed_cpus: CpuSet,
}

impl Machine {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let native = CpuInfo::new(None)?;
        let mut state = KBox::new(State::default(), GFP_KERNEL)?;
        state.cores = KVec::from_elem(None, nr_cpu_ids() as usize, GFP_KERNEL)?;
        let topology = Arc::from(Topology::empty()?);
        let machine = pin_init!(Self {
            state <- new_mutex!(state),
            topology <- Published::new(topology),
            usable <- Published::new(CpuSet::EMPTY),
            processor <- Published::new(native.clone()),
            native,
            peak <- PeakState::new(),
            is_stale: AtomicFlag::new(true),
            is_suspended: AtomicFlag::new(false),
            is_going_down: AtomicFlag::new(false),
        });
        Arc::pin_init(machine, GFP_KERNEL)
    }

    pub(crate) fn topology(&self) -> Arc<Topology> {
        self.topology.get()
    }

    /// Calls `read` while no other topology can be published, so that the last call has the latest.
    pub(crate) fn with_latest(&self, read: impl FnOnce(&Topology)) {
        let _state = self.state.lock();
        read(&self.topology());
    }

    /// The online CPUs that plans may hand out.
    pub(crate) fn usable(&self) -> CpuSet {
        self.usable.get()
    }

    /// A model lives in another module. So keep this only under a lock that `Hardware::update`
    /// takes, or in the setup thread: the model's unloading waits for those.
    pub(crate) fn processor(&self) -> Arc<CpuInfo> {
        self.processor.get()
    }

    pub(crate) fn is_modelled(&self) -> bool {
        self.processor.with(|processor| processor.is_modelled)
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.is_stale.load(Relaxed)
    }

    /// Whether a cpuset partition has isolated CPUs or given them back. Nothing announces that.
    pub(crate) fn has_isolation_changed(&self) -> bool {
        let topology = self.topology();
        !self.is_stale() && topology.settings.usable(&topology.online) != topology.usable
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.is_suspended.load(Relaxed)
    }

    /// During a suspend the topology stays as it is, since the CPUs that go will come back.
    pub(crate) fn set_suspended(&self, is_suspended: bool) {
        self.is_suspended.store(is_suspended, Relaxed);
    }

    /// The kernel is about to halt, restart or start another one.
    pub(crate) fn set_going_down(&self) {
        self.is_going_down.store(true, Relaxed);
    }

    /// Whether registers are about to lose their contents, or to pass to another kernel.
    pub(crate) fn must_reset_hardware(&self) -> bool {
        self.is_suspended() || self.is_going_down.load(Relaxed)
    }

    /// Notes a CPU that has come or is going. Follow this with [`Machine::update`].
    pub(crate) fn set_online(&self, cpu: CpuId, is_online: bool) {
        let cpu: CpuSet = Cpu::new(cpu.as_u32()).into_iter().collect();
        let online = &mut self.state.lock().online;
        *online = if is_online {
            *online | cpu
        } else {
            online.without(cpu)
        };
    }

    /// Puts `model` in the place of the processor, or the processor back, which cannot fail.
    /// Follow this with [`Machine::update`].
    pub(crate) fn set_model(&self, model: Option<Arc<dyn CpuOps>>) -> Result {
        let mut state = self.state.lock();
        let processor = match model {
            Some(_) if self.is_modelled() => return Err(EBUSY),
            Some(model) => CpuInfo::new(Some(model))?,
            None => self.native.clone(),
        };
        state.cores.fill(None);
        self.processor.replace(processor);
        Ok(())
    }

    /// Publishes the machine as it is now. Even after a failure, no CPU that has left is usable.
    pub(crate) fn update(&self) -> Result {
        let mut state = self.state.lock();
        if self.is_suspended() {
            return Ok(());
        }
        let settings = state.settings;
        self.publish(&mut state, &settings).inspect_err(|_| {
            let remaining = self.usable() & settings.usable(&state.online);
            self.usable.replace(remaining);
            self.is_stale.store(true, Relaxed);
        })
    }

    /// Changes the settings, or else nothing.
    pub(crate) fn configure(&self, change: impl FnOnce(&mut Settings)) -> Result {
        let mut state = self.state.lock();
        let mut settings = state.settings;
        change(&mut settings);
        self.publish(&mut state, &settings)?;
        state.settings = settings;
        Ok(())
    }

    /// Checks a set for [`Settings`]. It may name CPUs that are offline for now.
    pub(crate) fn check_cpus(&self, cpus: &CpuSet) -> MsgResult {
        let possible = CpuSet(cpu::possible());
        if !cpus.is_within(&possible) {
            let error = error_msg!(ERANGE, "this machine has only the CPUs {possible}");
            Err(error)
        } else if !cpus.is_empty() && !cpus.overlaps(&self.state.lock().online) {
            Err(error_msg!(EINVAL, "none of these CPUs is online"))
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn publish(&self, state: &mut State, settings: &Settings) -> Result {
        let processor = self.processor();
        for cpu in cpu_ids(&state.online) {
            if let Some(core @ None) = state.cores.get_mut(cpu.as_u32() as usize) {
                *core = processor.identify(cpu);
            }
        }
        let topology = Topology::new(&state.online, settings, &state.cores, &processor)?;
        self.usable.replace(topology.usable);
        self.topology.replace(topology);
        self.is_stale.store(false, Relaxed);
        self.update_ticks(state);
        Ok(())
    }

    /// Keeps the tick where managed threads may run, or stops doing so. Without it, a thread that
    /// is alone on a `nohz_full` CPU would show no activity or load, and never finish a sample.
    pub(crate) fn keep_ticks(&self, keep: bool) {
        let mut state = self.state.lock();
        if keep != state.kept_ticks.is_some() {
            state.kept_ticks = keep.then(KeptTicks::default);
            self.update_ticks(&mut state);
        }
    }

    /// Notes which CPUs managed threads may use, so that no other CPU is made to tick.
    pub(crate) fn set_managed_cpus(&self, cpus: &CpuSet) {
        let mut state = self.state.lock();
        state.managed_cpus = *cpus;
        self.update_ticks(&mut state);
    }

    fn update_ticks(&self, state: &mut State) {
        if let Some(ticks) = &mut state.kept_ticks {
            ticks.set(&(self.usable() & state.managed_cpus).0);
        }
    }
}
