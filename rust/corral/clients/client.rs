// SPDX-License-Identifier: GPL-2.0

//! One open file of `/dev/corral`.

use super::owners::Owners;
use crate::{
    page::{Area, Reply, Slot},
    users::{Caller, Charge, Resource},
};
use corral_policy::{ApplicationId, ProcessHints};
use corral_uapi as uapi;
use kernel::{
    fs::File,
    mm::virt::VmaNew,
    new_condvar, new_mutex, new_spinlock,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, AtomicFlag, Relaxed},
        poll::PollTable,
        Arc, CondVar, Mutex, SetOnce, SpinLock,
    },
    task::Task,
};
use kernel_ext::{
    compat::PollCondVarBox,
    task::{ProcessKey, TaskExt},
};

#[pin_data]
pub(crate) struct Client {
    /// Counts up from 1, in the order of opening.
    pub(super) serial: u64,
    /// The task that opened it, and its `exec_id` then.
    opener: ARef<Task>,
    exec_id: u64,
    pid: u32,
    /// `None` if it was opened with privilege.
    charge: Option<Charge>,
    area: SetOnce<Arc<Area>>,
    /// The id of its application. It changes under `Clients::updates`.
    application: Atomic<u64>,
    /// As of the last look at its hints.
    pub(super) was_malleable: AtomicFlag,
    /// Taken only under `Clients::updates`.
    #[pin]
    pub(super) owners: Mutex<Owners>,
    /// Not a mutex, which a reader could hold while preempted, with a plugin waiting.
    #[pin]
    changes: SpinLock<Changes>,
    changed: PollCondVarBox,
    /// For the threads that wait at the gate. It goes with the lock of `changes`.
    #[pin]
    gate: CondVar,
}

#[derive(Default)]
struct Changes {
    reply: Reply,
    made: u64,
    read: u64,
}

impl Client {
    pub(super) fn new(opener: &Caller, serial: u64) -> Result<Arc<Self>> {
        let (task, charge) = (&opener.task, opener.take(Resource::Pages)?);
        let changed =
            PollCondVarBox::new(c"corral::Client::changed", kernel::static_lock_class!())?;
        let client = pin_init!(Self {
            serial,
            opener: task.clone(),
            exec_id: task.exec_id(),
            pid: task.process_id() as u32,
            charge,
            area: SetOnce::new(),
            application: Atomic::new(0),
            was_malleable: AtomicFlag::new(false),
            owners <- new_mutex!(Owners::default()),
            changes <- new_spinlock!(Changes::default()),
            changed,
            gate <- new_condvar!(),
        });
        Arc::pin_init(client, GFP_KERNEL_ACCOUNT)
    }

    pub(super) fn is_privileged(&self) -> bool {
        self.charge.is_none()
    }

    /// Whether `task` is of the process that opened this, and runs the same program still.
    pub(crate) fn belongs_to(&self, task: &Task) -> bool {
        task.process() == self.process() && task.exec_id() == self.exec_id
    }

    pub(super) fn process(&self) -> ProcessKey {
        self.opener.process()
    }

    /// A thread that it belongs to, if one is left.
    pub(crate) fn live_owner(&self) -> Option<ARef<Task>> {
        let thread = self.opener.live_thread();
        thread.filter(|thread| self.belongs_to(thread))
    }

    pub(super) fn application(&self) -> ApplicationId {
        ApplicationId(self.application.load(Relaxed))
    }

    pub(super) fn set_application(&self, id: ApplicationId) {
        self.application.store(id.0, Relaxed);
    }

    pub(crate) fn map(&self, vma: &VmaNew) -> Result {
        let size = vma.end() - vma.start();
        if self.area.as_ref().is_some() {
            return Err(EBUSY);
        } else if size > uapi::CORRAL_MAX_PAGE_BYTES as usize {
            return Err(EINVAL);
        }
        let charge = self.charge.as_ref();
        let charge = charge.map(|charge| charge.also(Resource::MappedBytes, size as u32));
        let area = Area::map(vma, charge.transpose()?)?;
        self.area.populate(area).then_some(()).ok_or(EBUSY)
    }

    /// How many slots the mapping has.
    pub(super) fn slots(&self) -> usize {
        self.area.as_ref().map_or(0, |area| area.slots())
    }

    pub(super) fn slot(&self, index: usize) -> Option<Slot> {
        Area::slot(self.area.as_ref()?, index)
    }

    /// What the page says now, if it is mapped.
    pub(super) fn hints(&self) -> Option<ProcessHints> {
        Some(self.area.as_ref()?.hints(self.pid))
    }

    /// Writes `reply` to the page. With `only_lower`, writes only its thread target, if that falls.
    pub(super) fn reply(&self, mut reply: Reply, only_lower: bool) {
        let Some(area) = self.area.as_ref() else {
            return;
        };
        let mut changes = self.changes.lock();
        if only_lower {
            let target = reply.thread_target;
            reply = changes.reply;
            if (1..reply.thread_target).contains(&target) {
                reply.thread_target = target;
            }
        }
        let previous = core::mem::replace(&mut changes.reply, reply);
        if area.write_reply(&previous, &reply) {
            changes.made += 1;
            self.changed.notify_all();
        }
    }

    /// Returns the number of changes so far, once there is one that has not been read.
    pub(crate) fn read_change(&self, may_block: bool) -> Result<u64> {
        let mut changes = self.changes.lock();
        while changes.read == changes.made {
            if !may_block {
                return Err(EAGAIN);
            } else if self.changed.wait_interruptible_freezable(&mut changes) {
                return Err(ERESTARTSYS);
            }
        }
        changes.read = changes.made;
        Ok(changes.made)
    }

    pub(crate) fn poll(&self, file: &File, table: &PollTable<'_>) -> bool {
        table.register_wait(file, &self.changed);
        let changes = self.changes.lock();
        changes.read != changes.made
    }

    /// Sleeps while `is_held`, which is asked again after each [`Client::wake_gated`].
    pub(crate) fn wait_at_gate(&self, is_held: impl Fn() -> bool) -> Result {
        let mut changes = self.changes.lock();
        while is_held() {
            if self.gate.wait_interruptible_freezable(&mut changes) {
                return Err(ERESTARTSYS);
            }
        }
        Ok(())
    }

    pub(super) fn wake_gated(&self) {
        let _changes = self.changes.lock();
        self.gate.notify_all();
    }
}
