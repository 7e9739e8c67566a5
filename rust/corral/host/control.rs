// SPDX-License-Identifier: GPL-2.0

//! Which plugins are loaded, and which are active.

use super::{activation::ActivePlugin, hooks::InstalledHooks, watchdog::Cause, Host, Plugin};
use crate::{
    error::{error_msg, MsgResult, Quoted},
    slot::{PerSlot, PluginSlot},
    view::Sources,
};
use core::fmt;
use kernel::{prelude::*, str::CString, sync::Arc};

pub(super) struct Control {
    loaded: KVec<Arc<Plugin>>,
    pub(super) active: PerSlot<Option<ActivePlugin>>,
    pub(super) hooks: KBox<InstalledHooks>,
    /// A plugin was ejected, and the operator has not switched since.
    pub(super) failed: bool,
    /// The text for `last_exit`, until it is published.
    pub(super) new_exit: Option<Result<CString>>,
}

impl Control {
    pub(super) fn new(sources: &Sources) -> Result<Self> {
        Ok(Self {
            loaded: KVec::new(),
            active: [None, None],
            hooks: InstalledHooks::new(sources)?,
            failed: false,
            new_exit: None,
        })
    }

    fn active_plugins(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.active.iter().flatten().map(ActivePlugin::plugin)
    }

    /// What `read` says of the active plugin of each slot.
    pub(super) fn per_slot<T>(&self, read: impl Fn(&Plugin) -> T) -> PerSlot<Option<T>> {
        let slots = self.active.each_ref();
        slots.map(|active| Some(read(active.as_ref()?.plugin())))
    }

    fn is_active(&self, plugin: &Arc<Plugin>) -> bool {
        self.active.iter().flatten().any(|active| active.is(plugin))
    }

    pub(super) fn add(&mut self, plugin: Arc<Plugin>) -> Result {
        if self.loaded.iter().any(|other| other.name == plugin.name) {
            pr_err!("a plugin called {} is loaded already\n", plugin.name);
            return Err(EEXIST);
        }
        Ok(self.loaded.push(plugin, GFP_KERNEL)?)
    }

    pub(super) fn remove(&mut self, plugin: &Arc<Plugin>) {
        self.stop(|active| active.is(plugin), "unloaded");
        self.loaded.retain(|other| !Arc::ptr_eq(other, plugin));
    }

    pub(super) fn switch(&mut self, host: &Host, names: &str) -> MsgResult {
        if names.is_empty() {
            return Err(error_msg!(EINVAL, "write the names of plugins, or none"));
        }
        let mut wanted = KVec::new();
        for name in names.split_ascii_whitespace().filter(|_| names != "none") {
            let Some(plugin) = self.loaded.iter().find(|plugin| plugin.name == name) else {
                let name = Quoted(name);
                let error = error_msg!(ENOENT, "no plugin {name} is loaded; see plugins/");
                return Err(error);
            };
            wanted.push(plugin.clone(), GFP_KERNEL)?;
        }
        self.stop(ActivePlugin::is_ejected, "");
        self.activate(host, &wanted)
    }

    pub(super) fn activate_beside_others(
        &mut self,
        host: &Host,
        plugin: &Arc<Plugin>,
    ) -> MsgResult<bool> {
        // A write to `plugin` may have come since it was registered.
        if self.is_active(plugin) {
            return Ok(false);
        }
        self.stop(ActivePlugin::is_ejected, "");
        let mut wanted = KVec::new();
        for plugin in Iterator::chain(self.active_plugins(), [plugin]) {
            wanted.push(plugin.clone(), GFP_KERNEL)?;
        }
        self.activate(host, &wanted).map(|()| true)
    }

    fn activate(&mut self, host: &Host, wanted: &[Arc<Plugin>]) -> MsgResult {
        for (index, plugin) in wanted.iter().enumerate() {
            let mut earlier = wanted.iter().take(index);
            if let Some(conflicting) = earlier.find(|other| other.owns.overlaps(plugin.owns)) {
                let (one, other) = (conflicting.name, plugin.name);
                let error = error_msg!(EBUSY, "{one} and {other} control the same resource");
                return Err(error);
            }
        }

        // Whatever can fail comes before the running plugins are touched.
        let mut ready = KVec::new();
        for plugin in wanted {
            if !self.is_active(plugin) {
                self.hooks.enable_for(plugin.subscriptions)?;
                ready.push(self.prepare(host, plugin)?, GFP_KERNEL)?;
            }
        }
        let is_unwanted = |active: &ActivePlugin| !wanted.iter().any(|plugin| active.is(plugin));
        self.stop(is_unwanted, "switched off");
        self.failed = false;
        for plugin in ready {
            plugin.begin();
            let slot = PluginSlot::of(plugin.plugin().owns);
            self.active[slot as usize] = Some(plugin);
        }
        Ok(())
    }

    /// Lets `plugin` check that it can start. It changes nothing yet.
    fn prepare(&mut self, host: &Host, plugin: &Arc<Plugin>) -> MsgResult<ActivePlugin> {
        let (ready, name) = (ActivePlugin::spawn(host, plugin)?, plugin.name);
        let Some(cause) = ready.await_start() else {
            return Ok(ready);
        };
        if cause.is_crash() {
            self.record_exit(format_args!("{name}: ejected: {cause}"));
        }
        Err(error_msg!(cause.errno(), "{name} cannot start: {cause}"))
    }

    /// Ejects `plugin`, if it is active, for what its code did in another thread.
    pub(super) fn eject(&mut self, plugin: &Arc<Plugin>, cause: Cause) {
        for active in self.active.iter().flatten() {
            if active.is(plugin) {
                active.eject(cause);
            }
        }
    }

    /// Stops the plugins that `predicate` picks. `reason` is recorded if none of them did wrong.
    pub(super) fn stop(&mut self, predicate: impl Fn(&ActivePlugin) -> bool, reason: &str) {
        let slots = self.active.each_mut();
        let stopping = slots.map(|slot| slot.take_if(|active| predicate(active)));
        // Every plan is withdrawn before any thread is waited for.
        stopping.iter().flatten().for_each(ActivePlugin::cancel);
        let mut has_ejected = false;
        for active in stopping.into_iter().flatten() {
            let name = active.plugin().name;
            match active.stop() {
                None | Some(Cause::SysRq) if has_ejected => {}
                None => self.record_exit(format_args!("{name}: {reason}")),
                Some(cause @ Cause::SysRq) => self.record_exit(format_args!("{name}: {cause}")),
                Some(cause) => {
                    (self.failed, has_ejected) = (true, true);
                    pr_warn!("{name} was ejected: {}\n", format_args!("{cause}"));
                    self.record_exit(format_args!("{name}: ejected: {cause}"));
                }
            }
        }
    }

    fn record_exit(&mut self, text: fmt::Arguments<'_>) {
        self.new_exit = Some(CString::try_from_fmt(text));
    }
}
