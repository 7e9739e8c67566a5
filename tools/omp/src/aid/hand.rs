// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One thread's way through the loops of its team.

use super::{
    pace::Pace,
    rule::Situation,
    team::{Presence, AT_FIRST},
    Chunk, Pool, Team,
};
use corral_algorithms::aid::CoreMix;
use corral_policy::CoreType;
use std::sync::{atomic::Ordering::Relaxed, Arc};

/// Takes chunks for one thread, and times them. Times are nanoseconds on a monotonic clock.
pub(crate) struct Hand<'a> {
    team: &'a Team,
    threads: u32,
    short_ns: u64,
    presence: Presence,
    loops_entered: u64,
    stint: Option<Stint>,
}

/// The thread's part in one loop.
struct Stint {
    pool: Arc<Pool>,
    taken: u64,
    /// The size of the chunk that it is running, and when it began.
    running: Option<(u64, u64)>,
    last: Option<Pace>,
    timed_ns: u64,
}

impl<'a> Hand<'a> {
    /// A hand in a team of `threads`. A chunk that takes under `short_ns` is not worth the call.
    pub(crate) fn new(team: &'a Team, threads: u32, short_ns: u64) -> Self {
        Self {
            team,
            threads,
            short_ns,
            presence: AT_FIRST,
            loops_entered: 0,
            stint: None,
        }
    }

    /// Enters the team's next loop, which is AID's if the first thread to enter `make`s a pool.
    pub(crate) fn begin(&mut self, make: impl FnOnce() -> Option<Pool>) {
        let pool = self.team.enter(self.loops_entered, self.threads, make);
        self.loops_entered += 1;
        self.stint = pool.map(|pool| Stint {
            pool,
            taken: 0,
            running: None,
            last: None,
            timed_ns: 0,
        });
    }

    /// Whether the thread's chunks come from [`Self::next`].
    pub(crate) fn is_in_loop(&self) -> bool {
        self.stint.is_some()
    }

    /// The thread's next chunk.
    pub(crate) fn next(&mut self, core: CoreType, now_ns: u64) -> Option<Chunk> {
        self.time_chunk(core, now_ns);
        self.move_to(Some(core));
        let stint = self.stint.as_mut()?;
        let pool = &*stint.pool;

        let parked = self.team.parked();
        let running = self.threads.saturating_sub(parked);
        let big = self.team.on_big_cores();
        let situation = stint.last.map(|pace| Situation {
            mix: CoreMix {
                big,
                small: running.saturating_sub(big),
                factor: pool.factor(),
            },
            core,
            count: pool.count,
            taken: stint.taken,
            pace,
            short_ns: self.short_ns,
            is_sampling: pool.sampled.load(Relaxed) < running,
            some_are_parked: parked != 0,
        });
        // The first chunk is the smallest there is, and serves as a sample.
        let wanted = |left| (situation.as_ref()).map_or(1, |now| pool.rule.size(now, left));
        let iterations = pool.take(wanted)?;

        let size = iterations.end - iterations.start;
        stint.taken += size;
        stint.running = Some((size, now_ns));
        Some(pool.values(iterations))
    }

    /// Leaves the thread's share to the others until it asks again.
    pub(crate) fn park(&mut self, core: CoreType, now_ns: u64) {
        self.time_chunk(core, now_ns);
        self.move_to(None);
    }

    /// Leaves the loop, which has run out or was cancelled.
    pub(crate) fn finish(&mut self) {
        self.stint = None;
    }

    fn time_chunk(&mut self, core: CoreType, now_ns: u64) {
        let Some(stint) = &mut self.stint else { return };
        let Some((iterations, since_ns)) = stint.running.take() else {
            return;
        };
        let ns = now_ns.saturating_sub(since_ns);
        let pace = *stint.last.insert(Pace { iterations, ns });
        // A chunk that ran on both kinds of core says nothing about either.
        if self.presence != Some(core) {
            return;
        }
        stint.pool.record(core, pace);
        let was_sampled = stint.timed_ns >= self.short_ns;
        stint.timed_ns = stint.timed_ns.saturating_add(ns);
        if !was_sampled && stint.timed_ns >= self.short_ns {
            stint.pool.sampled.fetch_add(1, Relaxed);
        }
    }

    fn move_to(&mut self, presence: Presence) {
        if self.presence != presence {
            self.team.move_thread(self.presence, presence);
            self.presence = presence;
        }
    }
}
