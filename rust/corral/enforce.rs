// SPDX-License-Identifier: GPL-2.0

//! Puts plans in force, and undoes them.
//!
//! Enforcement is level-triggered. A *review* compares one thread with the rules and the current
//! plan, and repairs the difference; undoing is a review against no plan. So whoever changes an
//! input only has to name the threads that it concerns, and a step that fails is tried again.

mod audit;
mod diff;
mod migrations;
mod movers;
mod scan;
mod threads;

pub(crate) use audit::Audit;

use crate::{
    deferred::{Deferred, REVIEW_ALL},
    hardware::{LimitedThread, RdtRequest},
    membership::Membership,
    published::Published,
    slot::{PerSlot, PluginSlot},
    tasks::{ThreadEntry, OWNS_MEMORY, STOP},
    view::{Sources, ViewKeeper},
};
use corral_policy::{Counting, List, Plan, Sensors, Subscriptions, Survey, View};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc, Mutex,
    },
};
use migrations::Migrations;

/// How long an operator's request waits for a migration, and how long a decision does. A thread
/// that takes longer is being kept from running, and is moved once it runs.
const REQUEST_TIMEOUT_NS: u64 = 1_000_000_000;
const DECISION_TIMEOUT_NS: u64 = 100_000_000;

#[pin_data]
pub(crate) struct Enforcer {
    pub(crate) sources: Sources,
    pub(crate) membership: Arc<Membership>,
    /// Orders all that a plan does to applications and hardware. Threads are changed outside it.
    #[pin]
    applied: Mutex<PerSlot<Applied>>,
    /// The plans of the owners of placement and of memory.
    #[pin]
    pub(crate) placement: Published<Option<Arc<Plan>>>,
    #[pin]
    pub(crate) memory: Published<Option<Arc<Plan>>>,
    /// Of the decision that made each slot's plan.
    #[pin]
    pub(crate) surveys: PerSlot<Published<Option<Arc<Survey>>>>,
    #[pin]
    migrations: Migrations,
    last_serial: Atomic<u64>,
}

/// What is in force for one slot.
#[derive(Default)]
struct Applied {
    owns_memory: bool,
    plan: Option<Arc<Plan>>,
    sensors: Option<Sensors>,
}

/// One activation's right to its slot.
pub(crate) struct Claim {
    pub(crate) slot: PluginSlot,
    serial: u64,
    subscriptions: Subscriptions,
    counting: Counting,
    /// These two change only under `Enforcer::applied`.
    is_active: AtomicFlag,
    is_cancelled: AtomicFlag,
}

impl Claim {
    pub(crate) fn is_active(&self) -> bool {
        self.is_active.load(Relaxed)
    }
}

impl Enforcer {
    pub(crate) fn new(sources: Sources, membership: Arc<Membership>) -> Result<Arc<Self>> {
        let enforcer = try_pin_init!(Self {
            sources,
            membership,
            applied <- new_mutex!(PerSlot::<Applied>::default()),
            placement <- Published::new(None),
            memory <- Published::new(None),
            surveys <- pin_init::pin_init_array_from_fn(|_| Published::new(None)),
            migrations <- Migrations::new(),
            last_serial: Atomic::new(0),
        });
        Arc::pin_init(enforcer, GFP_KERNEL)
    }

    fn deferred(&self) -> &Deferred {
        &self.sources.tasks.deferred
    }

    pub(crate) fn claim(
        &self,
        slot: PluginSlot,
        subscriptions: Subscriptions,
        counting: Counting,
    ) -> Claim {
        Claim {
            slot,
            serial: self.last_serial.fetch_add(1, Relaxed) + 1,
            subscriptions,
            counting,
            is_active: AtomicFlag::new(false),
            is_cancelled: AtomicFlag::new(false),
        }
    }

    /// Gives `claim` its slot, which must be free, unless it has been cancelled.
    pub(crate) fn activate(&self, claim: &Claim) {
        let mut applied = self.applied.lock();
        if claim.is_cancelled.load(Relaxed) {
            return;
        }
        let subscribers = &self.sources.tasks.subscribers;
        let owns_memory = claim.subscriptions.overlaps(OWNS_MEMORY);
        applied[claim.slot as usize].owns_memory = owns_memory;
        subscribers.subscribe(claim.slot, Some(claim.subscriptions));
        self.set_demand(claim, None);
        self.sources.hardware.rdt.reset(owns_memory.then_some(true));
        claim.is_active.store(true, Relaxed);
    }

