// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Every iteration is handed out once, in order and in whole chunks, whatever else happens.

use super::*;
use fastrand::Rng;
use std::thread;

/// A loop in numbers wide enough that nothing wraps.
#[derive(Debug)]
struct Bounds {
    signed: bool,
    start: i128,
    end: i128,
    step: i128,
}

/// Small, near a power of two, near the largest, or anything.
fn edge_value(rng: &mut Rng) -> u64 {
    let small = rng.i64(-20..20) as u64;
    match rng.u8(..5) {
        0 => small,
        1 => small.wrapping_add(1 << 63),
        2 => small.wrapping_add(1 << rng.u32(..64)),
        3 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..),
    }
}

impl Bounds {
    fn random(rng: &mut Rng) -> Self {
        let signed = rng.bool();
        let [start, end, step] = [(); 3].map(|()| widen(signed, edge_value(rng)));
        let step = match (signed || rng.bool(), step) {
            (_, 0) => 1,
            (true, step) => step,
            (false, step) => -step,
        };
        Self {
            signed,
            start,
            end,
            step,
        }
    }

    fn space(&self) -> Space {
        let (start, end, step) = (self.start, self.end, self.step);
        if self.signed {
            return Space::signed(start as i64, end as i64, step as i64).unwrap();
        }
        Space::unsigned(step > 0, start as u64, end as u64, step as u64).unwrap()
    }

    fn is_inside(&self, value: i128) -> bool {
        (self.end - value).signum() == self.step.signum()
    }
}

fn widen(signed: bool, bits: u64) -> i128 {
    if signed {
        (bits as i64).into()
    } else {
        bits.into()
    }
}

fn any_core(rng: &mut Rng) -> CoreType {
    [Big, Small][rng.usize(..2)]
}

#[test]
fn chunks_tile_any_loop_under_migrations_parking_and_wild_timings() {
    let mut long_loops = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let bounds = Bounds::random(rng);
        let chunk = [1, rng.u64(1..9), edge_value(rng).max(1)][rng.usize(..3)];
        let schedule = schedule(Method::ALL[rng.usize(..4)], chunk);
        let (team, threads) = (Team::default(), [1, 2, 7, 200][rng.usize(..4)]);
        let mut cursors: Vec<_> = (0..threads)
            .map(|_| (ThreadCursor::new(&team, threads, MIN_CHUNK_NS), 0))
            .collect();

        let (mut expected, mut calls) = (bounds.start, 0);
        while bounds.is_inside(expected) {
            let (cursor, now_ns) = &mut cursors[rng.usize(..threads as usize)];
            if !cursor.is_in_loop() {
                cursor.begin(|| Some(Pool::new(bounds.space(), schedule)));
            }
            // The clock stops in the end, so that even 2^64 iterations run out.
            calls += 1;
            if calls < 500 {
                *now_ns += rng.u64(..) >> rng.u32(20..64);
            }
            if rng.u8(..8) == 0 {
                cursor.park(any_core(rng), *now_ns);
                continue;
            }
            let given = cursor.next(any_core(rng), *now_ns).unwrap();
            let values = [given.first, given.bound];
            let [first, bound] = values.map(|bits| widen(bounds.signed, bits));
            let context = || format!("seed {seed}: {bounds:?} {schedule:?} {first}..{bound}");
            assert_eq!(first, expected, "{}", context());
            if bound != bounds.end {
                let (size, rest) = ((bound - first) / bounds.step, (bound - first) % bounds.step);
                let is_whole = rest == 0 && size > 0 && size % i128::from(chunk) == 0;
                assert!(is_whole && bounds.is_inside(bound), "{}", context());
            }
            expected = bound;
        }
        for (cursor, now_ns) in &mut cursors {
            if !cursor.is_in_loop() {
                cursor.begin(|| Some(Pool::new(bounds.space(), schedule)));
            }
            let beyond = cursor.next(Big, *now_ns);
            assert!(beyond.is_none(), "seed {seed}: {bounds:?}");
        }
        long_loops += u32::from(calls > 100);
    }
    assert!(long_loops > 100, "{long_loops}");
}

#[test]
fn real_threads_share_a_chain_of_loops_with_no_barrier() {
    const LOOPS: u64 = 300;
    let team = &Team::default();
    let run = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let mut cursor = ThreadCursor::new(team, 5, MIN_CHUNK_NS);
        let (mut had, mut now_ns) = (Vec::new(), 0);
        for number in 0..LOOPS {
            let space = Space::unsigned(true, number * 100, (number + 1) * 100, 1);
            let schedule = schedule(Method::ALL[number as usize % 4], 1 + number % 3);
            cursor.begin(|| Some(Pool::new(space?, schedule)));
            while let Some(Chunk { first, bound, .. }) = cursor.next(any_core(rng), now_ns) {
                had.extend(first..bound);
                now_ns += rng.u64(..MILLISECOND);
            }
            cursor.finish();
        }
        assert!(had.is_sorted());
        had
    };
    let mut all: Vec<u64> = thread::scope(|scope| {
        let threads = [1, 2, 3, 4, 5].map(|seed| scope.spawn(move || run(seed)));
        let lists = threads.into_iter().map(|thread| thread.join().unwrap());
        lists.flatten().collect()
    });
    all.sort_unstable();
    assert!(all.into_iter().eq(0..LOOPS * 100));
}

#[test]
fn the_first_thread_decides_whether_a_loop_is_replaced() {
    let team = Team::default();
    let [mut first, mut second] = [(); 2].map(|()| ThreadCursor::new(&team, 2, MIN_CHUNK_NS));
    let space = Space::signed(0, 9, 1).unwrap();
    let pool = || Some(Pool::new(space, schedule(Method::Static, 1)));
    first.begin(|| None);
    first.begin(pool);
    second.begin(pool);
    assert!(!second.is_in_loop());
    second.begin(|| None);
    assert!(second.is_in_loop());
}
