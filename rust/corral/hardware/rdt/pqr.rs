// SPDX-License-Identifier: GPL-2.0

//! Each CPU's access to the cache and bandwidth registers.
//!
//! Every access goes through the open [`PqrState`] of the current CPU, under its lock. So once all
//! are closed, no register is touched and all are as after a reset.

use super::registers::Class;
use crate::{
    processor::{CpuInfo, Monitoring},
    tasks::RdtGroup,
};
use corral_policy::CacheId;
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
};
use kernel_ext::{cpu, new_raw_spinlock, percpu::PerCpu, raw_spinlock::RawSpinLock};

/// One L3 cache.
pub(super) struct Domain {
    pub(super) id: CacheId,
    /// Below the number of possible CPUs.
    pub(super) index: usize,
    /// A bit for each class that may differ from the default.
    dirty: Atomic<u64>,
    monitoring: Option<Monitoring>,
    /// Indexed by physical RMID.
    monitors: Pin<KVBox<[Monitor]>>,
}

/// One RMID on one node of one cache.
#[pin_data]
pub(super) struct Monitor {
    #[pin]
    pub(super) reading: RawSpinLock<Reading>,
}

#[derive(Default)]
pub(super) struct Reading {
    pub(super) read_ns: u64,
    pub(super) occupancy_bytes: Option<u64>,
    traffic: Option<u64>,
}

impl Domain {
    pub(super) fn new(
        id: CacheId,
        index: usize,
        monitoring: Option<Monitoring>,
    ) -> Result<Arc<Self>> {
        let rmids = monitoring.map_or(0, |monitoring| monitoring.monitors * monitoring.nodes.get());
        let monitor = |_| {
            try_pin_init!(Monitor {
                reading <- new_raw_spinlock!(Reading::default(), c"corral::Monitor"),
            })
        };
        let monitors = KVBox::pin_slice(monitor, rmids as usize, GFP_KERNEL)?;
        let domain = Self {
            id,
            index,
            dirty: Atomic::new(0),
            monitoring,
            monitors,
        };
        Ok(Arc::new(domain, GFP_KERNEL)?)
    }

    /// The monitor of `rmid` on `node`, with its physical RMID. The default RMID has none.
    fn monitor(&self, rmid: u32, node: u32) -> Option<(u32, &Monitor)> {
        let physical = self.monitoring?.physical_rmid(rmid, node);
        (rmid != 0).then_some((physical, self.monitors.get(physical as usize)?))
    }

    /// The monitors of `rmid` on all nodes of the cache.
    pub(super) fn monitors(&self, rmid: u32) -> impl Iterator<Item = &Monitor> {
        let nodes = self
            .monitoring
            .map_or(0, |monitoring| monitoring.nodes.get());
        (0..nodes).filter_map(move |node| Some(self.monitor(rmid, node)?.1))
    }
}

struct PqrState {
    processor: Arc<CpuInfo>,
    domain: Arc<Domain>,
    /// The CPU's NUMA node.
    node: u32,
    is_open: bool,
    /// The CLOSID and the RMID in the CPU's register.
    association: (u32, u32),
}

impl PqrState {
    fn close(&mut self) {
        if !core::mem::take(&mut self.is_open) {
            return;
        }
        // Only what Corral wrote, in case a mount of resctrl has been noticed late.
        let (processor, dirty) = (&self.processor, self.domain.dirty.xchg(0, Full));
        let dissociated = match self.association {
            (0, 0) => Ok(()),
            _ => processor.associate(0, 0),
        };
        let classes = (1..processor.classes()).filter(|closid| dirty >> closid & 1 != 0);
        let reset = classes.map(|closid| processor.write_class(closid, processor.default_class()));
        if reset.fold(dissociated, Result::and).is_err() {
            kernel::pr_warn_once!("the processor refused to reset a cache register\n");
        }
    }
}

pub(crate) struct RdtCpus {
    states: PerCpu<RawSpinLock<Option<PqrState>>>,
    /// The `ThreadEntry::rdt_key` for which each CPU was last given a class and a monitor.
    keys: PerCpu<Atomic<usize>>,
    /// The registers are resctrl's, and no state opens.
    pub(super) yielded: AtomicFlag,
}

