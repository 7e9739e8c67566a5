// SPDX-License-Identifier: GPL-2.0

//! The thread in which an active plugin runs, from its start to its end.

use super::{
    plugin::{Instance, Plugin},
    watchdog::{Call, Cause, Job, PluginThread, Watchdog},
    Host, Recorder,
};
use crate::{
    deferred::NOW,
    enforce::{Claim, Enforcer},
    error::MsgResult,
    slot::PluginSlot,
    tasks::{Tasks, COUNTING, OWNS_MEMORY},
    time::now_ns,
    view::{empty_view, ViewKeeper},
};
use corral_policy::{self as policy, Subscriptions, View};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Completion, Mutex,
    },
};

/// A plugin's thread. It is *ready* once made and *running* after [`ActivePlugin::begin`]; dropping
/// it undoes its plan and stops the plugin.
pub(super) struct ActivePlugin {
    activation: Arc<Activation>,
    thread: Arc<PluginThread>,
    watchdog: Arc<Watchdog>,
}

/// What the thread shares with its owner.
#[pin_data]
pub(super) struct Activation {
    pub(super) enforcer: Arc<Enforcer>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) plugin: Arc<Plugin>,
    pub(super) claim: Claim,
    /// Only the thread locks this until it has ended, and never across a call into the plugin. It
    /// is here so that a thread which panics or stalls there keeps no task in memory.
    #[pin]
    pub(super) keeper: Mutex<ViewKeeper>,
    #[pin]
    ready: Completion,
    /// Completed once it has its slot or is cancelled.
    #[pin]
    activated: Completion,
    /// Completed once nothing delays its first decision, or it is cancelled. Whoever waits for this
    /// must not keep the plugin, whose module may go meanwhile.
    prepared: Arc<Completion>,
    /// Its number in a recording, or 0.
    pub(super) recorded_as: Atomic<u64>,
}

impl ActivePlugin {
    pub(super) fn spawn(host: &Host, plugin: &Arc<Plugin>) -> MsgResult<Self> {
        let (slot, sources) = (PluginSlot::of(plugin.owns), &host.enforcer.sources);
        let (subscribers, subscriptions) = (&sources.tasks.subscribers, plugin.subscriptions);
        subscribers.allocate_queues(slot, subscriptions)?;
        let has_activity = subscriptions.overlaps(Subscriptions::ACTIVITY);
        let claim = host.enforcer.claim(slot, subscriptions, plugin.counting);
        let keeper = ViewKeeper::new(sources.clone(), Some(slot), has_activity);
        let prepared = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let activation = pin_init!(Activation {
            enforcer: host.enforcer.clone(),
            recorder: host.recorder.clone(),
            plugin: plugin.clone(),
            claim,
            keeper <- new_mutex!(keeper),
            ready <- Completion::new(),
            activated <- Completion::new(),
            prepared,
            recorded_as: Atomic::new(0),
        });
        let activation = Arc::pin_init(activation, GFP_KERNEL)?;
        let thread = host.watchdog.spawn(plugin, activation.clone())?;
        Ok(Self {
            activation,
            thread,
            watchdog: host.watchdog.clone(),
        })
    }

    /// Returns why the plugin cannot start, if it cannot.
    pub(super) fn await_start(&self) -> Option<Cause> {
        self.activation.ready.wait_for_completion();
        self.thread.cause()
    }

    /// Starts the decisions. The plugin's slot must be free.
    pub(super) fn begin(&self) {
        self.activation.enforcer.activate(&self.activation.claim);
        self.activation.activated.complete_all();
    }

    /// What to wait for, without a lock, until the peak bandwidth has been measured for it.
    pub(super) fn prepared(&self) -> Arc<Completion> {
        self.activation.prepared.clone()
    }

    pub(super) fn plugin(&self) -> &Arc<Plugin> {
        &self.activation.plugin
    }

    pub(super) fn is(&self, plugin: &Arc<Plugin>) -> bool {
        Arc::ptr_eq(self.plugin(), plugin)
    }

    /// Whether it has been ejected, though its thread may still be busy.
    pub(super) fn is_ejected(&self) -> bool {
        self.thread.cause().is_some()
    }

