// SPDX-License-Identifier: GPL-2.0

//! Decides: the thread in which an active plugin runs, from its start to its end.

mod consultation;
mod decisions;

use crate::{
    framework::Framework,
    plugin::{Instance, Plugin},
    refusal::Outcome,
    tracker::{now_ns, tick_ns, Seat, COUNTING, OWNS_MEMORY, STOP},
    watchdog::{Call, Cause, Job, Ward},
    world::Tenure,
};
use corral_policy::{self as policy, Subscriptions, View};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc, Completion,
    },
    time::Jiffies,
};
use kernel_ext::{doorbell::Doorbell, task::TaskExt};

/// High enough to get a CPU at once among busy programs, yet no threat to real-time tasks.
pub(crate) const NICE: i8 = -20;

/// Sleeps for at least as long as the caller has run since `run_time_ns`, so that a storm of
/// requests cannot take a whole CPU. Returns false if it was told to stop.
pub(crate) fn rest(doorbell: &Doorbell, run_time_ns: u64) -> bool {
    let worked_ns = current!().run_time_ns().saturating_sub(run_time_ns);
    doorbell.wait(STOP, jiffies(worked_ns).max(1)) == 0
}

pub(crate) fn jiffies(ns: u64) -> Jiffies {
    ns.div_ceil(tick_ns()) as Jiffies
}

/// A plugin's thread. It is *ready* once made and *running* after [`Runner::begin`]; dropping it
/// undoes its plan and stops the plugin.
pub(crate) struct Runner {
    run: Arc<Run>,
    ward: Arc<Ward>,
}

#[pin_data]
struct Run {
    framework: Arc<Framework>,
    plugin: Arc<Plugin>,
    #[pin]
    ready: Completion,
    /// Completed once it is seated or cancelled.
    #[pin]
    verdict: Completion,
    /// These two change only under the world's lock.
    is_seated: AtomicFlag,
    is_cancelled: AtomicFlag,
    /// Its number in a recording, or 0.
    recorded_as: Atomic<u64>,
}

impl Runner {
    pub(crate) fn spawn(framework: &Arc<Framework>, plugin: &Arc<Plugin>) -> Outcome<Self> {
        let subscribers = &framework.tracker.subscribers;
        subscribers.allocate_queues(Seat::of(plugin.owns), plugin.subscriptions)?;
        let run = pin_init!(Run {
            framework: framework.clone(),
            plugin: plugin.clone(),
            ready <- Completion::new(),
            verdict <- Completion::new(),
            is_seated: AtomicFlag::new(false),
            is_cancelled: AtomicFlag::new(false),
            recorded_as: Atomic::new(0),
        });
        let run = Arc::pin_init(run, GFP_KERNEL)?;
        let ward = framework.watchdog.spawn(plugin, run.clone())?;
        Ok(Self { run, ward })
    }

    /// Returns why the plugin cannot start, if it cannot.
    pub(crate) fn await_start(&self) -> Option<Cause> {
        self.run.ready.wait_for_completion();
        self.ward.cause()
    }

    /// Starts the decisions. The plugin's seat must be free.
    pub(crate) fn begin(&self) {
        let run = &self.run;
        let mut world = run.framework.world.lock();
        if !run.is_cancelled.load(Relaxed) {
            let subscribers = &run.framework.tracker.subscribers;
            subscribers.subscribe(run.seat(), run.plugin.subscriptions);
            world.set_tenure(
                run.seat(),
                Tenure::new(run.plugin.owns, run.plugin.counting),
            );
            run.is_seated.store(true, Relaxed);
        }
        run.verdict.complete_all();
    }

    pub(crate) fn plugin(&self) -> &Arc<Plugin> {
        &self.run.plugin
    }

    /// Whether it has been ejected, though its thread may still be busy.
    pub(crate) fn is_dismissed(&self) -> bool {
        self.ward.cause().is_some()
    }

