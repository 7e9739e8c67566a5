// SPDX-License-Identifier: GPL-2.0

//! Children for which there was no memory at their fork, and the pid rules that they inherit.
//!
//! Nothing else says that a child descends from a rule's process. So it waits here, in room that
//! was set aside, until a scan can track it.

use super::{Marks, RuleKind};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{AtomicFlag, Relaxed},
    },
    task::Task,
};
use kernel_ext::{new_raw_spinlock, raw_spinlock::RawSpinLock, task::TaskExt};

const ROOM: usize = 256;

/// It counts as a carrier of its marks.
#[derive(Clone)]
pub(crate) struct Foundling {
    pub(crate) task: ARef<Task>,
    pub(crate) marks: Marks,
}

/// Hooks only append, and only the world removes.
#[pin_data]
pub(crate) struct Foundlings {
    #[pin]
    waiting: RawSpinLock<KVec<Foundling>>,
    /// Keeps the lock off ordinary forks and reviews. It is set before a foundling first runs.
    any: AtomicFlag,
}

fn marks_of<'a>(waiting: &'a [Foundling], task: &Task) -> Option<&'a Marks> {
    let mut all = waiting.iter();
    let found = all.find(|it| it.task.process() == task.process());
    found.map(|it| &it.marks)
}

impl Foundlings {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            waiting <- new_raw_spinlock!(KVec::with_capacity(ROOM, GFP_KERNEL)?, c"corral::Foundlings"),
            any: AtomicFlag::new(false),
        })
    }

    /// Says whether there was room. The caller holds the lock of a thread that carries `marks`.
    pub(super) fn leave(&self, child: &Task, marks: &Marks) -> bool {
        self.add(&mut self.waiting.lock(), child, marks.clone())
    }

    #[inline]
    pub(super) fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    /// If `parent` is waiting, `child` has to wait too. Says whether there was room then.
    pub(super) fn leave_child_of(&self, parent: &Task, child: &Task) -> Option<bool> {
        let mut waiting = self.waiting.lock();
        let marks = marks_of(&waiting, parent)?.clone();
        Some(self.add(&mut waiting, child, marks))
    }

    /// Another carrier holds `marks` meanwhile, so dropping them frees nothing.
    fn add(&self, waiting: &mut KVec<Foundling>, child: &Task, marks: Marks) -> bool {
        if marks_of(waiting, child).is_some() {
            return true;
        } else if waiting.len() == waiting.capacity() {
            return false;
        }
        for rule in marks.iter().flatten() {
            rule.carriers.add(1, Relaxed);
        }
        self.any.store(true, Relaxed);
        let task = child.into();
        (waiting.push_within_capacity(Foundling { task, marks })).is_ok()
    }

    /// `carried`, with its gaps filled by what the process of `task` has inherited here.
    pub(crate) fn complete(&self, task: &Task, carried: &Marks) -> Marks {
        let waiting = self.any().then(|| self.waiting.lock());
        let inherited = waiting.as_ref().and_then(|it| marks_of(it, task));
        RuleKind::ALL.map(|kind| {
            let inherited = inherited.and_then(|marks| marks[kind as usize].as_ref());
            carried[kind as usize].as_ref().or(inherited).cloned()
        })
    }

    pub(crate) fn get(&self, index: usize) -> Option<Foundling> {
        self.waiting.lock().get(index).cloned()
    }

    /// Removes the process of `task`. The caller takes it off the carriers of its marks.
    pub(crate) fn remove(&self, task: &Task) -> Option<Foundling> {
        let mut waiting = self.waiting.lock();
        let process = task.process();
        let index = waiting.iter().position(|it| it.task.process() == process)?;
        let removed = waiting.remove(index).ok();
        self.any.store(!waiting.is_empty(), Relaxed);
        removed
    }
}
