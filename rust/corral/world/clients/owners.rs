// SPDX-License-Identifier: GPL-2.0

//! Which thread has which slot of a page.

use kernel::{prelude::*, rbtree::RBTree, rbtree::RBTreeNodeReservation, task::Task};
use kernel_ext::{kthread::cond_resched, memcg, task::TaskExt, weak_task::WeakTask};

/// How many owners a claim checks for having exited, while the page has slots that were never used.
const SWEEP: usize = 64;

/// It holds no task, or a page could keep 65,000 dead ones in memory.
#[derive(Default)]
pub(super) struct Owners {
    slots: RBTree<WeakTask, usize>,
    used: usize,
    /// Where the last sweep ended.
    hand: WeakTask,
}

impl Owners {
    pub(super) fn slot_of(&self, task: &Task) -> Option<usize> {
        self.slots.get(&WeakTask::of(task)).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = WeakTask> + '_ {
        self.slots.keys().copied()
    }

    /// Gives `task` one of `room` slots. Returns its index, and the thread that had it before.
    pub(super) fn add(&mut self, task: &Task, room: usize) -> Result<(usize, Option<WeakTask>)> {
        let node = memcg::charge(task, RBTreeNodeReservation::new)?;
        let is_full = self.used >= room;
        let previous = self.find_exited(if is_full { self.used } else { SWEEP });
        let index = match previous.and_then(|it| self.slots.remove(&it)) {
            Some(index) => index,
            None if is_full => return Err(ENOSPC),
            None => {
                self.used += 1;
                self.used - 1
            }
        };
        self.slots.insert(node.into_node(WeakTask::of(task), index));
        Ok((index, previous))
    }

    fn find_exited(&mut self, tries: usize) -> Option<WeakTask> {
        let mut cursor = self.slots.cursor_lower_bound(&self.hand);
        for _ in 0..tries.min(self.used) {
            cond_resched();
            let at = cursor.or_else(|| self.slots.cursor_front())?;
            self.hand = *at.current().0;
            if self.hand.upgrade().is_none_or(|owner| owner.is_exiting()) {
                return Some(self.hand);
            }
            cursor = (at.peek_next()).and_then(|(next, _)| self.slots.cursor_lower_bound(next));
        }
        None
    }
}
