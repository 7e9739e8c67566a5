// SPDX-License-Identifier: GPL-2.0

//! Cache masks, bandwidth caps and their monitors: Intel RDT and AMD PQoS.
//!
//! Corral holds the registers while a plugin owns memory, or while a plan limits single threads,
//! unless resctrl or another program has them.

mod classes;
mod monitors;
mod partitions;
mod pqr;
mod registers;
mod subgroups;

pub(crate) use subgroups::LimitedThread;

use crate::{
    counters::Counter,
    deferred::NOW,
    machine::Machine,
    processor::{cpu_ids, CpuInfo, Throttling},
    slot::PluginSlot,
    tasks::{Application, Tasks},
    time::now_ns,
};
use corral_policy::{ApplicationId, Facilities, List, Plan, ThreadHints};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc, Mutex,
    },
};
use kernel_ext::{filesystem, inline::Once};
use monitors::Monitored;
use partitions::Partitions;
use pqr::RdtCpus;
use subgroups::Subgroups;

pub(super) const RESCTRL: &CStr = c"resctrl";

#[pin_data]
pub(crate) struct Rdt {
    tasks: Arc<Tasks>,
    machine: Arc<Machine>,
    pub(super) cpus: RdtCpus,
    /// Whether the hooks are to switch classes: a plugin owns memory, or `holds_for_limits`.
    is_in_use: Atomic<bool>,
    has_owner: AtomicFlag,
    /// The operator lets unprivileged programs limit their threads' cache ways and bandwidth, and
    /// accepts limits that slow a core's other hyperthread.
    pub(crate) user_limits: AtomicFlag,
    /// Looking for a filesystem that the kernel lacks runs `modprobe`, so that is done once.
    has_resctrl: bool,
    #[pin]
    state: Mutex<State>,
}

struct State {
    processor: Arc<CpuInfo>,
    /// That of the plugin that owns memory.
    plan: Option<Arc<Plan>>,
    /// The hooks are there for the sake of `subgroups`, with or without such a plugin.
    holds_for_limits: bool,
    /// Why the registers are left alone, until they are next probed.
    conflict: Option<&'static str>,
    /// While the registers are Corral's.
    partitions: Option<Partitions>,
    applications: Monitored,
    subgroups: Subgroups,
}

/// What one decision asks of the caches.
pub(crate) struct RdtRequest {
    /// `None` if the plugin does not own memory.
    pub(crate) plan: Option<Arc<Plan>>,
    /// The applications to which that allots anything.
    pub(crate) allotted: List<Arc<Application>>,
    pub(crate) limited: List<LimitedThread>,
}

