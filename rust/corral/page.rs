// SPDX-License-Identifier: GPL-2.0

//! The page that a process shares with the kernel.
//!
//! The process can write any byte of it at any time. So each hint is read once and clamped, and
//! nothing that the kernel writes is ever read back.

mod slot;

pub(crate) use slot::{MemoryLimits, Slot, Slots};

use crate::users::{Caller, Holding, Resource};
use core::mem::offset_of;
use corral_policy::{Answer, Cpu, Deadline, ProcessHints};
use corral_uapi::{self as uapi, corral_page_header as Header, corral_page_slot as RawSlot};
use kernel::{
    fs::File,
    mm::virt::VmaNew,
    new_condvar, new_spinlock,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Relaxed, Release},
        poll::PollTable,
        Arc, CondVar, SetOnce, SpinLock,
    },
    task::Task,
};
use kernel_ext::{
    compat::{smp_mb, PollCondVarBox},
    shared_memory::SharedMemory,
    task::{ProcessKey, TaskExt},
};

/// No hinted time is longer than a day, so that policies can add them up.
const LONGEST_NS: u64 = 86_400_000_000_000;

/// One open file of `/dev/corral`.
#[pin_data]
pub(crate) struct Page {
    /// The task that opened it, and its `exec_id` then.
    opener: ARef<Task>,
    exec_id: u64,
    pid: u32,
    /// `None` if root opened it.
    holding: Option<Holding>,
    area: SetOnce<Arc<Area>>,
    /// Not a mutex, which a reader could hold while preempted, with the world waiting.
    #[pin]
    changes: SpinLock<Changes>,
    changed: PollCondVarBox,
    /// For the threads that wait in a beacon. It goes with the lock of `changes`.
    #[pin]
    admitted: CondVar,
}

#[derive(Default)]
struct Changes {
    thread_target: u32,
    answer: Option<Answer>,
    held: u32,
    made: u64,
    read: u64,
}