    /// Whether it has been ejected, and [`Runner::stop`] would wait for none of its code.
    pub(crate) fn is_over(&self) -> bool {
        self.ward.is_over()
    }

    /// Undoes its plan and tells it to end.
    pub(crate) fn cancel(&self) {
        self.run.cancel();
    }

    /// The same, as an ejection.
    pub(crate) fn dismiss(&self, cause: Cause) {
        self.ward.dismiss(cause);
    }

    /// Returns what went wrong with the plugin, up to and including its end.
    pub(crate) fn stop(self) -> Option<Cause> {
        let ward = self.ward.clone();
        drop(self);
        ward.cause()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.run.cancel();
        self.run.framework.watchdog.release(&self.ward);
        let (recorder, run) = (
            &self.run.framework.recorder,
            self.run.recorded_as.load(Relaxed),
        );
        match self.ward.cause() {
            None => recorder.stopped(run, format_args!("switched off or unloaded")),
            Some(cause @ Cause::SysRq) => recorder.stopped(run, format_args!("{cause}")),
            Some(cause) => recorder.stopped(run, format_args!("ejected: {cause}")),
        }
    }
}

impl Job for Run {
    fn run(&self, ward: &Ward) {
        let mut instance = None;
        if let Err(error) = self.serve(ward, &mut instance) {
            // Otherwise the watchdog is about to give the real cause.
            if !ward.is_abandoned() {
                ward.dismiss(Cause::Failed(error));
            }
        }
        let _ = ward.call(Call::Stopping, || Ok(instance.take().map(drop)));
    }

    fn cancel(&self) {
        let mut world = self.framework.world.lock();
        self.is_cancelled.store(true, Relaxed);
        if self.is_seated.xchg(false, Relaxed) {
            world.set_tenure(self.seat(), Tenure::default());
            let subscribers = &self.framework.tracker.subscribers;
            subscribers.subscribe(self.seat(), Subscriptions::NONE);
            self.doorbell().ring(STOP);
        }
        self.ready.complete_all();
        self.verdict.complete_all();
    }

    fn ended(&self) {
        self.framework.tracker.wake_housekeeper();
    }
}

impl Run {
    fn seat(&self) -> Seat {
        Seat::of(self.plugin.owns)
    }

    fn doorbell(&self) -> &Doorbell {
        self.framework.tracker.subscribers.doorbell(self.seat())
    }

    /// The instance is left in `slot`, since dropping it is a call into the plugin too.
    fn serve(&self, ward: &Ward, slot: &mut Option<KBox<dyn Instance>>) -> policy::Result {
        self.probe_hardware();
        let instance = self.start(ward, &mut View::default(), slot)?;
        self.ready.complete_all();
        self.verdict.wait_for_completion();
        match self.is_seated.load(Relaxed) {
            true => self.decide_until_stopped(ward, instance),
            false => Ok(()),
        }
    }

    fn probe_hardware(&self) {
        let mut world = self.framework.world.lock();
        if self.plugin.subscriptions.overlaps(COUNTING) {
            world.probe_counters();
        }
        if self.plugin.subscriptions.overlaps(OWNS_MEMORY) {
            world.probe_registers();
        }
    }

    /// Makes an instance in `slot`, and starts it with the empty `view`, once that is filled.
    fn start<'a>(
        &self,
        ward: &Ward,
        view: &mut View,
        slot: &'a mut Option<KBox<dyn Instance>>,
    ) -> policy::Result<&'a mut KBox<dyn Instance>> {
        let out_of_memory = |_| policy::Error::OutOfMemory;
        view.now_ns = now_ns();
        {
            let mut world = self.framework.world.lock();
            world.require(self.plugin.needs)?;
            world.fill_view(view, None).map_err(out_of_memory)?;
        }
        ward.call(Call::Starting, || {
            let instance = slot.insert((self.plugin.create)().map_err(out_of_memory)?);
            instance.start(view)?;
            Ok(instance)
        })
    }
}