impl Rdt {
    pub(super) fn new(tasks: Arc<Tasks>, machine: Arc<Machine>) -> impl PinInit<Self, Error> {
        let processor = machine.processor();
        let has_resctrl = processor.has_rdt() && filesystem::is_mounted(RESCTRL).is_some();
        try_pin_init!(Self {
            tasks,
            machine,
            cpus: RdtCpus::new()?,
            is_in_use: Atomic::new(false),
            has_owner: AtomicFlag::new(false),
            user_limits: AtomicFlag::new(false),
            has_resctrl,
            state <- new_mutex!(State {
                processor,
                plan: None,
                holds_for_limits: false,
                conflict: None,
                partitions: None,
                applications: Monitored::default(),
                subgroups: Subgroups::default(),
            }),
        })
    }

    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.is_in_use.read_once()
    }

    /// Whether Corral has the registers, so that a plan's allotments are in force.
    pub(crate) fn is_held(&self) -> bool {
        self.state.lock().partitions.is_some()
    }

    /// Undoes the limits of all threads, for a plugin that starts or stops. If that is the owner of
    /// memory, `has_owner` says whether there is one from now on, and all else is undone too.
    pub(crate) fn reset(&self, has_owner: Option<bool>) {
        let state = &mut *self.state.lock();
        self.dissolve_subgroups(state);
        if let Some(has_owner) = has_owner {
            self.has_owner.store(has_owner, Relaxed);
            state.plan = None;
            state.restart_measuring();
        }
        self.update_locked(state);
    }

    /// Puts the decision of the plugin in `slot` in force. A running thread takes up its class at
    /// its next tick.
    pub(crate) fn apply(&self, slot: PluginSlot, request: RdtRequest) {
        let state = &mut *self.state.lock();
        let now_ns = now_ns();
        for application in &request.allotted {
            let allocated = application.rdt.allocate_domains();
            let added = state.applications.add(application, now_ns);
            if allocated.is_err() || added.is_err() {
                self.tasks.deferred.out_of_memory();
            }
        }
        state.plan = request.plan.or(state.plan.take());
        self.set_limits(state, slot, request.limited);
        self.write_partitions(state);
    }

    /// Follows a change of the machine.
    pub(super) fn update(&self) {
        let state = &mut *self.state.lock();
        let processor = self.machine.processor();
        if !Arc::ptr_eq(&state.processor, &processor) {
            self.release(state);
            (state.processor, state.conflict) = (processor, None);
            if self.is_in_use() {
                self.probe_locked(state);
            }
        }
        if self.machine.must_reset_hardware() {
            state.restart_measuring();
        }
        self.update_locked(state);
    }

    fn update_locked(&self, state: &mut State) {
        let is_in_use = self.has_owner.load(Relaxed) || state.holds_for_limits;
        self.is_in_use.write_once(is_in_use);
        if self.take_or_release(state).is_err() {
            self.tasks.deferred.out_of_memory();
        }
        self.write_partitions(state);
    }

    /// Holds the registers while they are wanted and free, unless they are about to lose power.
    fn take_or_release(&self, state: &mut State) -> Result {
        let is_wanted =
            self.is_in_use() && state.processor.has_rdt() && !self.machine.must_reset_hardware();
        if is_wanted && self.conflict_locked(state).is_none() {
            return self.open_cpus(state);
        }
        if state.partitions.is_some() && self.cpus.yielded.load(Relaxed) {
            self.tasks.deferred.counters.bump(Counter::YieldedRegisters);
        }
        self.release(state);
        Ok(())
    }

    /// Looks again whether someone else has the registers, unless they are ours already.
    pub(crate) fn probe(&self) {
        self.probe_locked(&mut self.state.lock());
    }

    fn probe_locked(&self, state: &mut State) {
        if state.partitions.is_some() && self.conflict_locked(state).is_none() {
            return;
        }
        self.release(state);
        // Cleared first, so that a mount from now on is not lost.
        self.cpus.yielded.xchg(false, Full);
        self.look_for_resctrl(state);
        let is_foreign = !self.are_registers_at_defaults(&state.processor);
        state.conflict =
            is_foreign.then_some("another program has set cache masks or bandwidth limits");
    }

    /// Catches a mount that was under way when the hook for mounts was installed.
    fn look_for_resctrl(&self, state: &State) {
        if self.is_resctrl_mounted(state) {
            self.cpus.yield_to_resctrl();
        }
    }

    fn is_resctrl_mounted(&self, state: &State) -> bool {
        (self.has_resctrl || state.processor.is_modelled)
            && filesystem::is_mounted(RESCTRL) == Some(true)
    }

    fn are_registers_at_defaults(&self, processor: &CpuInfo) -> bool {
        let is_default = |closid| {
            let class = processor.read_class(closid).ok();
            class.is_none_or(|class| class == processor.default_class())
        };
        let inspect = || (0..processor.classes()).all(is_default);
        let topology = self.machine.topology();
        let caches = topology.caches.iter();
        let mut cpus = caches.filter_map(|cache| cpu_ids(&cache.cpus).next());
        processor.classes() == 0 || cpus.all(|cpu| self.cpus.inspect(cpu, inspect) != Some(false))
    }

    /// Who or what keeps Corral from the registers.
    pub(super) fn conflict(&self) -> Option<&'static str> {
        self.conflict_locked(&self.state.lock())
    }

    fn conflict_locked(&self, state: &State) -> Option<&'static str> {
        if self.is_resctrl_mounted(state) {
            Some("resctrl is mounted")
        } else if self.is_in_use() && self.cpus.yielded.load(Relaxed) {
            Some("resctrl was mounted after the plugin started")
        } else {
            state.conflict
        }
    }

    /// Why the processor has no `facility` to offer, if it has none.
    pub(super) fn missing(&self, facility: Facilities) -> Option<&'static str> {
        let topology = self.machine.topology();
        let Some(capabilities) = &topology.capabilities else {
            return Some("memory is too short to ask the processor");
        };
        match facility {
            Facilities::CACHE_ALLOCATION => capabilities.allocation.err(),
            Facilities::BANDWIDTH_ALLOCATION => match capabilities.throttling {
                // Any user can earn a cap, by using much bandwidth, and picks the core.
                Ok(Throttling::Delay {
                    per_thread: false, ..
                }) if topology.has_smt && !self.user_limits.load(Relaxed) => {
                    Some("a cap would slow other users' hyperthreads too; user_limits allows that")
                }
                throttling => throttling.err(),
            },
            Facilities::CACHE_MONITORING => {
                let monitoring = capabilities.monitoring;
                monitoring.and_then(|monitoring| monitoring.occupancy).err()
            }
            _ => self.state.lock().processor.traffic_monitoring().err(),
        }
    }

    /// Takes the limits out of `hints` that a program without privilege may not ask for.
    ///
    /// Taking the registers keeps other programs from them, and on Intel a limit on bandwidth slows
    /// the whole core, whoever runs on its other hyperthread.
    pub(crate) fn restrict(&self, hints: &mut ThreadHints) {
        if hints.limits().is_none() || self.user_limits.load(Relaxed) {
            return;
        }
        let stated = *hints;
        hints.bandwidth_limit_mbps = None;
        if !self.has_owner.load(Relaxed) {
            hints.cache_ways_limit = None;
        }
        let counters = &self.tasks.deferred.counters;
        counters.add(Counter::IgnoredLimits, u64::from(*hints != stated));
    }

    /// The cache that `application` holds, and its traffic in MB/s, as far as those are known.
    pub(crate) fn usage(&self, application: ApplicationId) -> (Option<u64>, Option<u32>) {
        let state = self.state.lock();
        let usage = state.applications.usage(application);
        usage.map_or((None, None), |usage| {
            (usage.occupancy_bytes, usage.bandwidth_mbps)
        })
    }

    /// Has the setup thread install or remove the hooks for [`Rdt::has_limits`].
    fn request_hooks(&self) {
        self.tasks.deferred.setup.request(NOW);
    }
}
