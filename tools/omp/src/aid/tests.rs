// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs teams of cursors against a simulated clock.

mod balance;
mod coverage;

use super::{Chunk, Pool, Schedule, Space, Team, ThreadCursor};
use corral::aid::Method;
use corral_policy::CoreType::{self, Big, Small};
use std::ops::Range;

const MIN_CHUNK_NS: u64 = 20_000;
const MILLISECOND: u64 = 1_000_000;

fn schedule(method: Method, chunk: u64) -> Schedule {
    let chunk = chunk.try_into().unwrap();
    Schedule { method, chunk }
}

/// A loop from 0 on a machine whose small cores take twice as long.
struct Scenario {
    schedule: Schedule,
    count: u64,
    cores: Vec<CoreType>,
    /// The time of an iteration on a big core.
    cost_ns: fn(u64) -> u64,
    /// From this time on, every thread is on the other kind of core.
    swap_ns: u64,
    /// When the first thread parks, and when it is woken.
    parked_ns: Range<u64>,
    /// When all threads but the first arrive.
    late_ns: u64,
}

struct Outcome {
    /// The sizes of each thread's chunks.
    chunks: Vec<Vec<u64>>,
    end_ns: u64,
}

impl Scenario {
    /// Two big and two small threads, and iterations of a millisecond.
    fn new(method: Method, count: u64) -> Self {
        Self {
            schedule: schedule(method, 1),
            count,
            cores: vec![Big, Big, Small, Small],
            cost_ns: |_| MILLISECOND,
            swap_ns: u64::MAX,
            parked_ns: 0..0,
            late_ns: 0,
        }
    }

    fn core(&self, thread: usize, now_ns: u64) -> CoreType {
        let is_big = (self.cores[thread] == Big) == (now_ns < self.swap_ns);
        if is_big {
            Big
        } else {
            Small
        }
    }

    fn run(&self) -> Outcome {
        let (team, threads) = (Team::default(), self.cores.len());
        let space = Space::unsigned(true, 0, self.count, 1).unwrap();
        let enter = |_| {
            let mut cursor = ThreadCursor::new(&team, threads as u32, MIN_CHUNK_NS);
            cursor.begin(|| Some(Pool::new(space, self.schedule)));
            cursor
        };
        let mut cursors: Vec<ThreadCursor<'_>> = (0..threads).map(enter).collect();
        let (mut clocks, mut chunks) = (vec![self.late_ns; threads], vec![Vec::new(); threads]);
        clocks[0] = 0;
        let mut end_ns = 0;
        loop {
            let thread = (0..threads).min_by_key(|&thread| clocks[thread]).unwrap();
            let (cursor, now_ns) = (&mut cursors[thread], &mut clocks[thread]);
            if thread == 0 && self.parked_ns.contains(now_ns) {
                cursor.park(self.core(thread, *now_ns), *now_ns);
                *now_ns = self.parked_ns.end;
                continue;
            }
            let Some(Chunk { first, bound, .. }) = cursor.next(self.core(thread, *now_ns), *now_ns)
            else {
                return Outcome { chunks, end_ns };
            };
            chunks[thread].push(bound - first);
            for iteration in first..bound {
                let slowness = 1 + u64::from(self.core(thread, *now_ns) == Small);
                *now_ns += (self.cost_ns)(iteration) * slowness;
            }
            end_ns = end_ns.max(*now_ns);
        }
    }
}

impl Outcome {
    fn shares(&self) -> Vec<u64> {
        Vec::from_iter(self.chunks.iter().map(|sizes| sizes.iter().sum()))
    }

    fn largest(&self, thread: usize) -> u64 {
        *self.chunks[thread].iter().max().unwrap()
    }

    fn calls(&self) -> usize {
        self.chunks.iter().map(Vec::len).sum()
    }

    #[track_caller]
    fn assert_ends_near(&self, ideal_ns: u64) {
        let end_ns = self.end_ns;
        assert!(end_ns <= ideal_ns / 100 * 102, "{end_ns} for {ideal_ns}");
    }
}
