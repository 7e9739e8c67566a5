// SPDX-License-Identifier: GPL-2.0

//! A slow walk over all tracked threads, a few in each period.
//!
//! It repairs what the hooks can miss: a hook runs before the change that it reports, so every
//! review that it asks for can come too early. And it brings a plan to the sleepers of a large
//! application, whom a decision leaves as they are. Until it has, each is reviewed when it wakes.

use super::Enforcer;
use kernel::sync::Arc;
use kernel_ext::{task::TaskExt, task_map::Cursor};

/// How many threads it checks in a period, without stale sleepers and with them.
const THREADS: usize = 4;
const THREADS_IF_STALE: usize = 16;

#[derive(Default)]
pub(crate) struct Audit {
    cursor: Cursor,
    /// How often the walk has to reach its end until no sleeper is stale.
    stale_walks: u32,
}

impl Audit {
    pub(super) fn note_stale_sleepers(&mut self) {
        // The rest of this walk, and a whole one.
        self.stale_walks = 2;
    }

    pub(super) fn has_stale_sleepers(&self) -> bool {
        self.stale_walks > 0
    }
}

impl Enforcer {
    /// Checks the next few threads.
    pub(crate) fn audit(self: &Arc<Self>, audit: &mut Audit) {
        let tasks = &self.sources.tasks;
        let is_stale = audit.has_stale_sleepers();
        let count = if is_stale { THREADS_IF_STALE } else { THREADS };
        for _ in 0..count {
            let Some(thread) = tasks.threads.advance(&mut audit.cursor) else {
                audit.cursor = Cursor::default();
                audit.stale_walks = audit.stale_walks.saturating_sub(1);
                return;
            };
            if thread.task().is_runnable() {
                tasks.note_awake(thread.as_arc_borrow());
            }
            self.enforce(&thread);
        }
    }
}
