// SPDX-License-Identifier: GPL-2.0

//! The open files of `/dev/corral`, and how they connect to threads and applications.

mod client;
mod owners;

pub(crate) use client::Client;

use crate::{
    counters::Counter,
    page::{Reply, Slots},
    tasks::{Tasks, ThreadEntry},
    users::Caller,
};
use corral_policy::{even_share, ApplicationId, Plan, ProcessHints};
use corral_uapi::CORRAL_MAX_OPEN_PAGES;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
    task::Task,
};
use kernel_ext::{
    kthread::cond_resched,
    new_raw_spinlock,
    raw_spinlock::RawSpinLock,
    task::{ProcessKey, TaskExt},
    weak_task::WeakTask,
};

/// Stands for the application of a process that is not managed. Real ids start at 1.
const UNMANAGED: ApplicationId = ApplicationId(0);

#[pin_data]
pub(crate) struct Clients {
    tasks: Arc<Tasks>,
    /// `open` runs under the lock of all misc devices, and so takes no other lock than this one.
    #[pin]
    index: RawSpinLock<Index>,
    /// Held while a thread's slots are linked, a client changes its application, or one is told
    /// its reply.
    #[pin]
    updates: Mutex<()>,
    last_serial: Atomic<u64>,
}

/// Each client is in both trees, under its serial number. Nodes are made and freed outside the
/// lock.
#[derive(Default)]
struct Index {
    by_process: RBTree<(ProcessKey, u64), Arc<Client>>,
    by_application: RBTree<(ApplicationId, u64), Arc<Client>>,
}

/// The first client of `tree` from `key` on. The tree holds it too, so it may be dropped under the
/// lock.
fn first_from<K: Ord + Copy>(
    tree: &RBTree<(K, u64), Arc<Client>>,
    key: (K, u64),
) -> Option<(K, Arc<Client>)> {
    let cursor = tree.cursor_lower_bound(&key)?;
    let (&(found, _), client) = cursor.current();
    Some((found, client.clone()))
}

impl Clients {
    pub(crate) fn new(tasks: &Arc<Tasks>) -> Result<Arc<Self>> {
        let clients = pin_init!(Self {
            tasks: tasks.clone(),
            index <- new_raw_spinlock!(Index::default(), c"corral::Clients::index"),
            updates <- new_mutex!(()),
            last_serial: Atomic::new(0),
        });
        Arc::pin_init(clients, GFP_KERNEL)
    }

    /// Makes a client for `caller`, which is the current task. This waits for nobody.
    pub(crate) fn open(&self, caller: &Caller) -> Result<Arc<Client>> {
        let client = Client::new(caller, self.last_serial.fetch_add(1, Relaxed) + 1)?;
        let (process, serial) = (client.process(), client.serial);
        let by_process = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?
            .into_node((process, serial), client.clone());
        let by_application = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?
            .into_node((UNMANAGED, serial), client.clone());
        {
            let mut index = self.index.lock();
            let next = |after| {
                first_from(&index.by_process, (process, after + 1))
                    .filter(|(found, _)| *found == process)
            };
            let open = core::iter::successors(next(0), |(_, client)| next(client.serial));
            if open.count() >= CORRAL_MAX_OPEN_PAGES as usize {
                return Err(EMFILE);
            }
            index.by_process.insert(by_process);
            index.by_application.insert(by_application);
        }
        // The review finds the application.
        if let Some(thread) = self.tasks.threads.find(&caller.task) {
            self.tasks.request_review_soon(thread.as_arc_borrow());
        }
        Ok(client)
    }

    pub(crate) fn close(&self, client: &Client) {
        let _updates = self.updates.lock();
        let application = client.application();
        let (process, serial) = (client.process(), client.serial);
        let mut index = self.index.lock();
        let _process_node = index.by_process.remove_node(&(process, serial));
        let _application_node = index.by_application.remove_node(&(application, serial));
        // The nodes are freed outside the raw spinlock.
        drop(index);
        let owners = core::mem::take(&mut *client.owners.lock());
        for owner in owners.iter().filter_map(WeakTask::upgrade) {
            self.relink(&owner);
            cond_resched();
        }
        self.notify_of(client, application);
    }

