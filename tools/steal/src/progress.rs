// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Forecasts a job's work from the progress of its parallel loops.
//!
//! A loop knows its length, so the work that its first parts took tells what the others will take.
//! Only a server's jobs are tracked: one loop at a time, and only a job's first few.

use crate::{host, runtime::Runtime, worker::Worker};
use crossbeam_utils::CachePadded;
use std::{
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::*},
    time::Duration,
};

/// A job with more loops than this has no single one that says much about it.
const TRACKED_LOOPS: u32 = 8;
/// A forecast needs so many finished parts.
const SAMPLED_PARTS: usize = 4;
/// A loop with fewer parts is nearly over by then.
const MIN_PARTS: usize = 3 * SAMPLED_PARTS;
/// Smaller parts are counted together, since all workers write to one counter.
const MAX_PARTS: usize = 1024;

/// What is left of a job's present loop.
#[derive(Clone, Copy)]
pub(crate) struct Forecast {
    pub(crate) work: Duration,
    pub(crate) parts: usize,
}

/// The loop that is tracked in one team. A reader may see a mixture of two loops, which gives a
/// wrong forecast until its next look.
#[derive(Default)]
pub(crate) struct LoopTracker {
    /// How many more loops of this job may be tracked.
    credits: AtomicU32,
    is_claimed: AtomicBool,
    items: AtomicUsize,
    part_len: AtomicUsize,
    /// The team's working time when the loop began.
    began_ns: AtomicU64,
    done: CachePadded<AtomicUsize>,
}

impl LoopTracker {
    pub(crate) fn begin_job(&self) {
        self.credits.store(TRACKED_LOOPS, Relaxed);
        // A cancelled job leaves its loop unfinished.
        self.is_claimed.store(false, Relaxed);
    }

    /// `before` and `now` are the team's working times at the start of the job and at present, and
    /// the job has `cores`. There is no forecast unless the loop is most of the job so far.
    pub(crate) fn forecast(
        &self,
        before: Duration,
        now: Duration,
        cores: usize,
    ) -> Option<Forecast> {
        if !self.is_claimed.load(Acquire) {
            return None;
        }
        let (done, part_len) = (self.done.load(Relaxed), self.part_len.load(Relaxed).max(1));
        let left = self.items.load(Relaxed).saturating_sub(done);
        if done / part_len < SAMPLED_PARTS || left == 0 {
            return None;
        }
        let began = Duration::from_nanos(self.began_ns.load(Relaxed));
        let spent = now.saturating_sub(began);
        // Each other core is half way through a part, on average.
        let under_way = cores.saturating_sub(1).saturating_mul(part_len) / 2;
        let seconds = spent.as_secs_f64() * left as f64 / (done + under_way.min(left)) as f64;
        let work = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let parts = left.div_ceil(part_len);
        let is_most = spent.saturating_add(work) >= began.saturating_sub(before);
        is_most.then_some(Forecast { work, parts })
    }
}

fn with_team<R: Default>(work: impl FnOnce(&Runtime, usize) -> R) -> R {
    Worker::with(|worker| {
        let address = worker.map(|worker| worker.address);
        address.map_or_else(R::default, |(runtime, id)| work(runtime, id.team))
    })
}

/// Offers a loop over `items` for tracking. If this returns true, the caller must count each item
/// with [`advance`].
pub(crate) extern "C" fn begin(items: usize, part_len: usize) -> bool {
    with_team(|runtime, team| {
        let tracker = &runtime.teams[team].loops;
        let credits = tracker.credits.load(Relaxed);
        let claimed = &tracker.is_claimed;
        if credits == 0 || claimed.load(Relaxed) || claimed.swap(true, Acquire) {
            return false;
        }
        let began_ns = runtime.read(team).totals.working.as_nanos() as u64;
        tracker.credits.store(credits - 1, Relaxed);
        tracker.done.store(0, Relaxed);
        tracker.items.store(items, Relaxed);
        tracker.part_len.store(part_len, Relaxed);
        tracker.began_ns.store(began_ns, Relaxed);
        true
    })
}

/// Counts finished items. The runtime's listener hears of the first forecast, and of the end.
pub(crate) extern "C" fn advance(items: usize) {
    with_team(|runtime, team| {
        let tracker = &runtime.teams[team].loops;
        // These are read first, since the next loop may begin once the last item is counted.
        let total = tracker.items.load(Relaxed);
        let sample = SAMPLED_PARTS * tracker.part_len.load(Relaxed);
        let before = tracker.done.fetch_add(items, AcqRel);
        let has_ended = before + items == total;
        if has_ended {
            tracker.is_claimed.store(false, Release);
        }
        if has_ended || (before < sample && sample <= before + items) {
            runtime.tell(|listener| listener.forecast_changed(team));
        }
    })
}

/// A loop that is tracked, by this copy of the library or by the server's.
pub(crate) struct TrackedLoop {
    advance: extern "C" fn(usize),
    /// No part that is counted has more items.
    pub(crate) part_len: usize,
}

/// Counts its items when it is dropped, so also if the part panics.
pub(crate) struct Part<'a>(&'a TrackedLoop, usize);

impl TrackedLoop {
    /// For a loop over `items`, whose tasks have up to `task_len`.
    #[inline]
    pub(crate) fn begin(items: usize, task_len: usize) -> Option<Self> {
        if items / MIN_PARTS < task_len {
            return None;
        }
        let is_worker = Worker::with(|worker| worker.is_some());
        let host = if is_worker {
            &host::OWN
        } else {
            host::adopted()?
        };
        let (advance, part_len) = (host.advance_loop, task_len.max(items / MAX_PARTS));
        (host.begin_loop)(items, part_len).then_some(Self { advance, part_len })
    }

    pub(crate) fn part(&self, items: usize) -> Part<'_> {
        Part(self, items)
    }
}

impl Drop for Part<'_> {
    fn drop(&mut self) {
        (self.0.advance)(self.1);
    }
}
