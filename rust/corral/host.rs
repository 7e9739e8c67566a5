// SPDX-License-Identifier: GPL-2.0

//! Hosts plugins: loads, activates, runs, watches and ejects them.

mod activation;
mod control;
mod decisions;
mod hooks;
mod instance;
mod plugin;
mod recording;
mod text;
mod validate;
mod watchdog;

pub(crate) use plugin::Plugin;
pub(crate) use recording::Recorder;
pub(crate) use text::TextSnapshot;
pub(crate) use watchdog::WatchdogThread;

use crate::{
    deferred::{Deferred, NOW, RETRY, SOON},
    enforce::Enforcer,
    error::MsgResult,
    slot::PerSlot,
};
use activation::ActivePlugin;
use control::Control;
use core::fmt;
use kernel::{
    new_mutex, new_spinlock,
    prelude::*,
    str::CString,
    sync::{Arc, Mutex, SpinLock},
    task::Task,
};
use watchdog::Watchdog;

#[pin_data]
pub(crate) struct Host {
    enforcer: Arc<Enforcer>,
    pub(crate) watchdog: Arc<Watchdog>,
    pub(crate) recorder: Arc<Recorder>,
    /// Orders the operators' requests. Its holder waits for plugins to start and stop, so no
    /// reader, plugin, ejection or hotplug callback takes it.
    #[pin]
    control: Mutex<Control>,
    #[pin]
    status: SpinLock<Status>,
}

/// What sysfs shows, as of the end of the last request.
#[derive(Default)]
struct Status {
    /// A name is in its plugin's module, and is gone from here before that is.
    active: PerSlot<Option<&'static str>>,
    needs_peak: bool,
    /// A plugin was ejected, and the operator has not switched since.
    failed: bool,
    last_exit: Option<CString>,
}

impl Host {
    pub(crate) fn new(enforcer: &Arc<Enforcer>) -> impl PinInit<Self, Error> + '_ {
        let tasks = &enforcer.sources.tasks;
        try_pin_init!(Self {
            enforcer: enforcer.clone(),
            watchdog: Watchdog::new(tasks.clone())?,
            recorder: Recorder::new(tasks.clone())?,
            control <- new_mutex!(Control::new(&enforcer.sources)?),
            status <- new_spinlock!(Status::default()),
        })
    }

    fn deferred(&self) -> &Deferred {
        &self.enforcer.sources.tasks.deferred
    }

    /// Names a kernel thread of Corral's own, on which to try the affinity hook.
    pub(crate) fn set_test_subject(&self, task: &Task) {
        self.control.lock().hooks.test_subject = Some(task.into());
    }

    pub(crate) fn show_active(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        let status = self.status.lock();
        let mut names = status.active.iter().flatten();
        out.write_str(names.next().unwrap_or(&"none"))?;
        names.try_for_each(|name| write!(out, " {name}"))
    }

    pub(crate) fn state(&self) -> &'static str {
        let status = self.status.lock();
        match status.active {
            _ if status.failed => "failed",
            [None, None] => "idle",
            _ => "running",
        }
    }

    /// Whether an active plugin needs the peak bandwidth.
    pub(crate) fn needs_peak(&self) -> bool {
        self.status.lock().needs_peak
    }

    pub(crate) fn show_last_exit(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        let status = self.status.lock();
        let text = status.last_exit.as_ref();
        let text = text.and_then(|text| text.to_str().ok());
        write!(out, "{:.1000}", text.unwrap_or(""))
    }

    pub(crate) fn add(&self, plugin: Arc<Plugin>) -> Result {
        self.control.lock().add(plugin)
    }

    pub(crate) fn remove(&self, plugin: &Arc<Plugin>) {
        self.request(|control| control.remove(plugin));
    }

    /// Makes the plugins in `names` the active ones.
    pub(crate) fn switch(&self, names: &str) -> MsgResult {
        self.request(|control| control.switch(self, names))
    }

    /// Activates `plugin` if its resources are free. Says whether it was not active before.
    pub(crate) fn activate_beside_others(&self, plugin: &Arc<Plugin>) -> MsgResult<bool> {
        self.request(|control| control.activate_beside_others(self, plugin))
    }

    /// Runs `request`, and then waits, without the lock, for what it has undone and started.
    fn request<R>(&self, request: impl FnOnce(&mut Control) -> R) -> R {
        let mut control = self.control.lock();
        let result = request(&mut control);
        self.publish(&mut control);
        let slots = control.active.each_ref();
        let prepared = slots.map(|active| active.as_ref().map(ActivePlugin::prepared));
        drop(control);
        for completion in prepared.iter().flatten() {
            completion.wait_for_completion();
        }
        self.enforcer.settle();
        // This also removes the hooks that have ended up unused, after a failure too.
        self.deferred().setup.flush();
        result
    }

    fn publish(&self, control: &mut Control) {
        let mut status = self.status.lock();
        status.active = control.per_slot(|plugin| plugin.name);
        status.needs_peak = control.per_slot(Plugin::needs_peak).contains(&Some(true));
        status.failed = control.failed;
        if let Some(text) = control.new_exit.take() {
            status.last_exit = text.ok();
        }
    }

    /// Makes a `change` of the rules that may bring threads under management, with the hooks to
    /// follow them. Those stay for as long as there is a rule or a tracked thread.
    pub(crate) fn with_hooks<R>(&self, change: impl FnOnce() -> MsgResult<R>) -> MsgResult<R> {
        let mut control = self.control.lock();
        self.deferred().setup.request(SOON);
        control.hooks.follow_tasks().and_then(|()| change())
    }

    /// The setup thread's part: clears away ejected plugins, and updates the hooks.
    pub(crate) fn maintain(&self) {
        let setup = &self.deferred().setup;
        // The holder may be waiting for a plugin that waits for this thread.
        let Some(mut control) = self.control.try_lock() else {
            return setup.request(SOON);
        };
        if control.active.iter().flatten().any(ActivePlugin::is_over) {
            // So that `state` says `failed` only once all is undone.
            drop(control);
            self.enforcer.settle();
            self.enforcer.sources.hardware.update_counters();
            let Some(relocked) = self.control.try_lock() else {
                return setup.request(SOON);
            };
            control = relocked;
            control.stop(ActivePlugin::is_over, "");
            self.publish(&mut control);
            setup.request(NOW);
        }

        let active = control.per_slot(|plugin| plugin.subscriptions);
        let has_rules = self.enforcer.membership.has_rules();
        let is_quiescent = self.watchdog.is_quiescent();
        let updated = control.hooks.update(active, has_rules, is_quiescent);
        drop(control);
        match updated {
            Ok(true) => self.enforcer.refresh_slots(),
            Ok(false) => {}
            Err(_) => setup.request(RETRY),
        }
    }
}
