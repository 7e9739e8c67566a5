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
    sweep_position: WeakTask,
}

impl Owners {
    pub(super) fn slot_of(&self, task: &Task) -> Option<usize> {
        self.slots.get(&WeakTask::of(task)).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = WeakTask> + '_ {
        self.slots.keys().copied()
    }

    /// Gives `task` one of `capacity` slots. Returns its index.
    pub(super) fn add(&mut self, task: &Task, capacity: usize) -> Result<usize> {
        let node = memcg::charge(task, RBTreeNodeReservation::new)?;
        let is_full = self.used >= capacity;
        let previous = self.find_exited(if is_full { self.used } else { SWEEP });
        let index = match previous.and_then(|exited| self.slots.remove(&exited)) {
            Some(index) => index,
            None if is_full => return Err(ENOSPC),
            None => {
                self.used += 1;
                self.used - 1
            }
        };
        self.slots.insert(node.into_node(WeakTask::of(task), index));
        Ok(index)
    }

    fn find_exited(&mut self, tries: usize) -> Option<WeakTask> {
        let mut cursor = self.slots.cursor_lower_bound(&self.sweep_position);
        for _ in 0..tries.min(self.used) {
            cond_resched();
            let at = cursor.or_else(|| self.slots.cursor_front())?;
            self.sweep_position = *at.current().0;
            let owner = self.sweep_position.upgrade();
            if owner.is_none_or(|owner| owner.is_exiting()) {
                return Some(self.sweep_position);
            }
            let next = at.peek_next();
            cursor = next.and_then(|(next, _)| self.slots.cursor_lower_bound(next));
        }
        None
    }
}