    fn set_demand(&self, claim: &Claim, sensors: Option<Sensors>) {
        let perf = &self.sources.hardware.perf;
        perf.set_demand(claim.slot, claim.serial, &claim.counting, sensors);
    }

    /// Ends `claim` and undoes its plan. This waits for no thread: the housekeeper restores those,
    /// which [`Enforcer::settle`] waits for.
    pub(crate) fn cancel(&self, claim: &Claim) {
        let mut applied = self.applied.lock();
        claim.is_cancelled.store(true, Relaxed);
        if !claim.is_active.xchg(false, Relaxed) {
            return;
        }
        let slot = claim.slot;
        let hardware = &self.sources.hardware;
        let applied = &mut applied[slot as usize];
        self.withdraw(slot, applied);
        let owned_memory = core::mem::take(applied).owns_memory;
        hardware.rdt.reset(owned_memory.then_some(false));
        hardware.perf.set_demand(slot, 0, &Counting::NONE, None);
        hardware.update_sensors();
        let subscribers = &self.sources.tasks.subscribers;
        subscribers.subscribe(slot, None);
        subscribers.doorbell(slot).ring(STOP);
        self.migrations.wake_waiters();
    }

    /// Undoes every plan, for a suspend. The plugins stay active.
    pub(crate) fn withdraw_all(&self) {
        let rdt = &self.sources.hardware.rdt;
        let mut applied = self.applied.lock();
        for (slot, applied) in PluginSlot::ALL.into_iter().zip(&mut *applied) {
            self.withdraw(slot, applied);
            rdt.reset(applied.owns_memory.then_some(true));
        }
    }

    fn withdraw(&self, slot: PluginSlot, applied: &mut Applied) {
        self.replace_plan(slot, applied, None);
        self.surveys[slot as usize].replace(None);
        if slot == PluginSlot::Placement {
            self.sources.tasks.has_stale_sleepers.store(false, Relaxed);
            self.sources.clients.reply(&Plan::default(), false);
        }
        self.deferred().housekeeper.request(REVIEW_ALL);
    }

    /// Lets go of the threads that were queued for the view of a plugin which has gone.
    pub(crate) fn drop_unwanted_changes(&self) {
        let tasks = &self.sources.tasks;
        let _applied = self.applied.lock();
        for slot in PluginSlot::ALL {
            let mut active_slots = tasks.subscribers.active_slots();
            if active_slots.all(|active| active != slot) {
                tasks.drain_changes(slot, drop);
            }
        }
    }

    /// Waits until the threads that have been queued for a review so far have had it.
    pub(crate) fn settle(&self) {
        self.deferred().housekeeper.flush();
        self.wait_for_migrations();
    }

    /// Waits for the migrations that have begun, but not for a thread that is kept from running.
    pub(crate) fn wait_for_migrations(&self) {
        self.migrations.wait(REQUEST_TIMEOUT_NS, &|| false);
    }

    /// Waits until no worker is in this module. No review may begin meanwhile or afterwards.
    pub(crate) fn stop_migrations(&self) {
        self.migrations.flush();
    }