impl RdtCpus {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            states: PerCpu::new(|_| new_raw_spinlock!(None, c"corral::PqrState"))?,
            keys: PerCpu::new(|_| Atomic::new(0))?,
            yielded: AtomicFlag::new(false),
        })
    }

    #[inline]
    pub(crate) fn local_key(&self) -> &Atomic<usize> {
        self.keys.local()
    }

    /// Opens the state of `cpu`, which must have none. This touches no register.
    pub(super) fn open(&self, cpu: CpuId, processor: &Arc<CpuInfo>, domain: &Arc<Domain>) {
        if let Some(state) = self.states.get(cpu) {
            let mut state = state.lock();
            state.get_or_insert_with(|| PqrState {
                processor: processor.clone(),
                domain: domain.clone(),
                node: processor.ops.node_of(cpu),
                is_open: !self.yielded.load(Relaxed),
                association: (0, 0),
            });
        }
    }

    /// Closes and removes the state of `cpu`, which resets the classes of its whole cache.
    pub(super) fn remove(&self, cpu: CpuId) -> Option<Arc<Domain>> {
        self.close(cpu);
        let state = self.states.get(cpu)?.lock().take();
        state.map(|state| state.domain)
    }

    fn close(&self, cpu: CpuId) {
        let Some(state) = self.states.get(cpu) else {
            return;
        };
        if state.lock().as_ref().is_some_and(|state| state.is_open) {
            // A CPU's state is removed before it goes offline.
            let _ = cpu::run_on(cpu, || (*state.lock()).as_mut().map(PqrState::close));
        }
    }

    /// Resets every register and leaves them alone from now on. This does not sleep.
    pub(crate) fn yield_to_resctrl(&self) {
        self.yielded.xchg(true, Full);
        for cpu in (0..nr_cpu_ids()).filter_map(CpuId::from_u32) {
            self.close(cpu);
        }
    }

    /// Runs `work` on `cpu`, with or without a state, unless the registers are resctrl's.
    pub(super) fn inspect<R: Send>(
        &self,
        cpu: CpuId,
        work: impl FnOnce() -> R + Send,
    ) -> Option<R> {
        let guarded = || {
            let _state = self.states.local().lock();
            (!self.yielded.load(Relaxed)).then(work)
        };
        cpu::run_on(cpu, guarded).ok()?
    }

    /// Sets a class of the cache of `cpu`. Returns what it holds then, if the state is open.
    pub(super) fn program(&self, cpu: CpuId, closid: u32, class: Class) -> Result<Option<Class>> {
        let written = cpu::run_on(cpu, || {
            self.if_open(|state| {
                let written = state.processor.write_class(closid, class);
                let dirty = &state.domain.dirty;
                let mut seen = dirty.load(Relaxed);
                while let Err(now) = dirty.cmpxchg(seen, seen | 1 << closid, Full) {
                    seen = now;
                }
                written.and_then(|()| state.processor.read_class(closid))
            })
        });
        written?.transpose()
    }

    fn if_open<R>(&self, work: impl FnOnce(&mut PqrState) -> R) -> Option<R> {
        let mut state = self.states.local().lock();
        (*state).as_mut().filter(|state| state.is_open).map(work)
    }

    /// Has this CPU run with the class of the first group and the monitor of the second, or else
    /// with the defaults. Interrupts are off.
    pub(crate) fn associate(&self, groups: Option<(&RdtGroup, &RdtGroup)>) -> Result {
        let written = self.if_open(|state| {
            let wanted = groups.map_or((0, 0), |(group, monitored)| {
                let closid = group.closid(state.domain.index);
                (closid, monitored.rmid.load(Relaxed))
            });
            if core::mem::replace(&mut state.association, wanted) == wanted {
                return Ok(());
            }
            state.processor.associate(wanted.0, wanted.1)
        });
        written.unwrap_or(Ok(()))
    }

    /// What `group` held of this CPU's cache and node when its monitor there was last read.
    pub(crate) fn occupancy_bytes(&self, group: &RdtGroup) -> Option<u64> {
        let rmid = group.rmid.load(Relaxed);
        self.if_open(|state| {
            let (_, monitor) = state.domain.monitor(rmid, state.node)?;
            let reading = monitor.reading.lock();
            reading.occupancy_bytes
        })?
    }

    /// Reads the monitor of `group` on this CPU's cache and node, if `interval_ns` have passed.
    ///
    /// Doing this on the tick interrupts no other CPU, and sees each wrap of a counter that moves.
    pub(crate) fn read_monitor(&self, group: &RdtGroup, now_ns: u64, interval_ns: u64) {
        // Reading first keeps the cache line shared.
        let raise = |flag: &AtomicFlag| {
            if !flag.load(Relaxed) {
                flag.store(true, Relaxed);
            }
        };
        raise(&group.ran);
        let rmid = group.rmid.load(Relaxed);
        self.if_open(|state| {
            if let Some(here) = group.domains().get(state.domain.index) {
                raise(&here.ran);
            }
            let (rmid, monitor) = state.domain.monitor(rmid, state.node)?;
            let mut monitor = monitor.reading.try_lock()?;
            if now_ns.saturating_sub(monitor.read_ns) < interval_ns {
                return None;
            }
            monitor.read_ns = now_ns;
            monitor.occupancy_bytes = state.processor.occupancy_bytes(rmid);
            let traffic = state.processor.traffic_bytes(rmid, &mut monitor.traffic);
            group.readings.add(traffic.map_or(-1, |_| 1), Relaxed);
            traffic.map(|bytes| group.traffic_bytes.add(bytes, Relaxed))
        });
    }
}
