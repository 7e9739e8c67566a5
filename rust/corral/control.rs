// SPDX-License-Identifier: GPL-2.0

//! Which plugins are loaded and active, and which hooks that needs.

use crate::{
    framework::Framework,
    plugin::Plugin,
    refusal::{refusal, Outcome, Quoted},
    runner::Runner,
    tracker::{Seat, Tracker, COUNTING, OWNS_MEMORY},
    watchdog::Cause,
};
use core::fmt;
use corral_policy::{CpuSet, Subscriptions};
use kernel::{
    prelude::*,
    str::CString,
    sync::{aref::ARef, Arc},
    task::Task,
};
use kernel_ext::{
    affinity,
    compat::EOPNOTSUPP,
    sched_hooks::{Hook, Hooks},
    sysfs::Directory,
};

/// The hooks that follow tasks and their affinity while anything is attached or active.
const LIFECYCLE: [Hook; 9] = [
    Hook::Exiting,
    Hook::AffinityChanging,
    Hook::AffinityOf,
    Hook::PolicyChanged,
    Hook::Forked,
    Hook::Discarding,
    Hook::Forking,
    Hook::Executed,
    Hook::CgroupChanged,
];
const RUNNABLE: Subscriptions = Subscriptions::ACTIVITY
    .and(Subscriptions::ACTIVE)
    .and(Subscriptions::INACTIVE)
    .and(Subscriptions::RUNNABLE);
const METERED: Subscriptions = COUNTING.and(OWNS_MEMORY);
/// What is sampled on the tick.
const TICKED: Subscriptions = METERED
    .and(Subscriptions::ACTIVITY)
    .and(Subscriptions::TICK);

pub(crate) struct Control {
    loaded: KVec<Arc<Plugin>>,
    /// Indexed by seat.
    active: [Option<Runner>; 2],
    hooks: Hooks<Tracker>,
    /// Some of [`LIFECYCLE`] may be installed.
    has_lifecycle_hooks: bool,
    /// All of them are, and they work.
    following_tasks: bool,
    following_migrations: bool,
    keeping_ticks: bool,
    /// A kernel thread of our own, on which to try the affinity hook.
    pub(crate) test_subject: Option<ARef<Task>>,
    /// `plugins/` in sysfs.
    pub(crate) plugin_files: Option<Directory>,
    pub(crate) last_exit: Option<CString>,
    /// A plugin was ejected, and the operator has not switched since.
    failed: bool,
}

impl Control {
    pub(crate) fn new(tracker: Arc<Tracker>) -> Self {
        Self {
            loaded: KVec::new(),
            active: [None, None],
            hooks: Hooks::new(tracker),
            has_lifecycle_hooks: false,
            following_tasks: false,
            following_migrations: false,
            keeping_ticks: false,
            test_subject: None,
            plugin_files: None,
            last_exit: None,
            failed: false,
        }
    }

    pub(crate) fn active(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.active.iter().flatten().map(Runner::plugin)
    }

