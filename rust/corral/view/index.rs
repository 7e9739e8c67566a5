// SPDX-License-Identifier: GPL-2.0

//! Which threads and applications a view has, where they are in it, and which of them are awake.

use super::{describe::Describer, union_up_to};
use crate::tasks::{Application, ThreadEntry};
use corral_policy::{
    self as policy, ApplicationId, CgroupId, List, Priority, Thread, ThreadId, View,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};
use kernel_ext::{compat::smp_mb, inline::Once, kthread::cond_resched, task::TaskExt};

/// What has been active in one window stays awake through the next.
const AWAKE_WINDOWS: u64 = 2;

type Threads = RBTree<ThreadId, ShownThread>;

pub(super) struct Index {
    threads: Threads,
    /// In order of id.
    awake: List<AwakeApplication>,
    /// The number of the current window. Window 0 is long ago.
    window: u64,
}

struct ShownThread {
    record: Arc<ThreadEntry>,
    application: Arc<Application>,
    /// Its index in the threads of that application.
    position: usize,
    /// The last window in which it ran or changed.
    active_in: u64,
}

pub(super) struct AwakeApplication {
    pub(super) record: Arc<Application>,
    active_in: u64,
    /// A thread has left it or lost a CPU, so its allowed CPUs may be fewer.
    has_narrowed: bool,
    /// The id of the cgroup whose path the view has, or 0.
    pub(super) cgroup_id: u64,
    /// Its nearest cgroup with the CPU controller.
    pub(super) cpu_cgroup: Option<CgroupId>,
}

fn position(view: &View, id: ApplicationId) -> Result<usize, usize> {
    view.applications.binary_search_by_key(&id, |app| app.id)
}

pub(super) fn find(view: &mut View, id: ApplicationId) -> Option<&mut policy::Application> {
    let index = position(view, id).ok()?;
    view.applications.get_mut(index)
}

/// Exchanges two threads of `app`.
fn swap(threads: &mut Threads, app: &mut policy::Application, one: usize, other: usize) {
    if one == other || one.max(other) >= app.threads.len() {
        return;
    }
    app.threads.swap(one, other);
    for position in [one, other] {
        if let Some(shown) = threads.get_mut(&app.threads[position].id) {
            shown.position = position;
        }
    }
}

/// Makes the awake thread at `position` of `app` its first sleeper.
fn put_to_sleep(threads: &mut Threads, app: &mut policy::Application, position: usize) {
    app.sleepers += 1;
    swap(threads, app, position, app.awake_threads().len());
}

impl Index {
    pub(super) fn new() -> Self {
        Self {
            threads: RBTree::new(),
            awake: List::new(),
            window: AWAKE_WINDOWS,
        }
    }

    pub(super) fn thread(&self, id: ThreadId) -> Option<&Arc<ThreadEntry>> {
        Some(&self.threads.get(&id)?.record)
    }

    pub(super) fn threads(&self) -> impl Iterator<Item = &Arc<ThreadEntry>> {
        self.threads.values().map(|shown| &shown.record)
    }

    pub(super) fn awake_applications(&self) -> impl Iterator<Item = &Arc<Application>> {
        self.awake.iter().map(|awake| &awake.record)
    }

    fn awake_position(&self, id: ApplicationId) -> Result<usize, usize> {
        let id_of = |awake: &AwakeApplication| awake.record.id;
        self.awake.binary_search_by_key(&id, id_of)
    }

    pub(super) fn is_awake(&self, id: ApplicationId) -> bool {
        self.awake_position(id).is_ok()
    }

    /// Puts `record` among the awake threads of the application that it is in now, which this
    /// returns. Unless it `is_active`, it stays there only if it is found running. After a failure
    /// it is in no application, or still in its old one.
    pub(super) fn absorb(
        &mut self,
        view: &mut View,
        record: &Arc<ThreadEntry>,
        is_active: bool,
    ) -> Result<Option<ApplicationId>> {
        let active_in = if is_active { self.window } else { 0 };
        let application = record.application().filter(|_| !record.task().is_exiting());
        let id = application.as_ref().map(|application| application.id);
        let shown = self.threads.get(&record.id);
        let previous = shown.map(|shown| shown.application.clone());
        if let Some(left) = previous.filter(|left| Some(left.id) != id) {
            self.wake_application(&left, self.window)?.has_narrowed = true;
            self.remove(find(view, left.id).ok_or(ENOENT)?, record.id);
        }
        let Some(application) = application else {
            return Ok(None);
        };

        self.wake_application(&application, active_in)?;
        let app = Self::find_or_add(view, application.id)?;
        if self.threads.get(&record.id).is_none() {
            self.add(app, application, record)?;
        }
        let shown = self.threads.get_mut(&record.id).ok_or(ENOENT)?;
        shown.active_in = shown.active_in.max(active_in);
        let (position, first_sleeper) = (shown.position, app.awake_threads().len());
        if position >= first_sleeper {
            swap(&mut self.threads, app, position, first_sleeper);
            app.sleepers -= 1;
        }
        Ok(id)
    }

    #[inline(never)]
    fn find_or_add(view: &mut View, id: ApplicationId) -> Result<&mut policy::Application> {
        let index = match position(view, id) {
            Ok(index) => index,
            Err(index) => {
                let app = policy::Application {
                    id,
                    ..Default::default()
                };
                view.applications.insert(index, app)?;
                index
            }
        };
        view.applications.get_mut(index).ok_or(ENOENT)
    }

