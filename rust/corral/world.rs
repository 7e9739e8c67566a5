// SPDX-License-Identifier: GPL-2.0

//! Enforces: who is managed, as which application, and under which plan.
//!
//! Everything here is level-triggered. A *review* compares one thread with the rules and the
//! plan, and repairs the difference; undoing is a review against no plan. So a hook only has to
//! ask for a review, and a step that fails is simply tried again.

mod applications;
mod changes;
mod classes;
mod clients;
mod directing;
mod enclaves;
mod enforce;
mod facilities;
mod machine;
mod membership;
mod monitors;
mod partitions;
mod path_rule;
mod priorities;
mod rules;
mod sleep;
mod snapshot;
mod tenure;

pub(crate) use facilities::RESCTRL;
pub(crate) use machine::{Machine, Settings};
pub(crate) use path_rule::PathRule;
pub(crate) use rules::{Scope, Subject};
pub(crate) use snapshot::find;
pub(crate) use tenure::Tenure;

use crate::{counters::Counter, tracker::Tracker};
use applications::Applications;
use clients::Clients;
use corral_policy::CpuSet;
use enclaves::Enclaves;
use facilities::Platform;
use kernel::{prelude::*, sync::Arc};
use kernel_ext::tick::KeptTicks;
use partitions::Partitions;
use rules::Rules;
use tenure::Tenures;

pub(crate) struct World {
    tracker: Arc<Tracker>,
    pub(crate) machine: Machine,
    pub(crate) rules: Rules,
    applications: Applications,
    clients: Clients,
    tenures: Tenures,
    enclaves: Enclaves,
    /// The operator lets unprivileged programs limit their threads' cache ways and bandwidth, and
    /// accepts limits that slow a core's other hyperthread.
    pub(crate) user_limits: bool,
    /// While anything is sampled on the tick.
    kept_ticks: Option<KeptTicks>,
    /// The CPUs that some managed thread may use, as of the last view.
    managed_cpus: CpuSet,
    /// Threads may be held in their beacons, even if the plan that held them has gone with its tenure.
    has_gates: bool,
    pub(crate) platform: KBox<Platform>,
    partitions: Option<Partitions>,
    /// When each application's bandwidth was last worked out.
    measured_ns: u64,
    /// Something was left undone, and all threads should be reviewed again in a while.
    unfinished: bool,
    /// Some flagged threads should be reviewed a tick from now.
    pub(crate) review_soon: bool,
    /// The kernel is about to halt or restart.
    is_going_down: bool,
    /// During a suspend: the CPUs that are online, of which `machine` hears only afterwards.
    online_asleep: Option<CpuSet>,
}

impl World {
    /// It is too large for the stack, and so is built in place.
    pub(crate) fn new(tracker: Arc<Tracker>) -> Result<impl Init<Self>> {
        let (rules, platform) = (Rules::new()?, Platform::new()?);
        Ok(init!(Self {
            tracker,
            machine: Machine::default(),
            rules,
            applications: Applications::default(),
            clients: Clients::default(),
            tenures: Tenures::default(),
            enclaves: Enclaves::default(),
            user_limits: false,
            kept_ticks: None,
            managed_cpus: CpuSet::EMPTY,
            has_gates: false,
            platform,
            partitions: None,
            measured_ns: 0,
            unfinished: false,
            review_soon: false,
            is_going_down: false,
            online_asleep: None,
        }))
    }

    /// Whether there is nothing that the hooks would have to follow.
    pub(crate) fn is_idle(&self) -> bool {
        self.rules.is_empty() && self.tracker.threads.is_empty()
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.unfinished
    }

    /// Tries again whatever was left undone.
    pub(crate) fn retry(&mut self) {
        self.unfinished = false;
        // First, so that a CPU which turns active during the scan is not missed.
        self.await_active_cpus();
        match self.machine.is_stale {
            true => self.follow_machine(),
            false => self.follow_hardware(),
        }
        if self.platform.has_counters.is_none() {
            self.probe_counters();
        }
        self.scan();
    }

    fn try_again_later(&mut self) {
        self.unfinished = true;
        self.tracker.wake_housekeeper();
    }

    fn out_of_memory(&mut self) {
        self.tracker.counters.bump(Counter::FailedAllocations);
        self.try_again_later();
    }
}