impl Page {
    pub(crate) fn new(opener: &Caller) -> Result<Arc<Self>> {
        let (task, holding) = (&opener.task, opener.take(Resource::Pages)?);
        let changed = PollCondVarBox::new(c"corral::Page::changed", kernel::static_lock_class!())?;
        let page = pin_init!(Self {
            opener: task.clone(),
            exec_id: task.exec_id(),
            pid: task.process_id() as u32,
            holding,
            area: SetOnce::new(),
            changes <- new_spinlock!(Changes::default()),
            changed,
            admitted <- new_condvar!(),
        });
        Arc::pin_init(page, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn is_privileged(&self) -> bool {
        self.holding.is_none()
    }

    /// Whether `task` is of the process that opened this, and runs the same program still.
    pub(crate) fn belongs_to(&self, task: &Task) -> bool {
        task.process() == self.opener.process() && task.exec_id() == self.exec_id
    }

    pub(crate) fn process(&self) -> ProcessKey {
        self.opener.process()
    }

    /// A thread that it belongs to, if one is left.
    pub(crate) fn live_owner(&self) -> Option<ARef<Task>> {
        let thread = self.opener.live_thread();
        thread.filter(|thread| self.belongs_to(thread))
    }

    pub(crate) fn map(&self, vma: &VmaNew) -> Result {
        let size = vma.end() - vma.start();
        if self.area.as_ref().is_some() {
            return Err(EBUSY);
        } else if size > uapi::CORRAL_MAX_PAGE_BYTES as usize {
            return Err(EINVAL);
        }
        let holding = (self.holding.as_ref()).map(|it| it.also(Resource::MappedBytes, size as u32));
        let area = Area {
            holding: holding.transpose()?,
            memory: SharedMemory::new(size / PAGE_SIZE)?,
        };
        area.store(offset_of!(Header, magic), uapi::CORRAL_PAGE_MAGIC);
        area.store(offset_of!(Header, version), uapi::CORRAL_ABI_VERSION);
        area.store(offset_of!(Header, slots), area.slots() as u32);
        area.memory.map(vma)?;
        match self.area.populate(Arc::new(area, GFP_KERNEL_ACCOUNT)?) {
            true => Ok(()),
            false => Err(EBUSY),
        }
    }

    /// How many slots the mapping has.
    pub(crate) fn slots(&self) -> usize {
        self.area.as_ref().map_or(0, |area| area.slots())
    }

    /// The slot `index`, if the mapping has one.
    pub(crate) fn slot(&self, index: usize) -> Option<Slot> {
        let area = self.area.as_ref().filter(|area| index < area.slots())?;
        Some(Slot {
            area: area.clone(),
            start: size_of::<Header>() + index * size_of::<RawSlot>(),
        })
    }

    /// What the process says now, if it has mapped the page.
    pub(crate) fn hints(&self) -> Option<ProcessHints> {
        let area = self.area.as_ref()?;
        let (deadline, demand_serial) = area.demand();
        Some(ProcessHints {
            pid: self.pid,
            malleable: area.stated(offset_of!(Header, malleable), 1).is_some(),
            max_threads: area.stated(offset_of!(Header, max_threads), Cpu::LIMIT),
            desire: area.stated(offset_of!(Header, desire), Cpu::LIMIT),
            efficiency: area.stated(offset_of!(Header, efficiency), uapi::CORRAL_FRACTION_ONE),
            deadline,
            efficiency_threads: area.stated(offset_of!(Header, efficiency_threads), Cpu::LIMIT),
            heartbeat: area.stated(offset_of!(Header, heartbeat), u32::MAX),
            demand_serial,
        })
    }

    pub(crate) fn request_efficiency(&self, is_wanted: bool) {
        if let Some(area) = self.area.as_ref() {
            let requests = u32::from(is_wanted) * uapi::CORRAL_REQUEST_EFFICIENCY;
            area.store(offset_of!(Header, requests), requests);
        }
    }

    /// Does nothing unless the target is more than `threads`.
    pub(crate) fn lower_target(&self, threads: u32) {
        let changes = self.changes.lock();
        let (target, answer, held) = (changes.thread_target, changes.answer, changes.held);
        drop(changes);
        if threads < target {
            self.publish(Some(threads), answer, held);
        }
    }

    pub(crate) fn publish(&self, threads: Option<u32>, answer: Option<Answer>, held: u32) {
        let Some(area) = self.area.as_ref() else {
            return;
        };
        let threads = threads.unwrap_or(0);
        let mut changes = self.changes.lock();
        area.store(offset_of!(Header, thread_target), threads);
        area.store(offset_of!(Header, held), held);
        if changes.answer != answer {
            area.answer(answer);
        }
        if (changes.thread_target, changes.answer, changes.held) != (threads, answer, held) {
            (changes.thread_target, changes.answer, changes.held) = (threads, answer, held);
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

    /// Sleeps while `is_held`, which is asked again after each [`Page::wake_held`].
    pub(crate) fn hold_while(&self, is_held: impl Fn() -> bool) -> Result {
        let mut changes = self.changes.lock();
        while is_held() {
            if self.admitted.wait_interruptible_freezable(&mut changes) {
                return Err(ERESTARTSYS);
            }
        }
        Ok(())
    }

    pub(crate) fn wake_held(&self) {
        let _changes = self.changes.lock();
        self.admitted.notify_all();
    }

    pub(crate) fn poll(&self, file: &File, table: &PollTable<'_>) -> bool {
        table.register_wait(file, &self.changed);
        let changes = self.changes.lock();
        changes.read != changes.made
    }
}

struct Area {
    memory: SharedMemory,
    holding: Option<Holding>,
}

impl Area {
    fn slots(&self) -> usize {
        (self.memory.size() - size_of::<Header>()) / size_of::<RawSlot>()
    }

    /// The deadline demand and its serial number, which is odd if it changed meanwhile.
    fn demand(&self) -> (Option<Deadline>, u32) {
        let serial = self.memory.u32_at(offset_of!(Header, demand_serial));
        let serial = || serial.map_or(0, |word| word.load(Acquire));
        let before = serial();
        let work_ns = self.wide(offset_of!(Header, work_ns), LONGEST_NS);
        let elasticity = self.stated(offset_of!(Header, elasticity), u16::MAX.into());
        let deadline = Deadline {
            work_ns,
            span_ns: self.wide(offset_of!(Header, span_ns), work_ns),
            period_ns: self.wide(offset_of!(Header, period_ns), LONGEST_NS),
            longest_period_ns: self.wide(offset_of!(Header, longest_period_ns), LONGEST_NS),
            elasticity: elasticity.unwrap_or(0),
        };
        smp_mb();
        let deadline = Some(deadline).filter(|it| it.work_ns != 0 && it.period_ns != 0);
        (deadline, before | u32::from(serial() != before))
    }

    /// A reader that finds its serial number before and after the period has the right one.
    fn answer(&self, answer: Option<Answer>) {
        let serial = offset_of!(Header, answered_serial);
        self.store(serial, 0);
        if let Some(word) = self.memory.u64_at(offset_of!(Header, granted_period_ns)) {
            word.store(answer.and_then(|it| it.period_ns).unwrap_or(0), Release);
        }
        self.store(serial, answer.map_or(0, |it| it.serial));
    }

    fn store(&self, offset: usize, value: u32) {
        if let Some(word) = self.memory.u32_at(offset) {
            word.store(value, Release);
        }
    }

    /// A hint of at most `max`, where zero means that it is not stated.
    fn stated(&self, offset: usize, max: u32) -> Option<u32> {
        let value = self.memory.u32_at(offset)?.load(Relaxed);
        (value != 0).then_some(value.min(max))
    }

    fn wide(&self, offset: usize, max: u64) -> u64 {
        let word = self.memory.u64_at(offset);
        word.map_or(0, |word| word.load(Relaxed).min(max))
    }
}