    /// Whether it has been ejected, and [`ActivePlugin::stop`] would wait for none of its code.
    pub(super) fn is_over(&self) -> bool {
        self.thread.is_over()
    }

    /// Undoes its plan and tells it to end.
    pub(super) fn cancel(&self) {
        self.activation.cancel();
    }

    /// The same, as an ejection.
    pub(super) fn eject(&self, cause: Cause) {
        self.thread.eject(cause);
    }

    /// Returns what went wrong with the plugin, up to and including its end.
    pub(super) fn stop(self) -> Option<Cause> {
        let thread = self.thread.clone();
        drop(self);
        thread.cause()
    }
}

impl Drop for ActivePlugin {
    fn drop(&mut self) {
        let activation = &*self.activation;
        activation.cancel();
        self.watchdog.release(&self.thread);
        // A thread that has died in the framework's own code still holds the lock.
        if let Some(mut keeper) = activation.keeper.try_lock() {
            keeper.clear();
        }
        let (recorder, run) = (&activation.recorder, activation.recorded_as.load(Relaxed));
        match self.thread.cause() {
            None => recorder.stopped(run, format_args!("switched off or unloaded")),
            Some(cause @ Cause::SysRq) => recorder.stopped(run, format_args!("{cause}")),
            Some(cause) => recorder.stopped(run, format_args!("ejected: {cause}")),
        }
    }
}

impl Job for Activation {
    fn run(&self, thread: &PluginThread) {
        let mut instance = None;
        if let Err(error) = self.serve(thread, &mut instance) {
            // Otherwise the watchdog is about to give the real cause.
            if !thread.is_abandoned() {
                thread.eject(Cause::Failed(error));
            }
        }
        let _ = thread.call(Call::Stopping, || Ok(instance.take().map(drop)));
    }

    fn cancel(&self) {
        self.enforcer.cancel(&self.claim);
        self.ready.complete_all();
        self.activated.complete_all();
        self.prepared.complete_all();
    }

    fn ended(&self) {
        self.tasks().deferred.setup.request(NOW);
    }
}

impl Activation {
    pub(super) fn tasks(&self) -> &Tasks {
        &self.enforcer.sources.tasks
    }

    /// The instance is left in `slot`, since dropping it is a call into the plugin too.
    fn serve(
        &self,
        thread: &PluginThread,
        slot: &mut Option<KBox<dyn Instance>>,
    ) -> policy::Result {
        let hardware = &self.enforcer.sources.hardware;
        if self.plugin.subscriptions.overlaps(COUNTING) {
            hardware.perf.probe();
        }
        if self.plugin.subscriptions.overlaps(OWNS_MEMORY) {
            hardware.rdt.probe();
        }
        let (instance, _) = self.start(thread, slot)?;
        self.ready.complete_all();
        self.activated.wait_for_completion();
        let is_cancelled = || !self.claim.is_active();
        if self.plugin.needs_peak() && !is_cancelled() {
            self.enforcer.sources.machine.ensure_peak(&is_cancelled);
        }
        self.prepared.complete_all();
        if is_cancelled() {
            return Ok(());
        }
        self.decide_until_stopped(thread, instance)
    }

    /// Makes an instance in `slot` and starts it. Returns it with the view that it has accepted.
    pub(super) fn start<'a>(
        &self,
        thread: &PluginThread,
        slot: &'a mut Option<KBox<dyn Instance>>,
    ) -> policy::Result<(&'a mut KBox<dyn Instance>, KBox<View>)> {
        let out_of_memory = |_| policy::Error::OutOfMemory;
        let sources = &self.enforcer.sources;
        sources
            .hardware
            .require(self.plugin.needs, &self.plugin.counting)?;
        let mut view = empty_view().map_err(out_of_memory)?;
        view.now_ns = now_ns();
        ViewKeeper::new(sources.clone(), None, false)
            .update(&mut view)
            .map_err(out_of_memory)?;
        let instance = thread.call(Call::Starting, || {
            let instance = slot.insert((self.plugin.create)().map_err(out_of_memory)?);
            instance.start(&view)?;
            Ok(instance)
        })?;
        Ok((instance, view))
    }
}