    /// Tells the plugins that `client` has joined or left `application`, if they could see that.
    fn notify_of(&self, client: &Client, application: ApplicationId) {
        if application != UNMANAGED && client.hints().is_some() {
            self.tasks.subscribers.notify_hints(client.is_privileged());
        }
    }

    /// Those of `process`, in the order in which they were opened.
    pub(crate) fn of_process(&self, process: ProcessKey) -> impl Iterator<Item = Arc<Client>> + '_ {
        let next = move |after: u64| {
            let index = self.index.lock();
            let (found, client) = first_from(&index.by_process, (process, after + 1))?;
            (found == process).then_some(client)
        };
        core::iter::successors(next(0), move |client| next(client.serial))
    }

    /// Those of the applications from `first` on, in order.
    fn starting_at(
        &self,
        first: ApplicationId,
    ) -> impl Iterator<Item = (ApplicationId, Arc<Client>)> + '_ {
        let next = move |key| first_from(&self.index.lock().by_application, key);
        core::iter::successors(next((first, 0)), move |(id, client)| {
            next((*id, client.serial + 1))
        })
    }

    /// Those of managed processes, in order of application.
    pub(crate) fn managed(&self) -> impl Iterator<Item = (ApplicationId, Arc<Client>)> + '_ {
        self.starting_at(ApplicationId(UNMANAGED.0 + 1))
    }

    pub(crate) fn of_application(
        &self,
        id: ApplicationId,
    ) -> impl Iterator<Item = Arc<Client>> + '_ {
        let clients = self.starting_at(id);
        clients.map_while(move |(found, client)| (found == id).then_some(client))
    }

    /// What the process of `client` says now, if it lives and has mapped the page.
    pub(crate) fn hints(&self, client: &Client) -> Option<ProcessHints> {
        let (mut hints, owner) = (client.hints()?, client.live_owner()?);
        // Otherwise it would keep its share of the cores from those who can use them.
        let is_stopped = hints.malleable && owner.is_stopped();
        hints.malleable &= !is_stopped;
        if client.was_malleable.xchg(hints.malleable, Relaxed) && is_stopped {
            self.tasks.deferred.counters.bump(Counter::StoppedRuntimes);
        }
        Some(hints)
    }

    /// Gives `task` a slot of `client`, or finds the one it has, and returns the index.
    pub(crate) fn claim_slot(&self, client: &Client, task: &Task) -> Result<usize> {
        let _updates = self.updates.lock();
        let mut owners = client.owners.lock();
        if let Some(index) = owners.slot_of(task) {
            return Ok(index);
        }
        // A previous owner has exited, and nothing writes to a slot for such a thread.
        let index = owners.add(task, client.slots())?;
        drop(owners);
        client.slot(index).ok_or(ENOSPC)?.clear();
        self.relink(task);
        Ok(index)
    }

    fn relink(&self, task: &Task) {
        if let Some(thread) = self.tasks.threads.find(task) {
            self.link_slots(&thread);
        }
    }

    /// Connects `thread` to its slots, and the clients of its process to their application. Says
    /// whether one of those has changed its application.
    pub(crate) fn link(&self, thread: &Arc<ThreadEntry>) -> bool {
        let process = thread.task().process();
        if self.of_process(process).next().is_none() && thread.state.lock().slots.is_empty() {
            return false;
        }
        let _updates = self.updates.lock();
        self.link_slots(thread);
        let mut has_changed = false;
        for client in self.of_process(process) {
            has_changed |= self.update_application(&client);
        }
        has_changed
    }

    /// Lets the hooks find the slots of `thread`, if it is managed.
    fn link_slots(&self, thread: &Arc<ThreadEntry>) {
        let task = thread.task();
        let is_managed = thread.state.lock().application.is_some();
        let mut found = self
            .of_process(task.process())
            .filter(|client| is_managed && client.belongs_to(task))
            .filter_map(|client| client.slot(client.owners.lock().slot_of(task)?));
        let mut slots = Slots::new(task, &mut found)
            .inspect_err(|_| self.tasks.deferred.out_of_memory())
            .unwrap_or_default();

        let mut state = thread.state.lock();
        if !task.is_exiting() {
            state.slots.abandon_all_but(&slots);
            let cpu = state.destination.unwrap_or(task.cpu());
            slots.set_core_type(self.tasks.core_type(cpu));
        }
        let has_changed = !state.slots.is_same_as(&slots);
        core::mem::swap(&mut state.slots, &mut slots);
        // The previous slots may be the last to hold their pages.
        drop(state);
        if has_changed {
            self.tasks.note_change(thread.as_arc_borrow());
            // Without its slot or its application, it is no longer held at the gate.
            self.wake_gated(task.process());
        }
    }

    fn update_application(&self, client: &Arc<Client>) -> bool {
        let owner = client.live_owner();
        let thread = owner.and_then(|owner| self.tasks.threads.find(&owner));
        let new = thread.and_then(|thread| thread.state.lock().application_id());
        let new = new.unwrap_or(UNMANAGED);
        let old = client.application();
        if old == new {
            return false;
        }
        client.set_application(new);
        {
            let tree = &mut self.index.lock().by_application;
            if let Some(node) = tree.remove_node(&(old, client.serial)) {
                let reservation = node.into_reservation();
                tree.insert(reservation.into_node((new, client.serial), client.clone()));
            }
        }
        if new == UNMANAGED {
            client.reply(Reply::default(), false);
        }
        self.notify_of(client, old.max(new));
        true
    }

    /// Has the threads of `process` that wait at the gate look at the plan again.
    pub(crate) fn wake_gated(&self, process: ProcessKey) {
        for client in self.of_process(process) {
            client.wake_gated();
        }
    }

    pub(crate) fn wake_all_gated(&self) {
        for (_, client) in self.starting_at(UNMANAGED) {
            client.wake_gated();
        }
    }

    /// Tells each managed process what `plan` grants it. An application's thread target is split
    /// evenly among its malleable processes. With `only_lower`, only targets that fall are written.
    pub(crate) fn reply(&self, plan: &Plan, only_lower: bool) {
        self.reply_to(&mut self.managed(), plan, only_lower);
    }

    /// As [`Clients::reply`], for the processes of the application `id` alone.
    pub(crate) fn reply_to_application(&self, id: ApplicationId, plan: &Plan) {
        let mut clients = self.of_application(id).map(|client| (id, client));
        self.reply_to(&mut clients, plan, false);
    }

    fn reply_to(
        &self,
        clients: &mut dyn Iterator<Item = (ApplicationId, Arc<Client>)>,
        plan: &Plan,
        only_lower: bool,
    ) {
        let _updates = self.updates.lock();
        let (mut application, mut pages, mut takers, mut rank) = (UNMANAGED, 0, 0, 0);
        for (id, client) in clients {
            let grant = plan.grant(id);
            if core::mem::replace(&mut application, id) != id && grant.is_some() {
                (pages, takers, rank) = (0, 0, 0);
                for hints in self
                    .of_application(id)
                    .filter_map(|client| self.hints(&client))
                {
                    (pages, takers) = (pages + 1, takers + u32::from(hints.malleable));
                }
            }
            let reply = grant.zip(self.hints(&client)).map(|(grant, hints)| {
                let total = grant.thread_target.filter(|_| hints.malleable);
                let share = total.map_or(0, |total| even_share(total, takers.max(1), rank));
                rank += u32::from(hints.malleable);
                Reply::new(grant, &hints, share, pages)
            });
            client.reply(reply.unwrap_or_default(), only_lower);
            cond_resched();
        }
    }
}
