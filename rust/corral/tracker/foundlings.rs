// SPDX-License-Identifier: GPL-2.0

//! Children for which there was no memory at their fork, and the pid rules that they inherit.
//!
//! Nothing else says that a child descends from a rule's process. So it waits here, in room that
//! was set aside, until a scan can track it.

use super::Marks;
use kernel::{
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed},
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
}

impl Foundlings {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            waiting <- new_raw_spinlock!(KVec::with_capacity(ROOM, GFP_KERNEL)?, c"corral::Foundlings"),
        })
    }

    /// Says whether there was room. The caller holds the lock of a thread that carries `marks`.
    pub(super) fn leave(&self, child: &Task, marks: &Marks) -> bool {
        let mut waiting = self.waiting.lock();
        let has_room = waiting.len() < waiting.capacity();
        if has_room {
            marks
                .iter()
                .flatten()
                .for_each(|it| it.carriers.add(1, Relaxed));
            let (task, marks) = (child.into(), marks.clone());
            let _ = waiting.push_within_capacity(Foundling { task, marks });
        }
        has_room
    }

    /// What the process of `task` has inherited, if it is waiting.
    pub(crate) fn marks_of(&self, task: &Task) -> Marks {
        let waiting = self.waiting.lock();
        let found = waiting
            .iter()
            .find(|it| it.task.process() == task.process());
        found.map(|it| it.marks.clone()).unwrap_or_default()
    }

    pub(crate) fn get(&self, index: usize) -> Option<Foundling> {
        self.waiting.lock().get(index).cloned()
    }

    /// The caller takes it off the carriers of its marks.
    pub(crate) fn remove(&self, index: usize) -> Option<Foundling> {
        self.waiting.lock().remove(index).ok()
    }
}
