// SPDX-License-Identifier: GPL-2.0

//! What a policy sees of the machine and its programs.

use super::{
    process::Process,
    scheduler::{cpu, Scheduler},
    Setup,
};
use crate::{
    instance::{application_id, thread_id},
    topology::uniform_view,
};
use corral_policy::{
    Activity, Application, Cpu, CpuSet, List, Name, ProcessHints, Result, Role, Siblings, Thread,
    View,
};

/// The times since which a thread, and an application, must have been runnable to be awake.
#[derive(Clone, Copy, Default)]
pub(super) struct AwakeSince {
    pub(super) thread_ns: u64,
    pub(super) application_ns: u64,
}

pub(super) fn observe(
    setup: &Setup,
    processes: &[Process],
    scheduler: &Scheduler,
    since: AwakeSince,
) -> Result<View> {
    let mut view = uniform_view(setup.groups, setup.cpus() / setup.groups)?;
    let (cpus, width) = (view.cpus, setup.cpus_per_core());
    let core_of = |cpu: Cpu| {
        let first = cpu.number() / width * width;
        (first..first + width).filter_map(Cpu::new).collect()
    };
    view.siblings = Siblings::new(&cpus, core_of)?;
    view.sibling_cpus = view.siblings.later(&cpus);
    view.now_ns = scheduler.now_ns;

    let mut awake = List::new();
    for (index, process) in processes.iter().enumerate() {
        let app = application(index, process, scheduler, cpus, since.thread_ns)?;
        let has_run = |task| was_runnable(scheduler, task, since.application_ns);
        if !app.hints.is_empty() || process.tasks.clone().any(has_run) {
            awake.push(index as u32)?;
        }
        if let (Some(cgroup), [_, ..]) = (process.cgroup, app.awake_threads()) {
            view.cgroups.push(cgroup)?;
        }
        view.applications.push(app)?;
    }
    view.awake = Some(awake);
    Ok(view)
}

fn was_runnable(scheduler: &Scheduler, task: usize, since_ns: u64) -> bool {
    let task = &scheduler.tasks[task];
    task.is_runnable || task.asleep_since_ns >= since_ns
}

fn application(
    index: usize,
    process: &Process,
    scheduler: &Scheduler,
    allowed: CpuSet,
    awake_since_ns: u64,
) -> Result<Application> {
    let (program, pid) = (process.program, thread_id(process.tasks.start).0 as u32);
    let thread = |number: usize| {
        let task = &scheduler.tasks[number];
        Thread {
            id: thread_id(number),
            pid,
            is_main: number == process.tasks.start,
            cpu: cpu(task.cpu),
            allowed,
            movable: true,
            runnable: task.is_runnable,
            run_time_ns: task.run_time_ns,
            priority: process.own_priority(),
            wait_ns: task.wait_ns,
            ..Thread::default()
        }
    };
    let is_awake = |&task: &usize| was_runnable(scheduler, task, awake_since_ns);
    let (awake, sleepers): (Vec<_>, Vec<_>) = process.tasks.clone().partition(is_awake);
    let hints = (program.role == Role::Borrower).then(|| ProcessHints {
        pid,
        malleable: true,
        max_threads: Some(program.threads),
        ..ProcessHints::default()
    });
    let cgroup = process.cgroup.map_or("", |_| process.name);
    Ok(Application {
        id: application_id(index),
        threads: List::collect(awake.iter().chain(&sleepers).copied().map(thread))?,
        sleepers: sleepers.len() as u32,
        allowed,
        activity: Activity(List::collect(process.activity_ns.iter().copied())?),
        hints: List::collect(hints)?,
        name: Name::new(process.name)?,
        cgroup: Name::new(format!("/{cgroup}"))?,
        weight: program.weight,
        role: program.role,
        ..Application::default()
    })
}