    pub(crate) fn state(&self) -> &'static str {
        match self.active().next() {
            _ if self.failed => "failed",
            Some(_) => "running",
            None => "idle",
        }
    }

    pub(crate) fn add(&mut self, plugin: Arc<Plugin>) -> Result {
        if self.loaded.iter().any(|other| other.name == plugin.name) {
            pr_err!("a plugin called {} is loaded already\n", plugin.name);
            return Err(EEXIST);
        }
        Ok(self.loaded.push(plugin, GFP_KERNEL)?)
    }

    pub(crate) fn remove(&mut self, framework: &Framework, plugin: &Arc<Plugin>) {
        self.stop(|it| Arc::ptr_eq(it.plugin(), plugin), "unloaded");
        self.loaded.retain(|other| !Arc::ptr_eq(other, plugin));
        framework.tracker.wake_housekeeper();
    }

    /// Makes the plugins in `names` the active ones.
    pub(crate) fn switch(&mut self, framework: &Arc<Framework>, names: &str) -> Outcome {
        if names.is_empty() {
            return Err(refusal!(EINVAL, "write the names of plugins, or none"));
        }
        let mut wanted = KVec::new();
        for name in names.split_ascii_whitespace().filter(|_| names != "none") {
            let Some(plugin) = self.loaded.iter().find(|plugin| plugin.name == name) else {
                let name = Quoted(name);
                return Err(refusal!(ENOENT, "no plugin {name} is loaded; see plugins/"));
            };
            wanted.push(plugin.clone(), GFP_KERNEL)?;
        }
        self.stop(Runner::is_dismissed, "");
        self.activate(framework, &wanted)
    }

    pub(crate) fn activate_beside_others(
        &mut self,
        framework: &Arc<Framework>,
        plugin: &Arc<Plugin>,
    ) -> Outcome {
        self.stop(Runner::is_dismissed, "");
        let mut wanted = KVec::new();
        for plugin in Iterator::chain(self.active(), [plugin]) {
            wanted.push(plugin.clone(), GFP_KERNEL)?;
        }
        self.activate(framework, &wanted)
    }

    fn activate(&mut self, framework: &Arc<Framework>, wanted: &[Arc<Plugin>]) -> Outcome {
        for (index, plugin) in wanted.iter().enumerate() {
            let mut earlier = wanted.iter().take(index);
            if let Some(rival) = earlier.find(|other| other.owns.overlaps(plugin.owns)) {
                let (one, other) = (rival.name, plugin.name);
                return Err(refusal!(
                    EBUSY,
                    "{one} and {other} control the same resource"
                ));
            }
        }
        // Hooks that end up unused, after a failure too, are the housekeeper's to remove.
        framework.tracker.wake_housekeeper();

        // Whatever can fail comes before the running plugins are touched.
        let mut ready = KVec::new();
        for plugin in wanted {
            if !self.active().any(|active| Arc::ptr_eq(active, plugin)) {
                self.follow_tasks(framework)?;
                self.enable_hooks_for(plugin.subscriptions)?;
                ready.push(self.prepare(framework, plugin)?, GFP_KERNEL)?;
            }
        }
        let unwanted = |it: &Runner| !wanted.iter().any(|plugin| Arc::ptr_eq(plugin, it.plugin()));
        self.stop(unwanted, "switched off");
        self.failed = false;
        framework.tracker.recount_runnable();
        for runner in ready {
            runner.begin();
            let seat = Seat::of(runner.plugin().owns);
            self.active[seat as usize] = Some(runner);
        }
        Ok(())
    }

    /// Lets `plugin` check that it can start. It changes nothing yet.
    fn prepare(&mut self, framework: &Arc<Framework>, plugin: &Arc<Plugin>) -> Outcome<Runner> {
        let (runner, name) = (Runner::spawn(framework, plugin)?, plugin.name);
        let Some(cause) = runner.await_start() else {
            return Ok(runner);
        };
        if cause.is_crash() {
            self.record_exit(format_args!("{name}: ejected: {cause}"));
        }
        Err(refusal!(cause.errno(), "{name} cannot start: {cause}"))
    }

    /// Ejects `plugin`, if it is active, for what its code did in another thread.
    pub(crate) fn eject(&mut self, plugin: &Arc<Plugin>, cause: Cause) {
        let runners = self.active.iter().flatten();
        for runner in runners.filter(|it| Arc::ptr_eq(it.plugin(), plugin)) {
            runner.dismiss(cause);
        }
    }

    /// Clears away the plugins that have been ejected.
    pub(crate) fn reap(&mut self) {
        self.stop(Runner::is_over, "");
    }

    /// Stops the plugins that `doomed` picks. `reason` is recorded if none of them did wrong.
    fn stop(&mut self, doomed: impl Fn(&Runner) -> bool, reason: &str) {
        let runners = self
            .active
            .each_mut()
            .map(|seat| seat.take_if(|it| doomed(it)));
        // Every plan is undone before any thread is waited for.
        runners.iter().flatten().for_each(Runner::cancel);
        let mut has_ejected = false;
        for runner in runners.into_iter().flatten() {
            let name = runner.plugin().name;
            match runner.stop() {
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
        self.last_exit = CString::try_from_fmt(text).ok();
    }

    /// Installs the hooks that any managed task needs. The housekeeper removes them, also after a
    /// failure.
    pub(crate) fn follow_tasks(&mut self, framework: &Framework) -> Outcome {
        if !self.following_tasks {
            self.has_lifecycle_hooks = true;
            LIFECYCLE.iter().try_for_each(|&hook| self.enable(hook))?;
            self.test_affinity_hook(framework)?;
            self.following_tasks = true;
        }
        Ok(())
    }

    /// The hook depends on a function that may be inlined and on a private structure. Without it
    /// a user's own change of affinity would be overwritten.
    fn test_affinity_hook(&self, framework: &Framework) -> Outcome {
        let subject = self.test_subject.as_ref().ok_or(ENODEV)?;
        let _world = framework.world.lock();
        let cpus = CpuSet(affinity::get(subject).allowed);
        match framework.tracker.impose(subject, &cpus)? {
            true => Ok(()),
            false => Err(refusal!(
                EOPNOTSUPP,
                "this kernel hides changes of affinity from ftrace"
            )),
        }
    }

    fn stop_following_tasks(&mut self, framework: &Framework) {
        (self.has_lifecycle_hooks, self.following_tasks) = (false, false);
        LIFECYCLE.iter().for_each(|&hook| self.disable(hook));
        self.hooks.synchronize();
        framework.world.lock().discard_stragglers();
    }

    fn enable_hooks_for(&mut self, subscriptions: Subscriptions) -> Outcome {
        let mut hooks = Self::optional_hooks(subscriptions).filter(|(_, wanted)| *wanted);
        hooks.try_for_each(|(hook, _)| self.enable(hook))
    }

    /// Removes the hooks that nothing needs any more, and follows the machine's core types.
    pub(crate) fn update_hooks(&mut self, framework: &Framework) -> Outcome {
        let (idle, hybrid, has_limits) = {
            let world = framework.world.lock();
            (
                world.is_idle(),
                world.machine.is_hybrid(),
                world.has_limits(),
            )
        };
        let idle = idle && self.active().next().is_none();
        // Removing a function hook waits until every kernel thread has slept. A plugin that spins
        // would make that hang for good, with a lock that the loading of any module needs.
        let is_calm = framework.watchdog.is_calm();
        if idle && is_calm && self.has_lifecycle_hooks {
            self.stop_following_tasks(framework);
        }
        // On a hybrid machine, slots follow their threads' core type.
        let for_slots = match hybrid && !idle {
            true => Subscriptions::MIGRATE,
            false => Subscriptions::NONE,
        };
        let for_slots = match has_limits {
            true => for_slots.and(OWNS_MEMORY),
            false => for_slots,
        };
        let needed = (self.active()).fold(for_slots, |all, it| all.and(it.subscriptions));
        for (hook, _) in Self::optional_hooks(needed).filter(|(_, wanted)| !wanted) {
            if is_calm || !Hooks::<Tracker>::is_on_function(hook) {
                self.disable(hook);
            }
        }
        let needs_ticks = needed.overlaps(TICKED);
        if core::mem::replace(&mut self.keeping_ticks, needs_ticks) != needs_ticks {
            framework.world.lock().keep_ticks(needs_ticks);
        }
        self.enable_hooks_for(needed)?;
        if has_limits {
            framework.world.lock().host_enclaves();
        }
        let migrations = needed.overlaps(Subscriptions::MIGRATE);
        if !core::mem::replace(&mut self.following_migrations, migrations) && migrations {
            framework.world.lock().refresh_slots();
        }
        Ok(())
    }

    fn optional_hooks(needed: Subscriptions) -> impl Iterator<Item = (Hook, bool)> {
        let hooks = [
            (Hook::Switching, METERED.and(RUNNABLE)),
            (Hook::Mounting, OWNS_MEMORY),
            (Hook::Woken, RUNNABLE),
            (Hook::Migrating, Subscriptions::MIGRATE),
            (Hook::Tick, TICKED),
        ];
        (hooks.into_iter()).map(move |(hook, serves)| (hook, needed.overlaps(serves)))
    }

    fn enable(&mut self, hook: Hook) -> Outcome {
        let enabled = self.hooks.enable(hook, true);
        enabled.map_err(|errno| refusal!(errno, "the kernel refused the hook {hook:?}: {errno:?}"))
    }

    fn disable(&mut self, hook: Hook) {
        if let Err(errno) = self.hooks.enable(hook, false) {
            kernel::pr_warn_once!("cannot remove the hook {hook:?}: {errno:?}\n");
        }
    }
}
