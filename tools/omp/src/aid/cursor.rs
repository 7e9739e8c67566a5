// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One thread's position in the loops of its team.

use super::{
    schedule::ChunkInputs,
    team::{Location, INITIAL_LOCATION},
    timing::Timing,
    Chunk, Pool, Team,
};
use corral_algorithms::aid::CoreMix;
use corral_policy::CoreType;
use std::sync::{atomic::Ordering::Relaxed, Arc};

/// Takes chunks for one thread, and times them. Times are nanoseconds on a monotonic clock.
pub(crate) struct ThreadCursor<'a> {
    team: &'a Team,
    threads: u32,
    min_chunk_ns: u64,
    location: Location,
    loops_entered: u64,
    state: Option<LoopState>,
}

/// The thread's state in one loop.
struct LoopState {
    pool: Arc<Pool>,
    taken: u64,
    /// The size of the chunk that it is running, and when it began.
    running: Option<(u64, u64)>,
    last_chunk: Option<Timing>,
    timed_ns: u64,
}

impl<'a> ThreadCursor<'a> {
    /// A chunk that takes less than `min_chunk_ns` is not worth the call that hands it out.
    pub(crate) fn new(team: &'a Team, threads: u32, min_chunk_ns: u64) -> Self {
        Self {
            team,
            threads,
            min_chunk_ns,
            location: INITIAL_LOCATION,
            loops_entered: 0,
            state: None,
        }
    }

    /// Enters the team's next loop, which is AID's if the first thread to enter `make`s a pool.
    pub(crate) fn begin(&mut self, make: impl FnOnce() -> Option<Pool>) {
        let pool = self.team.enter(self.loops_entered, self.threads, make);
        self.loops_entered += 1;
        self.state = pool.map(|pool| LoopState {
            pool,
            taken: 0,
            running: None,
            last_chunk: None,
            timed_ns: 0,
        });
    }

    /// Whether the thread's chunks come from [`Self::next`].
    pub(crate) fn is_in_loop(&self) -> bool {
        self.state.is_some()
    }

    /// The thread's next chunk.
    pub(crate) fn next(&mut self, core: CoreType, now_ns: u64) -> Option<Chunk> {
        self.time_chunk(core, now_ns);
        self.move_to(Some(core));
        let state = self.state.as_mut()?;
        let pool = &*state.pool;

        let parked = self.team.parked.load(Relaxed);
        let running = self.threads.saturating_sub(parked);
        let big = self.team.big.load(Relaxed);
        let inputs = state.last_chunk.map(|timing| ChunkInputs {
            mix: CoreMix {
                big,
                small: running.saturating_sub(big),
                factor: pool.factor(),
            },
            core,
            count: pool.count,
            taken: state.taken,
            timing,
            min_chunk_ns: self.min_chunk_ns,
            is_sampling: pool.sampled.load(Relaxed) < running,
            some_are_parked: parked != 0,
        });
        // The first chunk is the smallest there is, and serves as a sample.
        let inputs = inputs.as_ref();
        let wanted = |left| inputs.map_or(1, |now| pool.schedule.size(now, left));
        let iterations = pool.take(wanted)?;

        let size = iterations.end - iterations.start;
        state.taken += size;
        state.running = Some((size, now_ns));
        Some(pool.space.values(iterations, pool.count))
    }

    /// Leaves the thread's share to the others until it asks again.
    pub(crate) fn park(&mut self, core: CoreType, now_ns: u64) {
        self.time_chunk(core, now_ns);
        self.move_to(None);
    }

    /// Leaves the loop, which has run out or was cancelled.
    pub(crate) fn finish(&mut self) {
        self.state = None;
    }

    fn time_chunk(&mut self, core: CoreType, now_ns: u64) {
        let Some(state) = &mut self.state else { return };
        let Some((iterations, since_ns)) = state.running.take() else {
            return;
        };
        let ns = now_ns.saturating_sub(since_ns);
        let timing = *state.last_chunk.insert(Timing { iterations, ns });
        // A chunk that ran on both kinds of core says nothing about either.
        if self.location != Some(core) {
            return;
        }
        state.pool.record(core, timing);
        let was_sampled = state.timed_ns >= self.min_chunk_ns;
        state.timed_ns = state.timed_ns.saturating_add(ns);
        if !was_sampled && state.timed_ns >= self.min_chunk_ns {
            state.pool.sampled.fetch_add(1, Relaxed);
        }
    }

    fn move_to(&mut self, location: Location) {
        if self.location != location {
            self.team.move_thread(self.location, location);
            self.location = location;
        }
    }
}
