// SPDX-License-Identifier: GPL-2.0

//! The drivers for counters, Thread Director, and cache and bandwidth control.
//!
//! Each is level-triggered: it is told what the plugins want, and [`Hardware::update`] gives every
//! CPU that and no more.

mod director;
mod hooks;
mod perf;
mod rdt;
mod thermal_listener;

pub(crate) use rdt::{LimitedThread, RdtRequest};

use crate::{
    deferred::COUNTERS,
    machine::{Machine, Topology},
    tasks::Tasks,
};
use corral_policy::{self as policy, ClassScores, Counting, Facilities, List, PerfEvent};
use director::{ThreadDirector, NO_TABLE};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use perf::Perf;
use rdt::Rdt;
use thermal_listener::ThermalListener;

/// The file under `features/` that says whether misses can be counted.
pub(crate) const CACHE_MISSES: &str = "cache_misses";

#[pin_data]
pub(crate) struct Hardware {
    tasks: Arc<Tasks>,
    machine: Arc<Machine>,
    #[pin]
    pub(crate) perf: Perf,
    #[pin]
    pub(crate) rdt: Rdt,
    #[pin]
    director: Mutex<ThreadDirector>,
    #[pin]
    listener: ThermalListener,
}

impl Hardware {
    pub(crate) fn new(tasks: &Arc<Tasks>, machine: &Arc<Machine>) -> Result<Arc<Self>> {
        let hardware = try_pin_init!(Self {
            tasks: tasks.clone(),
            machine: machine.clone(),
            perf <- Perf::new(tasks.clone(), machine.clone()),
            rdt <- Rdt::new(tasks.clone(), machine.clone()),
            director <- new_mutex!(ThreadDirector::new(machine.processor())),
            listener <- ThermalListener::new(),
        });
        Arc::pin_init(hardware, GFP_KERNEL)
    }

    /// Follows a change of the machine. The counters follow in the setup thread.
    pub(crate) fn update(&self) {
        self.rdt.update();
        self.listener.forget_failure();
        self.update_sensors();
    }

    /// Follows a change of what the plans want measured. The same holds for the counters.
    pub(crate) fn update_sensors(&self) {
        self.update_director(&mut self.director.lock());
        self.tasks.deferred.setup.request(COUNTERS);
    }

    /// Opens and closes counters. Only the setup thread calls this.
    pub(crate) fn update_counters(&self) {
        self.update_listener();
        self.perf.update(self.is_director_on());
    }

    /// Has `intel_hfi` run its table while a plan wants classes. The caller holds no lock.
    pub(crate) fn update_listener(&self) {
        let is_wanted = || {
            let has_director = self.director.lock().is_present();
            has_director && self.perf.wants_thread_classes() && !self.machine.must_reset_hardware()
        };
        if self.listener.update(is_wanted, || self.probe_director()) == Err(ENOMEM) {
            self.tasks.deferred.setup_out_of_memory();
        }
    }

    /// Why Thread Director cannot be used. A stopped table is no reason if listening will start it.
    fn director_problem(&self, director: &ThreadDirector) -> Option<&'static str> {
        let can_start = self.listener.can_start_table(self.machine.is_modelled());
        let reason = director.unavailable_reason();
        reason.filter(|&reason| reason != NO_TABLE || !can_start)
    }

    pub(crate) fn is_director_on(&self) -> bool {
        self.director.lock().is_on()
    }

    /// Catches up with `intel_hfi`, which starts and stops its table without a word.
    pub(crate) fn probe_director(&self) {
        self.update_director(&mut self.director.lock());
    }

    fn update_director(&self, director: &mut ThreadDirector) {
        let was_on = director.is_on();
        director.set_processor(self.machine.processor());
        if self.machine.must_reset_hardware() {
            // Left on across a kexec, it would give the next kernel a table of another layout.
            director.turn_off();
        } else {
            let (topology, wanted) = (self.machine.topology(), self.perf.wants_thread_classes());
            let was_listening = self.listener.is_listening();
            let updated = director.update(&topology, &self.machine.usable(), wanted);
            let is_running = director.unavailable_reason() != Some(NO_TABLE);
            self.listener.note_table(is_running, was_listening);
            if updated.is_err() {
                self.tasks.deferred.out_of_memory();
            }
        }
        if director.is_on() != was_on {
            self.tasks.deferred.setup.request(COUNTERS);
        }
    }

    /// Empty unless Thread Director is on.
    pub(crate) fn class_scores(&self, topology: &Topology) -> Result<List<ClassScores>> {
        let mut director = self.director.lock();
        // A table that is there and unused can wait, which spares other packages an interrupt.
        if director.is_on() || self.director_problem(&director).is_some() {
            self.update_director(&mut director);
        }
        director.scores(topology)
    }

    /// Why `facility` cannot be used, if it cannot.
    pub(crate) fn unavailable_reason(&self, facility: Facilities) -> Option<&'static str> {
        match facility {
            Facilities::COUNTERS => self.perf.unavailable_reason(),
            Facilities::THREAD_DIRECTOR => self.director_problem(&self.director.lock()),
            _ => self.rdt.missing(facility).or_else(|| self.rdt.conflict()),
        }
    }

    /// The hardware that works at the moment.
    pub(crate) fn facilities(&self) -> Facilities {
        // Looking for resctrl is slow, so that is done once.
        let mut conflict = None;
        let mut rdt_conflict = || *conflict.get_or_insert_with(|| self.rdt.conflict());
        let mut working = Facilities::NONE;
        for (facility, _) in Facilities::NAMED {
            let reason = match facility {
                Facilities::COUNTERS | Facilities::THREAD_DIRECTOR => {
                    self.unavailable_reason(facility)
                }
                _ => self.rdt.missing(facility).or_else(&mut rdt_conflict),
            };
            if reason.is_none() {
                working = working.and(facility);
            }
        }
        working
    }

    /// Names the first of `needs` that is missing. A plugin that needs counters and is `counting`
    /// misses needs those too.
    pub(crate) fn require(&self, needs: Facilities, counting: &Counting) -> policy::Result {
        for (needed, facility) in Facilities::NAMED {
            if !needs.contains(needed) {
                continue;
            }
            if let Some(reason) = self.unavailable_reason(needed) {
                return Err(policy::Error::Missing { facility, reason });
            }
        }
        let needs_misses =
            needs.contains(Facilities::COUNTERS) && counting.big.contains(&PerfEvent::CacheMisses);
        match self.perf.misses_unavailable_reason() {
            Some(reason) if needs_misses => Err(policy::Error::Missing {
                facility: CACHE_MISSES,
                reason,
            }),
            _ => Ok(()),
        }
    }
}