    /// Replaces the plan of `claim` with the checked `plan`, which was made for `view`.
    pub(crate) fn apply(
        self: &Arc<Self>,
        claim: &Claim,
        plan: Arc<Plan>,
        survey: Option<Arc<Survey>>,
        keeper: &mut ViewKeeper,
        view: &mut View,
        audit: &mut Audit,
    ) -> Result {
        let (hardware, clients) = (&self.sources.hardware, &self.sources.clients);
        let request = self.rdt_request(claim, &plan, keeper)?;
        let previous = {
            let applied = &mut self.applied.lock()[claim.slot as usize];
            if !claim.is_active() || self.sources.machine.is_suspended() {
                return Ok(());
            }
            if applied.sensors.replace(plan.sensors()) != Some(plan.sensors()) {
                self.set_demand(claim, applied.sensors);
                hardware.update_sensors();
            }
            // Before the windows, so that a sample with a new tag has only the new masks in it.
            hardware.rdt.apply(claim.slot, request);
            self.surveys[claim.slot as usize].replace(survey);
            let previous = self.replace_plan(claim.slot, applied, Some(plan.clone()));
            if claim.slot != PluginSlot::Placement {
                return Ok(());
            }
            previous
        };

        // A thread that joins after the collection is reviewed against the new plan, and so is a
        // sleeper that wakes after it, unless all sleepers turn out to get the plan below.
        let has_stale_sleepers = &self.sources.tasks.has_stale_sleepers;
        has_stale_sleepers.xchg(true, Full);
        if keeper.collect(view) {
            let none = Plan::default();
            let plans = [previous.as_deref().unwrap_or(&none), &*plan];
            if diff::skips_sleepers(plans, view) {
                audit.note_stale_sleepers();
            }
            has_stale_sleepers.store(audit.has_stale_sleepers(), Relaxed);
            self.enforce_changes(plans, keeper, view);
        } else {
            self.review_all();
            clients.wake_all_gated();
        }
        if !self.migrations.are_over(DECISION_TIMEOUT_NS) {
            // Workers can then stop meanwhile.
            self.with_placement(|plan| clients.reply(plan, true));
            let is_cancelled = || !claim.is_active();
            self.migrations.wait(DECISION_TIMEOUT_NS, &is_cancelled);
        }
        self.update_replies();
        Ok(())
    }

    fn rdt_request(
        &self,
        claim: &Claim,
        plan: &Arc<Plan>,
        keeper: &ViewKeeper,
    ) -> Result<RdtRequest> {
        let owns_memory = claim.subscriptions.overlaps(OWNS_MEMORY);
        let mut request = RdtRequest {
            plan: owns_memory.then(|| plan.clone()),
            allotted: List::new(),
            limited: List::new(),
        };
        let mut last = None;
        let ids = plan.allotments().map(|(id, ..)| id);
        for id in ids.filter(|&id| last.replace(id) != Some(id)) {
            if let Some(application) = self.membership.application(id) {
                request.allotted.push(application)?;
            }
        }
        for &(id, limits) in plan.thread_limits() {
            if let Some(thread) = keeper.thread(id).cloned() {
                request.limited.push(LimitedThread { thread, limits })?;
            }
        }
        Ok(request)
    }

    /// Publishes `plan`, and gives the applications their windows and alarms. Returns the previous.
    fn replace_plan(
        &self,
        slot: PluginSlot,
        applied: &mut Applied,
        plan: Option<Arc<Plan>>,
    ) -> Option<Arc<Plan>> {
        if applied.owns_memory {
            self.memory.replace(plan.clone());
        }
        if slot == PluginSlot::Placement {
            self.placement.replace(plan.clone());
            self.sources.tasks.update_yielding(plan.as_deref());
        }
        let previous = core::mem::replace(&mut applied.plan, plan);
        let none = Plan::default();
        let old = previous.as_deref().unwrap_or(&none);
        let new = applied.plan.as_deref().unwrap_or(&none);
        self.update_applications(slot, old, new);
        previous
    }

    /// Tells the processes that have a page what the current plan grants them.
    fn update_replies(&self) {
        self.with_placement(|plan| self.sources.clients.reply(plan, false));
    }

    /// Calls `work` with the plan for placement, if there is one. It stays in force meanwhile.
    fn with_placement(&self, work: impl FnOnce(&Plan)) {
        let applied = self.applied.lock();
        if let Some(plan) = &applied[PluginSlot::Placement as usize].plan {
            work(plan);
        }
    }

    /// Whether `thread` has asked to pass the plan's gate, and has not been admitted.
    pub(crate) fn is_held_at_gate(&self, thread: &ThreadEntry) -> bool {
        let Some(serial) = thread.state.lock().slots.gate_request() else {
            return false;
        };
        let holds =
            |plan: &Arc<Plan>| plan.gates_beacons() && plan.admission(thread.id) != Some(serial);
        self.placement.with(|plan| plan.as_ref().is_some_and(holds))
    }
}
