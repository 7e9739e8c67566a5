// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the threads of one parallel region share.

use super::Pool;
use corral_policy::CoreType;
use std::{
    collections::VecDeque,
    sync::{
        atomic::{AtomicU32, Ordering::Relaxed},
        Arc, Mutex, PoisonError,
    },
};

/// Where a thread was when it last asked for a chunk; `None` while it is parked.
pub(super) type Location = Option<CoreType>;

/// A thread that has not asked yet counts as running, or the first to ask would take everything.
pub(super) const INITIAL_LOCATION: Location = Some(CoreType::Small);

/// A team's threads by kind of core, and its loops.
#[derive(Default)]
pub(crate) struct Team {
    pub(super) big: AtomicU32,
    pub(super) parked: AtomicU32,
    /// Locked only on the way into a loop, where libgomp also makes threads wait for the first.
    loops: Mutex<Loops>,
}

/// The loops that some but not all threads have entered. With `nowait` there can be any number.
#[derive(Default)]
struct Loops {
    entered_by_all: u64,
    open: VecDeque<OpenLoop>,
}

struct OpenLoop {
    pool: Option<Arc<Pool>>,
    missing_threads: u32,
}

impl Team {
    /// The pool of the team's loop `number`, counted from 0. The first of the `threads` to get
    /// there decides for all whether it has one.
    pub(super) fn enter(
        &self,
        number: u64,
        threads: u32,
        make: impl FnOnce() -> Option<Pool>,
    ) -> Option<Arc<Pool>> {
        let mut loops = self.loops.lock().unwrap_or_else(PoisonError::into_inner);
        let index = (number - loops.entered_by_all) as usize;
        if index == loops.open.len() {
            loops.open.push_back(OpenLoop {
                pool: make().map(Arc::new),
                missing_threads: threads,
            });
        }
        let open = &mut loops.open[index];
        open.missing_threads -= 1;
        if open.missing_threads != 0 {
            return open.pool.clone();
        }
        // Each thread enters the loops in order, so this is the oldest.
        loops.entered_by_all += 1;
        loops.open.pop_front()?.pool
    }

    pub(super) fn move_thread(&self, from: Location, to: Location) {
        let counter = |location| match location {
            Some(CoreType::Big) => Some(&self.big),
            Some(CoreType::Small) => None,
            None => Some(&self.parked),
        };
        if let Some(counter) = counter(from) {
            counter.fetch_sub(1, Relaxed);
        }
        if let Some(counter) = counter(to) {
            counter.fetch_add(1, Relaxed);
        }
    }
}