    fn wake_application(
        &mut self,
        record: &Arc<Application>,
        active_in: u64,
    ) -> Result<&mut AwakeApplication> {
        let index = match self.awake_position(record.id) {
            Ok(index) => index,
            Err(index) => {
                let awake = AwakeApplication {
                    record: record.clone(),
                    active_in,
                    has_narrowed: false,
                    cgroup_id: 0,
                    cpu_cgroup: None,
                };
                self.awake.insert(index, awake)?;
                index
            }
        };
        let awake = &mut self.awake[index];
        awake.active_in = awake.active_in.max(active_in);
        Ok(awake)
    }

    /// Appends a sleeper, which is yet to be described.
    fn add(
        &mut self,
        app: &mut policy::Application,
        application: Arc<Application>,
        record: &Arc<ThreadEntry>,
    ) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let shown = ShownThread {
            record: record.clone(),
            application,
            position: app.threads.len(),
            active_in: 0,
        };
        app.threads.push(Thread {
            id: record.id,
            run_time_ns: record.task().run_time_ns(),
            ..Thread::default()
        })?;
        app.sleepers += 1;
        self.threads.insert(node.into_node(record.id, shown));
        Ok(())
    }

    fn remove(&mut self, app: &mut policy::Application, id: ThreadId) {
        let Some(ShownThread { mut position, .. }) = self.threads.remove(&id) else {
            return;
        };
        if position < app.awake_threads().len() {
            put_to_sleep(&mut self.threads, app, position);
            position = app.awake_threads().len();
        }
        swap(&mut self.threads, app, position, app.threads.len() - 1);
        app.threads.pop();
        app.sleepers -= 1;
    }

    /// Describes all that is awake, and makes sleepers of the threads that have been idle for long
    /// enough. Says whether some application may have fewer allowed CPUs than before.
    pub(super) fn refresh(
        &mut self,
        view: &mut View,
        describer: &mut Describer<'_>,
    ) -> Result<bool> {
        let (window, mut has_narrowed) = (self.window, false);
        for awake in self.awake.iter_mut() {
            let Ok(index) = position(view, awake.record.id) else {
                continue;
            };
            let app = &mut view.applications[index];
            // Backwards, so that a new sleeper changes places with one that has been described.
            for position in (0..app.awake_threads().len()).rev() {
                let thread = &mut app.threads[position];
                let shown = self.threads.get_mut(&thread.id).ok_or(ENOENT)?;
                let is_idle = window >= shown.active_in + AWAKE_WINDOWS;
                if is_idle {
                    // Either the description finds it runnable, or its wake-up finds the flag.
                    shown.record.is_sleeper.write_once(true);
                    smp_mb();
                }
                let (allowed, run_time_ns) = (thread.allowed, thread.run_time_ns);
                let described = describer.thread(&shown.record, thread, is_idle);
                awake.has_narrowed |= !allowed.is_within(&thread.allowed);
                app.allowed |= thread.allowed;
                described?;
                // One that is about to wait may go on instead, without a wake-up.
                let is_queued = is_idle && shown.record.task().is_queued();
                let has_run = thread.runnable || thread.run_time_ns != run_time_ns;
                if is_queued || has_run || thread.hints != Default::default() {
                    (shown.active_in, awake.active_in) = (window, window);
                } else if is_idle {
                    put_to_sleep(&mut self.threads, app, position);
                }
                cond_resched();
            }
            if core::mem::take(&mut awake.has_narrowed) {
                let sets = app.threads.iter().map(|thread| &thread.allowed);
                app.allowed = union_up_to(sets, &app.allowed);
                has_narrowed = true;
            }
            let first = app.threads.first();
            if let Some(member) = first.and_then(|thread| self.threads.get(&thread.id)) {
                let is_idle = window >= awake.active_in + AWAKE_WINDOWS;
                describer.application(awake, member.record.task(), app, is_idle)?;
            }
            let busiest = app.busiest_thread();
            if let Some(busiest) = busiest.and_then(|thread| self.threads.get(&thread.id)) {
                let task = busiest.record.task();
                app.memory = describer
                    .memory
                    .locate(&view.nodes, &awake.record, app, task);
            }
        }
        Ok(has_narrowed)
    }

    /// Follows [`Index::refresh`], once the view has its cgroups. Drops the applications that have
    /// no thread, and lists those that stay awake.
    pub(super) fn finish(&mut self, view: &mut View) -> Result {
        let mut first_ended = view.applications.len();
        let window = self.window;
        self.awake.retain(|awake| {
            let Ok(index) = position(view, awake.record.id) else {
                return false;
            };
            let priority = Priority {
                cgroup: awake.cpu_cgroup,
                ..Priority::default()
            };
            let nearest = view.cgroups_of(priority).next();
            let weight = nearest.map(|(_, cgroup)| cgroup.weight);
            let quota = view.quotas_of(priority).map(|(_, quota)| quota).min();
            let app = &mut view.applications[index];
            (app.weight, app.quota) = (weight, quota);
            if app.threads.is_empty() {
                first_ended = first_ended.min(index);
            }
            !app.threads.is_empty() && window < awake.active_in + AWAKE_WINDOWS
        });
        view.applications
            .retain_from(first_ended, |app| !app.threads.is_empty());

        let mut indices = view.awake.take().unwrap_or_default();
        indices.clear();
        for awake in &self.awake {
            indices.push(position(view, awake.record.id).map_err(|_| ENOENT)? as u32)?;
        }
        view.awake = Some(indices);
        self.window += u64::from(view.window_ends);
        Ok(())
    }
}
