// SPDX-License-Identifier: GPL-2.0

//! Fills in the parts of a view from the kernel's state.

use super::{
    cgroups::{priority_of, Cgroups},
    index::AwakeApplication,
    memory::MemoryLocator,
    Sources,
};
use crate::{
    machine::Topology,
    slot::PluginSlot,
    tasks::{Tasks, ThreadEntry},
};
use corral_policy::{self as policy, Cpu, CpuSet, List, Name, Role, Thread, UnmanagedLoad, View};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, rcu},
    task::Task,
};
use kernel_ext::{
    cgroup::Cgroup,
    task::{self, TaskExt},
};

/// A longer path is cut short.
const MAX_PATH_BYTES: usize = 1024;

#[inline(never)]
pub(super) fn machine(view: &mut View, topology: &Topology) -> Result {
    view.cpus = topology.usable;
    view.big_cpus = topology.big & view.cpus;
    view.slow_cpus = topology.slow & view.cpus;
    view.siblings = topology.siblings.try_clone()?;
    view.sibling_cpus = view.siblings.later(&view.cpus);
    view.groups = List::collect(topology.groups.iter().copied())?;
    view.nodes = topology.describe_nodes()?;
    view.cache_bytes = topology.cache_bytes;
    // They follow with the facilities.
    view.caches.clear();
    Ok(())
}

#[inline(never)]
pub(super) fn unmanaged(
    view: &mut View,
    tasks: &Tasks,
    slot: PluginSlot,
    cgroups: &mut Cgroups,
) -> Result {
    view.unmanaged_ns.clear();
    view.unmanaged.clear();
    for cpu in view.cpus.iter() {
        let Some(load) = tasks.unmanaged.read(slot, cpu, view.window_ends) else {
            continue;
        };
        if load.ran_ns != 0 {
            view.unmanaged_ns.push((cpu, load.ran_ns))?;
        }
        // Plugins run in the first pid namespace.
        let task = task::by_pid(load.last_pid).filter(|task| !task.is_exiting());
        let mut priority = task.as_ref().map(|task| priority_of(task, None));
        if let (Some(task), Some(priority)) = (&task, &mut priority) {
            priority.cgroup = cgroups.add(task, usize::MAX)?;
        }
        view.unmanaged.push(UnmanagedLoad {
            cpu,
            runnable_ns: load.runnable_ns,
            priority,
        })?;
    }
    Ok(())
}

/// Describes threads and applications, for one update of a view.
pub(super) struct Describer<'a> {
    pub(super) sources: &'a Sources,
    pub(super) cgroups: &'a mut Cgroups,
    pub(super) memory: &'a MemoryLocator,
    pub(super) cpus: CpuSet,
    pub(super) window_ends: bool,
    pub(super) slot: Option<PluginSlot>,
    pub(super) has_activity: bool,
}

impl Describer<'_> {
    /// One that `is_idle` becomes a sleeper, unless it turns out to be running.
    #[inline(never)]
    pub(super) fn thread(
        &mut self,
        record: &ThreadEntry,
        thread: &mut Thread,
        is_idle: bool,
    ) -> Result {
        let (task, hardware) = (record.task(), &self.sources.hardware);
        let mut state = record.state.lock();
        let times = state.account_times(record);
        thread.allowed = state.affinity.own() & self.cpus;
        thread.hints = state.slots.hints();
        let is_privileged = state.slots.are_privileged();
        let own = state.priority.map(|priority| priority.own);
        let lacks_sampling = |slot| hardware.perf.lacks_sampling(slot, &state);
        let lacks_sampling = self.slot.is_some_and(lacks_sampling);
        drop(state);

        if !is_privileged {
            hardware.rdt.restrict(&mut thread.hints);
        }
        thread.pid = task.process_id() as u32;
        thread.is_main = task.pid() == task.process_id();
        thread.cpu = Cpu::new(task.cpu()).unwrap_or_default();
        thread.movable = task.is_movable();
        thread.runnable = task.is_runnable() || task.is_unborn();
        (thread.run_time_ns, thread.wait_ns) = (times.run_ns, times.wait_ns);
        thread.priority = priority_of(task, own);
        thread.priority.cgroup = self.cgroups.add(task, usize::MAX)?;
        let needs_sampling = lacks_sampling && (thread.runnable || !is_idle);
        if needs_sampling && hardware.perf.update_sampling(record, true).is_err() {
            self.sources.tasks.deferred.out_of_memory();
        }
        Ok(())
    }

    /// `member` is one of its threads. One that `is_idle` keeps nothing of its last window.
    #[inline(never)]
    pub(super) fn application(
        &mut self,
        awake: &mut AwakeApplication,
        member: &Task,
        app: &mut policy::Application,
        is_idle: bool,
    ) -> Result {
        let record = &*awake.record;
        app.user = record.user();
        app.hints.sort_by_key(|hints| hints.pid);
        app.role = if record.borrows.load(Relaxed) || app.is_malleable() {
            Role::Borrower
        } else {
            Role::Lender
        };
        (app.yields, app.usage) = (record.yields.load(Relaxed), record.times.usage());
        app.samples.clear();
        (app.occupancy_bytes, app.bandwidth_mbps) = self.sources.hardware.rdt.usage(app.id);
        if let (Some(slot), true) = (self.slot, self.has_activity) {
            let window_ends = self.window_ends || is_idle;
            record.load.read(slot, window_ends, &mut app.activity)?;
        }
        if is_idle {
            (app.activity, app.samples, app.hints) = Default::default();
            (app.occupancy_bytes, app.bandwidth_mbps) = (None, None);
        }

        let Some(process) = &record.process else {
            let components = record.path.rsplit(|&byte| byte == b'/');
            let mut components = components.filter(|name| !name.is_empty());
            awake.cpu_cgroup = self.cgroups.add(member, components.clone().count())?;
            rename(&mut app.name, components.next().unwrap_or(b"/"))?;
            return rename(&mut app.cgroup, &record.path);
        };
        // The children of a process that has ended keep its name.
        let live = process.live_thread();
        let command = live.as_ref().unwrap_or(process).name();
        let name = command.split(|&byte| byte == 0).next();
        rename(&mut app.name, name.unwrap_or_default())?;
        let task = live.as_deref().unwrap_or(member);
        awake.cpu_cgroup = self.cgroups.add(task, usize::MAX)?;
        let cgroup_id = Cgroup::of(task, &rcu::read_lock()).id();
        if awake.cgroup_id != cgroup_id {
            read_cgroup_path(task, &mut app.cgroup)?;
            awake.cgroup_id = cgroup_id;
        }
        Ok(())
    }
}

#[inline(never)]
fn read_cgroup_path(task: &Task, name: &mut Name) -> Result {
    let mut buffer = [0; MAX_PATH_BYTES];
    let path = Cgroup::of(task, &rcu::read_lock()).path(&mut buffer);
    rename(name, path)
}

fn rename(name: &mut Name, bytes: &[u8]) -> Result {
    if name.bytes() != bytes {
        *name = Name::new(bytes)?;
    }
    Ok(())
}
