// SPDX-License-Identifier: GPL-2.0

//! What each active plugin holds: its plan, and the hardware that it uses.

use super::World;
use crate::{
    counters::Counter,
    hardware::meter::{Meter, Order},
    tracker::{Seat, ThreadEntry},
};
use corral_policy::{Counting, Cpu, Plan, Resources, Sensors, Survey};
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    prelude::*,
};

/// The part of the world that belongs to one seat. The default is that of an empty seat.
pub(crate) struct Tenure {
    pub(super) owns_memory: bool,
    /// The framework holds the cache registers meanwhile, for the limits that threads state.
    pub(super) hosts_enclaves: bool,
    pub(super) counting: Counting,
    pub(super) plan: Plan,
    /// Of the decision that made the plan.
    pub(super) survey: Survey,
    /// Nothing is measured until the first plan has said what is wanted.
    sensors: Option<Sensors>,
}

impl Tenure {
    pub(crate) fn new(owns: Resources, counting: Counting) -> Self {
        Self {
            owns_memory: owns.overlaps(Resources::MEMORY),
            hosts_enclaves: false,
            counting,
            plan: Plan::default(),
            survey: Survey::default(),
            sensors: None,
        }
    }
}

impl Default for Tenure {
    fn default() -> Self {
        Self::new(Resources::PLACEMENT, Counting::NONE)
    }
}

#[derive(Default)]
pub(super) struct Tenures(pub(super) [Tenure; Seat::ALL.len()]);

impl Tenures {
    pub(super) fn placement(&self) -> &Plan {
        &self.0[Seat::Placement as usize].plan
    }

    pub(super) fn memory(&self) -> Option<&Plan> {
        let owner = self.0.iter().find(|tenure| tenure.owns_memory);
        let host = || self.0.iter().find(|tenure| tenure.hosts_enclaves);
        owner.or_else(host).map(|tenure| &tenure.plan)
    }

    pub(super) fn want_thread_classes(&self) -> bool {
        let mut sensors = self.0.iter().filter_map(|tenure| tenure.sensors);
        sensors.any(|it| it.thread_classes)
    }
}

impl World {
    /// Hands `seat` over, which undoes all that its last holder did.
    pub(crate) fn set_tenure(&mut self, seat: Seat, tenure: Tenure) {
        let takes_memory = tenure.owns_memory;
        let left = core::mem::replace(&mut self.tenures.0[seat as usize], tenure);
        self.dissolve_enclaves();
        if takes_memory || left.owns_memory {
            self.restart_measuring();
        }
        self.follow_hardware();
        self.enforce_plan(seat, Plan::default());
    }

    /// Replaces the plan of `seat` with the checked `plan`.
    pub(crate) fn apply(&mut self, seat: Seat, plan: Plan, survey: Survey) {
        if self.is_asleep() {
            return;
        }
        self.follow_isolation();
        let sensors = Some(plan.sensors());
        if core::mem::replace(&mut self.tenures.0[seat as usize].sensors, sensors) != sensors {
            self.follow_sensors();
        }
        self.tenures.0[seat as usize].survey = survey;
        self.follow_limits();
        self.enforce_plan(seat, plan);
    }

    /// Puts `seat` back to before its first plan. The hardware is yet to follow.
    pub(super) fn withdraw_plan(&mut self, seat: Seat) {
        let tenure = &mut self.tenures.0[seat as usize];
        (tenure.sensors, tenure.survey) = (None, Survey::default());
        self.enforce_plan(seat, Plan::default());
    }

    /// Gives each CPU the sensors and the port that the plugins need now, and no more.
    pub(super) fn follow_hardware(&mut self) {
        if self.follow_registers().is_err() {
            self.out_of_memory();
        }
        self.partition();
        self.follow_sensors();
    }

    pub(super) fn follow_sensors(&mut self) {
        let mut outcome = self.follow_director();
        for id in (0..nr_cpu_ids()).filter_map(CpuId::from_u32) {
            outcome = outcome.and(self.follow_counters(id));
        }
        if outcome.is_err() {
            self.out_of_memory();
        }
    }

    fn follow_counters(&self, id: CpuId) -> Result {
        let (Some(cpu), Some(slot)) = (Cpu::new(id.as_u32()), self.tracker.meters.get(id)) else {
            return Ok(());
        };
        let (chip, core_type) = (self.platform.chip(), self.machine.core_type(cpu));
        let orders = self.tenures.0.each_ref().map(|tenure| {
            tenure.sensors.map_or_else(Order::default, |mut sensors| {
                sensors.thread_classes &= chip.director.is_on();
                let declared = tenure.counting.on(core_type);
                Order { declared, sensors }
            })
        });
        let wanted = self.machine.usable.contains(cpu) && orders.iter().any(|it| !it.is_empty());
        if wanted && (slot.lock().as_ref()).is_some_and(|meter| meter.serves(core_type, &orders)) {
            return Ok(());
        }
        let outdated = slot.lock().take();
        drop(outdated);
        if wanted {
            let meter = KBox::new(Meter::new(chip, cpu, core_type, orders)?, GFP_KERNEL)?;
            let missing = meter.missing_events() as u64;
            self.tracker
                .counters
                .add(Counter::MissingPerfEvents, missing);
            *slot.lock() = Some(meter);
        }
        Ok(())
    }

    /// Closes every counter, so that the next [`World::follow_hardware`] opens them anew.
    pub(super) fn drop_meters(&self) {
        for slot in self.tracker.meters.iter() {
            let meter = slot.lock().take();
            drop(meter);
        }
    }

    /// Samples `thread` as each plan says.
    pub(super) fn set_windows(&mut self, thread: &ThreadEntry) {
        let application = thread.application().filter(|_| !self.is_asleep());
        let mut outcome = Ok(());
        for (seat, Tenure { counting, plan, .. }) in Seat::ALL.into_iter().zip(&self.tenures.0) {
            let counted = application.filter(|_| !counting.is_none());
            let wanted = counted.map(|it| (counting, plan.window(it).unwrap_or(counting.window)));
            outcome = outcome.and(thread.set_window(thread.task(), seat, wanted));
        }
        if outcome.is_err() {
            self.out_of_memory();
        }
    }
}
